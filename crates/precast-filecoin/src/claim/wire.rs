//! The pieces of a vanilla proof, laid out as the stock types serialize.
//!
//! The stock types accept paths of any length and values outside the field, panic on them later, and
//! hide their fields. These are bounded while they are read, and become stock types once checked.

use std::borrow::Cow;

use bincode::Options;
use blstrs::Scalar;
use filecoin_hashers::poseidon::{PoseidonDomain, PoseidonFunction, PoseidonHasher};
use filecoin_hashers::sha256::Sha256Hasher;
use filecoin_hashers::{HashFunction, Hasher, PoseidonArity};
use generic_array::typenum::{U2, U8};
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use storage_proofs_core::merkle::{MerkleProof, MerkleProofTrait};

use super::Depth;
use crate::error::require;
use crate::list::List;
use crate::{CircuitId, RequestError, SectorSize};

/// A node of a tree: 32 little-endian bytes that are a field element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "[u8; 32]")]
pub(crate) struct Node(pub(crate) [u8; 32]);

impl TryFrom<[u8; 32]> for Node {
    type Error = &'static str;

    fn try_from(bytes: [u8; 32]) -> Result<Self, Self::Error> {
        // The modulus starts with the byte 0x73.
        let canonical = bytes[31] < 0x73 || Scalar::from_bytes_le(&bytes).is_some().into();
        if canonical { Ok(Self(bytes)) } else { Err("a value is not a field element") }
    }
}

impl Node {
    /// Reads the request's field `name`.
    pub(crate) fn named(name: &str, bytes: &[u8]) -> Result<Self, RequestError> {
        let array = <[u8; 32]>::try_from(bytes)
            .map_err(|_| RequestError::new(format_args!("{name} has {} bytes, not 32", bytes.len())))?;
        array.try_into().map_err(|_| {
            RequestError::new(format_args!("{name} is not a field element: its last byte is too large"))
        })
    }

    /// A replica's commitment, from the roots of its two trees.
    pub(crate) fn comm_r(comm_c: Self, comm_r_last: Self) -> Self {
        Self(PoseidonFunction::hash2(&comm_c.domain(), &comm_r_last.domain()).into())
    }

    /// The node as a stock hasher's value.
    pub(crate) fn domain<D: From<[u8; 32]>>(self) -> D {
        self.0.into()
    }

    pub(crate) fn scalar(self) -> Scalar {
        self.domain::<PoseidonDomain>().into()
    }
}

impl<const MAX: usize> List<Node, MAX> {
    pub(crate) fn domains<D: From<[u8; 32]>>(&self) -> Vec<D> {
        self.iter().map(|node| node.domain()).collect()
    }
}

/// One step from a node to its parent.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Level {
    /// The node's siblings, in order.
    pub(crate) hashes: List<Node, 7>,
    /// The node's place among them.
    pub(crate) index: usize,
}

#[derive(Deserialize, Serialize)]
struct Path {
    path: List<Level, 31>,
}

#[derive(Deserialize, Serialize)]
struct Nested {
    data: Layers,
}

#[derive(Deserialize, Serialize)]
enum Layers {
    Single { root: Node, leaf: Node, path: Path },
    Sub { base_proof: Path, sub_proof: Path, root: Node, leaf: Node },
    Top { base_proof: Path, sub_proof: Path, top_proof: Path, root: Node, leaf: Node },
}

/// The two kinds of Merkle tree over a sector.
#[derive(Clone, Copy)]
pub(crate) enum Hash {
    /// Eight children a node, but two at the top of a 64 GiB sector: replicas and columns.
    Poseidon,
    /// Two children a node: data.
    Sha256,
}

/// A Merkle proof, flattened as the circuits read it.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(from = "Nested", into = "Nested")]
pub(crate) struct Opening {
    pub(crate) root: Node,
    pub(crate) leaf: Node,
    /// From the leaf up.
    pub(crate) levels: Vec<Level>,
}

impl From<Nested> for Opening {
    fn from(nested: Nested) -> Self {
        let (root, leaf, paths) = match nested.data {
            Layers::Single { root, leaf, path } => return Self { root, leaf, levels: path.path.0 },
            Layers::Sub { base_proof, sub_proof, root, leaf } => (root, leaf, vec![base_proof, sub_proof]),
            Layers::Top { base_proof, sub_proof, top_proof, root, leaf } => {
                (root, leaf, vec![base_proof, sub_proof, top_proof])
            }
        };
        Self { root, leaf, levels: paths.into_iter().flat_map(|path| path.path.0).collect() }
    }
}

