//! Merkle trees of any size that store only what their openings need.

use std::collections::BTreeMap;

use blstrs::Scalar;
use ff::Field;
use filecoin_hashers::{POSEIDON_CONSTANTS_2, POSEIDON_CONSTANTS_8, POSEIDON_CONSTANTS_11};
use neptune::Poseidon;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::wire::{MerkleProof, Node, Path, PathElement, ProofData};

/// A node's bytes as a field element. Every node made here is below the modulus.
pub(super) fn scalar(node: &Node) -> Scalar {
    Scalar::from_bytes_le(node).expect("a node is a field element")
}

/// A field element drawn uniformly.
pub(super) fn random_node(rng: &mut ChaCha8Rng) -> Node {
    Scalar::random(rng).to_bytes_le()
}

/// `node` without its top two bits, as Filecoin fits digests, data and randomness into the field.
pub(super) fn truncate(mut node: Node) -> Node {
    node[31] &= 0x3f;
    node
}

/// The truncated SHA-256 of `nodes`.
pub(super) fn sha256(nodes: &[Node]) -> Node {
    truncate(Sha256::digest(nodes.as_flattened()).into())
}

/// The Poseidon hash of a pair, of eight siblings or of a column of eleven labels.
pub(super) fn poseidon(nodes: &[Node]) -> Node {
    let preimage: Vec<Scalar> = nodes.iter().map(scalar).collect();
    let digest = match nodes.len() {
        2 => Poseidon::new_with_preimage(&preimage, &POSEIDON_CONSTANTS_2).hash(),
        8 => Poseidon::new_with_preimage(&preimage, &POSEIDON_CONSTANTS_8).hash(),
        _ => Poseidon::new_with_preimage(&preimage, &POSEIDON_CONSTANTS_11).hash(),
    };
    digest.to_bytes_le()
}

/// A tree's hash, its height and how the stock encoding splits its paths.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    hash: fn(&[Node]) -> Node,
    /// Bits of a leaf's index.
    index_bits: u32,
    /// Bits of the index that one level takes; the top level takes what is left.
    level_bits: u32,
    /// Levels that the stock encoding keeps apart from the base tree.
    upper_levels: usize,
}

impl Shape {
    /// The binary SHA-256 tree over a sector's data.
    pub(super) fn data(leaves: u64) -> Self {
        Self { hash: sha256, index_bits: leaves.ilog2(), level_bits: 1, upper_levels: 0 }
    }

    /// The Poseidon tree over a sector's replica or columns.
    pub(super) fn replica(leaves: u64) -> Self {
        // Production sectors are cut into base trees of 2^27 leaves.
        let upper_levels = leaves.ilog2().saturating_sub(27).div_ceil(3) as usize;
        Self { hash: poseidon, index_bits: leaves.ilog2(), level_bits: 3, upper_levels }
    }

    /// The base-two logarithm of each level's arity, from the leaves up.
    fn levels(self) -> impl Iterator<Item = u32> {
        (0..self.index_bits)
            .step_by(self.level_bits as usize)
            .map(move |below| self.level_bits.min(self.index_bits - below))
    }
}

/// Which nodes of one height are equal, so that a tree of any size has few distinct ones.
///
/// The row is cut into regions that share nothing. Within a region, a node's class is the XOR of its index's
/// digits in base `2^class_bits`. Nodes of one class have children of the same classes, siblings never share a
/// class, and two nodes drawn at random share one once in `2^class_bits` times.
#[derive(Clone, Copy)]
pub(super) struct Classes {
    /// The bits of a node's index within its region.
    region_bits: u32,
    /// The bits of a class within its region; at most `region_bits`.
    class_bits: u32,
}

impl Classes {
    /// Every node is in a class of its own.
    const DISTINCT: Self = Self { region_bits: 0, class_bits: 0 };

    pub(super) fn new(region_bits: u32, class_bits: u32) -> Self {
        Self { region_bits, class_bits: class_bits.min(region_bits) }
    }

    /// The classes in one region.
    pub(super) fn per_region(self) -> usize {
        1 << self.class_bits
    }

    /// The number of a node's class among those of all regions.
    fn of(self, index: u64) -> u64 {
        let within = index % (1 << self.region_bits);
        let shifts = (0..self.region_bits).step_by(self.class_bits.max(1) as usize);
        let class = shifts.fold(0, |class, shift| class ^ (within >> shift)) % (1 << self.class_bits);
        index >> self.region_bits << self.class_bits | class
    }

    /// The index of the first node of a class.
    fn first(self, class: u64) -> u64 {
        class >> self.class_bits << self.region_bits | (class % (1 << self.class_bits))
    }

    fn above(self, arity_bits: u32) -> Self {
        Self::new(self.region_bits.saturating_sub(arity_bits), self.class_bits)
    }
}

