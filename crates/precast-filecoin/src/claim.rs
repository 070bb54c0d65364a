//! What each kind of proof claims: its public values and decoded vanilla proofs, with their checks.

pub(crate) mod porep;
pub(crate) mod post;
pub(crate) mod snap;
pub(crate) mod wire;

use bellpepper_core::Circuit;
use blstrs::Scalar;

use crate::tree::Tree;
use crate::{CircuitId, RequestError};

/// How much of a vanilla proof a check covers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    /// Every count, length, position and root: all that a witness and the public inputs rely on.
    Layout,
    /// The hashes too, which are most of the cost.
    Hashes,
}

/// What differs between kinds of proof, apart from the type of the circuit.
///
/// A value holds decoded vanilla proofs. Partitions may be asked for only once [`check`](Self::check) has
/// passed, and the stock circuits, which assert, only once it has passed with the hashes.
pub(crate) trait Claim: Send + Sync {
    fn circuit_id(&self) -> CircuitId;

    fn check(&self, depth: Depth) -> Result<(), RequestError>;

    /// How deep [`Statement::new`](crate::Statement::new) checks.
    fn depth_on_arrival(&self) -> Depth {
        Depth::Hashes
    }

    fn partitions(&self) -> usize;

    /// The inputs that the chain derives for partition `k`, without the constant one.
    fn public_inputs(&self, k: usize) -> Vec<Scalar>;

    /// If the answer is an aggregate of the partitions' proofs, the bytes that its transcript binds.
    fn aggregate_transcript(&self) -> Option<[u8; 32]> {
        None
    }
}

/// The part of a kind that depends on the shape of the sector's tree.
pub(crate) trait StockCircuit: Claim {
    /// The stock circuit of partition `k`, with its values.
    fn circuit<T: Tree>(&self, k: usize) -> impl Circuit<Scalar> + Send;
}