/// One layer serves every shape of tree, since reading flattens the layers.
impl From<Opening> for Nested {
    fn from(Opening { root, leaf, levels }: Opening) -> Self {
        Self { data: Layers::Single { root, leaf, path: Path { path: List(levels) } } }
    }
}

impl Opening {
    /// Level after level, from the leaf up.
    pub(crate) fn siblings(&self) -> impl Iterator<Item = Node> {
        self.levels.iter().flat_map(|level| level.hashes.iter().copied())
    }

    /// Checks that the path has the shape of the sector's tree, and returns the leaf that it opens.
    pub(crate) fn position(&self, hash: Hash, size: SectorSize) -> Result<usize, RequestError> {
        let bits = size.nodes().ilog2();
        let step = match hash {
            Hash::Poseidon => 3,
            Hash::Sha256 => 1,
        };
        let found = self.levels.len();
        let needed = bits.div_ceil(step) as usize;
        require!(found == needed, "the Merkle path has {found} levels where a {size} sector has {needed}");
        let mut position = 0;
        for (level, shift) in self.levels.iter().zip((0..bits).step_by(step as usize)) {
            let arity = 1 << step.min(bits - shift);
            require!(
                level.hashes.len() == arity - 1 && level.index < arity,
                "the Merkle path has {} siblings and index {} at a node with {arity} children",
                level.hashes.len(),
                level.index
            );
            position |= level.index << shift;
        }
        Ok(position)
    }

    /// Hashes a path whose [`position`](Self::position) is known to be sound.
    pub(crate) fn check_hashes(&self, hash: Hash) -> Result<(), RequestError> {
        // The stock hashers take their arity from each level, so one type serves every shape.
        let sound = match hash {
            Hash::Poseidon => (self.stock() as MerkleProof<PoseidonHasher, U8>).verify(),
            Hash::Sha256 => (self.stock() as MerkleProof<Sha256Hasher, U2>).verify(),
        };
        require!(sound, "the Merkle path does not hash to its root");
        Ok(())
    }

    /// Checks that this opens leaf `challenge` of the tree with `root`.
    pub(crate) fn check(
        &self,
        hash: Hash,
        size: SectorSize,
        challenge: usize,
        root: Node,
        depth: Depth,
    ) -> Result<(), RequestError> {
        let position = self.position(hash, size)?;
        require!(position == challenge, "the Merkle path opens node {position}, not node {challenge}");
        require!(self.root == root, "the Merkle path has the root of another tree");
        if depth == Depth::Hashes { self.check_hashes(hash) } else { Ok(()) }
    }

    /// The stock form of a path whose [`position`](Self::position) is known to be sound.
    pub(crate) fn stock<H, A, B, C>(&self) -> MerkleProof<H, A, B, C>
    where
        H: Hasher<Domain: From<[u8; 32]>>,
        A: PoseidonArity,
        B: PoseidonArity,
        C: PoseidonArity,
    {
        let path = self.levels.iter().map(|level| (level.hashes.domains(), level.index)).collect();
        MerkleProof::from_parts(self.leaf.domain(), self.root.domain(), path)
    }
}

/// Decodes each of a request's `vanilla_proofs`, of which the circuit holds at most `limit`.
pub(crate) fn decode_each<T: DeserializeOwned + Send>(
    proofs: &[Cow<'_, [u8]>],
    limit: usize,
    circuit: CircuitId,
) -> Result<Vec<Result<T, RequestError>>, RequestError> {
    require!(!proofs.is_empty(), "vanilla_proofs is empty");
    let found = proofs.len();
    require!(found <= limit, "there are {found} vanilla proofs, but {circuit} holds at most {limit}");
    let options = bincode::options().with_fixint_encoding().allow_trailing_bytes();
    let decode = |(i, bytes): (usize, &Cow<'_, [u8]>)| {
        options.deserialize(bytes).map_err(|error| {
            let title = circuit.kind().title();
            let length = bytes.len();
            RequestError::new(match *error {
                bincode::ErrorKind::Io(_) => {
                    format!("vanilla proof {i} is truncated at {length} bytes, or is not a {title} proof")
                }
                _ => format!("vanilla proof {i} is damaged, or is not a {title} proof: {error}"),
            })
        })
    };
    Ok(proofs.par_iter().enumerate().map(decode).collect())
}

/// Checks `count` things in parallel, and reports the fault of the earliest.
pub(crate) fn check_each(
    count: usize,
    check: &(dyn Fn(usize) -> Result<(), RequestError> + Sync),
) -> Result<(), RequestError> {
    (0..count).into_par_iter().find_map_first(|i| check(i).err()).map_or(Ok(()), Err)
}