/// Nodes of one height, by class.
struct Row {
    nodes: BTreeMap<u64, Node>,
    classes: Classes,
}

impl Row {
    fn get(&self, index: u64) -> Node {
        self.nodes[&self.classes.of(index)]
    }

    /// The classes of the row above that have a stored node beneath them.
    fn parents(&self, arity_bits: u32) -> Vec<u64> {
        let above = self.classes.above(arity_bits);
        if above.region_bits > 0 {
            let regions = self.nodes.len() / self.classes.per_region();
            return (0..(regions * above.per_region()) as u64).collect();
        }
        let mut parents: Vec<u64> =
            self.nodes.keys().map(|&class| self.classes.first(class) >> arity_bits).collect();
        parents.dedup();
        parents
    }

    fn above(&self, arity_bits: u32, hash: fn(&[Node]) -> Node) -> Self {
        let classes = self.classes.above(arity_bits);
        let nodes = self.parents(arity_bits).into_par_iter().map(|class| {
            let children: Vec<Node> =
                children(classes.first(class), arity_bits).map(|i| self.get(i)).collect();
            (class, hash(&children))
        });
        Self { nodes: nodes.collect(), classes }
    }
}

fn children(parent: u64, arity_bits: u32) -> std::ops::Range<u64> {
    parent << arity_bits..(parent + 1) << arity_bits
}

/// A tree with a real root and real openings.
pub(super) struct Tree {
    shape: Shape,
    /// From the leaves to the root.
    rows: Vec<Row>,
}

impl Tree {
    /// The tree whose leaves take one of `values` for each class. It opens anywhere, so it serves where the
    /// challenges depend on the root.
    pub(super) fn of_classes(shape: Shape, classes: Classes, values: &[Node]) -> Self {
        let nodes = (0..).zip(values.iter().copied()).collect();
        Self::grow(shape, Row { nodes, classes }, |_, _| {})
    }

    /// The data tree of a sector that holds only zeros.
    pub(super) fn of_zeros(leaves: u64) -> Self {
        Self::of_classes(Shape::data(leaves), Classes::new(leaves.ilog2(), 0), &[Node::default()])
    }

    /// A tree that opens at `leaves` only. No opening shows what lies under a sibling, so siblings are
    /// drawn at random, which costs no hash and gives witnesses as varied as a real sector's.
    pub(super) fn through(shape: Shape, leaves: BTreeMap<u64, Node>, rng: &mut ChaCha8Rng) -> Self {
        Self::grow(shape, Row { nodes: leaves, classes: Classes::DISTINCT }, |row, arity_bits| {
            let parents = row.parents(arity_bits);
            for index in parents.into_iter().flat_map(|parent| children(parent, arity_bits)) {
                row.nodes.entry(index).or_insert_with(|| random_node(rng));
            }
        })
    }

    fn grow(shape: Shape, mut row: Row, mut complete: impl FnMut(&mut Row, u32)) -> Self {
        let mut rows = Vec::new();
        for arity_bits in shape.levels() {
            complete(&mut row, arity_bits);
            let above = row.above(arity_bits, shape.hash);
            rows.push(std::mem::replace(&mut row, above));
        }
        rows.push(row);
        Self { shape, rows }
    }

    pub(super) fn root(&self) -> Node {
        self.node(self.rows.len() - 1, 0)
    }

    /// Node `index` of the row `height` levels above the leaves.
    pub(super) fn node(&self, height: usize, index: u64) -> Node {
        self.rows[height].get(index)
    }

    /// The inclusion proof of leaf `index`.
    pub(super) fn open(&self, index: u64) -> MerkleProof {
        let root = self.root();
        let leaf = self.node(0, index);
        let mut path = self.path(index);
        let mut top = || Path { path: path.split_off(path.len() - 1) };
        let data = match self.shape.upper_levels {
            0 => ProofData::Single { root, leaf, path: Path { path } },
            1 => {
                let sub_proof = top();
                ProofData::Sub { base_proof: Path { path }, sub_proof, root, leaf }
            }
            _ => {
                let top_proof = top();
                let sub_proof = top();
                ProofData::Top { base_proof: Path { path }, sub_proof, top_proof, root, leaf }
            }
        };
        MerkleProof { data }
    }

    fn path(&self, mut index: u64) -> Vec<PathElement> {
        let step = |(row, arity_bits): (&Row, u32)| {
            let family = children(index >> arity_bits, arity_bits);
            let position = index - family.start;
            let hashes = family.filter(|&i| i != index).map(|i| row.get(i)).collect();
            index >>= arity_bits;
            PathElement { hashes, index: position }
        };
        self.rows.iter().zip(self.shape.levels()).map(step).collect()
    }
}
