//! Merkle paths: the variables of the stock insertion and inclusion gadgets.

use blstrs::Scalar;
use precast_witness::Run;

use super::{Result, poseidon, push_all, sha256};
use crate::SectorSize;
use crate::claim::wire::{Hash, Opening};

/// A tree, by its hash and the number of bits in a leaf's index.
#[derive(Clone, Copy, Debug)]
pub(super) enum Tree {
    /// Binary, with SHA-256.
    Data(u32),
    /// Of arity 8 with Poseidon, under a binary top level if one bit is left over. The circuits treat base,
    /// sub and top trees alike, and no registered sector size leaves two bits over.
    Replica(u32),
}

impl Tree {
    /// The arity of each level, from the leaves up.
    pub(super) fn arities(self) -> impl Iterator<Item = usize> {
        let (octal, binary) = match self {
            Self::Data(bits) => (0, bits),
            Self::Replica(bits) => (bits / 3, bits % 3),
        };
        std::iter::repeat_n(8, octal as usize).chain(std::iter::repeat_n(2, binary as usize))
    }

    /// Allocates the insertion of `node` among `siblings` at `position`, then their parent.
    fn parent(self, run: &mut Run, node: Scalar, position: u64, siblings: &[Scalar]) -> Scalar {
        if let Ok(siblings) = siblings.try_into() {
            let children = insert_among_seven(run, node, position, siblings);
            return run.push_node(children, |run, children| _ = poseidon::ARITY_8.hash(run, children));
        }
        let pair = if position & 1 == 1 { [siblings[0], node] } else { [node, siblings[0]] };
        let pair = pair.map(|child| run.push_wide(child));
        match self {
            Self::Data(_) => sha256::hash_pair(run, pair),
            Self::Replica(_) => poseidon::ARITY_2.hash(run, &pair),
        }
    }

    /// Returns the root above leaf `index`, where the index's bits and the siblings are allocated already.
    pub(super) fn climb(self, run: &mut Run, leaf: Scalar, index: u64, siblings: &[Scalar]) -> Scalar {
        self.levels(index, siblings)
            .fold(leaf, |node, (position, siblings)| self.parent(run, node, position, siblings))
    }

    /// Each level's position and siblings.
    fn levels(self, mut index: u64, mut siblings: &[Scalar]) -> impl Iterator<Item = (u64, &[Scalar])> {
        self.arities().map(move |arity| {
            let position = index % arity as u64;
            index /= arity as u64;
            (position, siblings.split_off(..arity - 1).expect("a path is checked when it is read"))
        })
    }
}

/// An inclusion proof that has the shape of its tree.
pub(super) struct Path {
    tree: Tree,
    pub(super) leaf: Scalar,
    pub(super) index: u64,
    /// Level after level, from the leaves up.
    pub(super) siblings: Vec<Scalar>,
}

impl Path {
    pub(super) fn read(opening: &Opening, hash: Hash, size: SectorSize) -> Result<Self> {
        let index = opening.position(hash, size)? as u64;
        let tree = match hash {
            Hash::Sha256 => Tree::Data(size.nodes().ilog2()),
            Hash::Poseidon => Tree::Replica(size.nodes().ilog2()),
        };
        let siblings = opening.siblings().map(|node| node.scalar());
        Ok(Self { tree, leaf: opening.leaf.scalar(), index, siblings: siblings.collect() })
    }

    /// Returns the root above `leaf`, as the stock `PoRCircuit` does: each level allocates its position and
    /// siblings, and the leaf's index becomes a public input.
    pub(super) fn open(&self, run: &mut Run, leaf: Scalar) -> Scalar {
        run.push_input(self.index.into());
        self.tree.levels(self.index, &self.siblings).fold(leaf, |node, (position, siblings)| {
            run.push_bits(position, (siblings.len() + 1).ilog2());
            push_all(run, siblings);
            self.tree.parent(run, node, position, siblings)
        })
    }
}

/// The stock `insert_8`.
fn insert_among_seven(run: &mut Run, node: Scalar, position: u64, siblings: &[Scalar; 7]) -> [Scalar; 8] {
    let low = position % 4;
    run.push_bits(u64::from(low == 0) | u64::from(low == 3) << 1, 2);
    std::array::from_fn(|child| {
        let steps = insertion_steps(child, position as usize, node, siblings);
        steps.fold(node, |_, step| run.push_wide(step))
    })
}

/// What `insert_8` allocates for one child: the choice that the two low bits of `position` would make within the
/// child's half, then the choice of the third bit between that and the other half's outcome.
pub(super) fn insertion_steps<T: Copy>(
    child: usize,
    position: usize,
    node: T,
    siblings: &[T],
) -> impl Iterator<Item = T> {
    let child_if = move |position: usize| match child.cmp(&position) {
        std::cmp::Ordering::Less => siblings[child],
        std::cmp::Ordering::Equal => node,
        std::cmp::Ordering::Greater => siblings[child - 1],
    };
    // The middle children of a half take one more step, on the lowest bit alone.
    let by_lowest_bit = matches!(child % 4, 1 | 2).then_some(child & !1 | position & 1);
    by_lowest_bit.into_iter().chain([child & 4 | position & 3, position]).map(child_if)
}

/// The stock `select`: halves `nodes`, a power of two of them, by each bit of `index` from the highest.
pub(super) fn select(run: &mut Run, mut nodes: &[Scalar], index: usize) -> Scalar {
    while nodes.len() > 1 {
        let (lower, upper) = nodes.split_at(nodes.len() / 2);
        nodes = if index & lower.len() == 0 { lower } else { upper };
        push_all(run, nodes);
    }
    nodes[0]
}
