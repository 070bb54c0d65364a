//! A request that has been parsed and checked: what is to be proved, partition by partition.

pub(crate) mod porep;
pub(crate) mod post;
pub(crate) mod snap;
#[cfg(test)]
mod tests;
pub(crate) mod wire;

use std::fmt;
use std::sync::OnceLock;

use bellpepper_core::Circuit;
use blstrs::Scalar;
use precast_pce::{Rows, Shape};
use precast_witness::{Outline, Witness};

use self::porep::PoRep;
use self::post::Post;
use self::snap::Snap;
use crate::error::require;
use crate::tree::{Tree, with_tree};
use crate::{CircuitId, Kind, PROOF_BYTES, ParamsDir, ParamsError, Request, RequestError, Verifier};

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

    /// How deep [`Statement::new`] checks.
    fn depth_on_arrival(&self) -> Depth {
        Depth::Hashes
    }

    fn partitions(&self) -> usize;

    /// The witness of partition `k`, by the fast path.
    fn witness(&self, k: usize) -> Result<Witness, RequestError>;

    /// The outline of partition `k`, for a kind whose witness is better left to a device.
    fn outline(&self, _k: usize) -> Option<Result<Outline, RequestError>> {
        None
    }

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

/// [`StockCircuit`] with the tree chosen by the sector size.
trait Partitions: Claim {
    fn general(&self, k: usize) -> Result<Witness, RequestError>;
    fn with_rows(&self, k: usize) -> Result<(Shape, Witness, Rows), RequestError>;
}

impl<P: StockCircuit> Partitions for P {
    fn general(&self, k: usize) -> Result<Witness, RequestError> {
        with_tree!(self.circuit_id().size(), T => general_witness(self.circuit::<T>(k)))
    }

    fn with_rows(&self, k: usize) -> Result<(Shape, Witness, Rows), RequestError> {
        with_tree!(self.circuit_id().size(), T => precast_pce::synthesize(self.circuit::<T>(k)))
            .map_err(RequestError::new)
    }
}

fn general_witness(circuit: impl Circuit<Scalar>) -> Result<Witness, RequestError> {
    precast_witness::generate(circuit).map_err(RequestError::new)
}

/// Reads a request's payload, without checking what it claims.
fn decode(request: &Request) -> Result<Box<dyn Partitions>, RequestError> {
    Ok(match request.kind()? {
        Kind::PoRep => Box::new(PoRep::decode(request)?),
        Kind::Snap => Box::new(Snap::decode(request)?),
        kind @ (Kind::WindowPost | Kind::WinningPost) => Box::new(Post::decode(kind, request)?),
    })
}

impl Request {
    /// The circuit that this request is for. A PoRep request says so in its payload, which is parsed.
    pub fn circuit(&self) -> Result<CircuitId, RequestError> {
        match self.kind()? {
            Kind::PoRep => Ok(PoRep::decode(self)?.circuit_id()),
            kind => self.labelled_circuit(kind, self.registered_proof),
        }
    }

    /// Whether the answer is a SnarkPack aggregate. The payload is parsed.
    pub fn is_aggregated(&self) -> Result<bool, RequestError> {
        Ok(decode(self)?.aggregate_transcript().is_some())
    }

    pub(crate) fn kind(&self) -> Result<Kind, RequestError> {
        self.proof_kind.ok_or_else(|| RequestError::new("proof_kind is not set"))
    }

    /// The circuit of `registered_proof`, unless `sector_size` contradicts it.
    fn labelled_circuit(&self, kind: Kind, registered_proof: u64) -> Result<CircuitId, RequestError> {
        let circuit = CircuitId::from_registered(kind, registered_proof)?;
        require!(
            [0, circuit.size().bytes()].contains(&self.sector_size),
            "sector_size is {}, but registered_proof {registered_proof} is for {} sectors",
            self.sector_size,
            circuit.size()
        );
        Ok(circuit)
    }
}

/// A parsed request. Its partitions can be proved in any order, on any thread.
///
/// Methods that take a partition `k` panic unless it is below [`partitions`](Self::partitions).
pub struct Statement {
    claim: Box<dyn Partitions>,
    /// The result of checking the hashes, once that is known.
    diagnosis: OnceLock<Result<(), RequestError>>,
}

impl Statement {
    /// Parses a request and checks its vanilla proofs, on the current rayon pool.
    ///
    /// Everything is checked but the Merkle hashes of a large WindowPoSt, which cost about as much as its
    /// witness: [`diagnose`](Self::diagnose) checks those.
    pub fn new(request: &Request) -> Result<Self, RequestError> {
        Self::checked(decode(request)?)
    }

    /// Like [`new`](Self::new), but also leaves the hashes of a PoRep or a SnapDeals proof to
    /// [`diagnose`](Self::diagnose), which can then run beside the proof.
    pub fn parse(request: &Request) -> Result<Self, RequestError> {
        let claim = decode(request)?;
        let is_sealing = matches!(claim.circuit_id().kind(), Kind::PoRep | Kind::Snap);
        if is_sealing && claim.check(Depth::Layout).is_ok() {
            return Ok(Self { claim, diagnosis: OnceLock::new() });
        }
        // A wrong hash may come before the fault in the layout, and be its cause.
        Self::checked(claim)
    }

    fn checked(claim: Box<dyn Partitions>) -> Result<Self, RequestError> {
        let depth = claim.depth_on_arrival();
        claim.check(depth)?;
        let diagnosis = match depth {
            Depth::Layout => OnceLock::new(),
            Depth::Hashes => OnceLock::from(Ok(())),
        };
        Ok(Self { claim, diagnosis })
    }

    /// Checks what has not been checked yet. If this passes, the request is not why a proof failed.
    pub fn diagnose(&self) -> Result<(), RequestError> {
        if let Some(known) = self.diagnosis.get() {
            return known.clone();
        }
        // The check runs outside the cell's lock: while it waits for rayon, its thread may take on a task
        // that calls this again.
        let result = self.claim.check(Depth::Hashes);
        self.diagnosis.get_or_init(|| result).clone()
    }

    /// The circuit of every partition.
    pub fn circuit(&self) -> CircuitId {
        self.claim.circuit_id()
    }

    /// The number of Groth16 proofs in the answer.
    pub fn partitions(&self) -> usize {
        self.claim.partitions()
    }

    /// Whether the answer is a SnarkPack aggregate, as for non-interactive PoRep.
    pub fn is_aggregated(&self) -> bool {
        self.claim.aggregate_transcript().is_some()
    }

    /// The witness of partition `k`, on the current rayon pool.
    ///
    /// It contains every hash of the partition, so it fails where those are wrong, with the error of
    /// [`diagnose`](Self::diagnose).
    pub fn witness(&self, k: usize) -> Result<Witness, RequestError> {
        self.claim.witness(self.partition(k)).map_err(|error| self.diagnose().err().unwrap_or(error))
    }

    /// The witness of partition `k` with its hashes left to a backend, or `None` for a kind that gains nothing by
    /// that. Only WindowPoSt does. A path that misses its root is not noticed here: its proof is invalid, and
    /// [`diagnose`](Self::diagnose) then names the sector.
    pub fn outline(&self, k: usize) -> Result<Option<Outline>, RequestError> {
        self.claim
            .outline(self.partition(k))
            .transpose()
            .map_err(|error| self.diagnose().err().unwrap_or(error))
    }

    /// The same witness through the stock gadgets: the slow reference.
    pub fn general_witness(&self, k: usize) -> Result<Witness, RequestError> {
        self.diagnose()?;
        self.claim.general(self.partition(k))
    }

    /// The witness of partition `k` with its rows, evaluated during synthesis and without a PCE.
    pub fn synthesize(&self, k: usize) -> Result<(Shape, Witness, Rows), RequestError> {
        self.diagnose()?;
        self.claim.with_rows(self.partition(k))
    }

    /// The public inputs of partition `k` as the chain derives them, without the constant one.
    pub fn public_inputs(&self, k: usize) -> Vec<Scalar> {
        self.claim.public_inputs(self.partition(k))
    }

    /// Whether `proof` proves partition `k`.
    pub fn verify(&self, verifier: &Verifier, k: usize, proof: &[u8; PROOF_BYTES]) -> bool {
        verifier.verify(&self.public_inputs(k), proof)
    }

    /// Checks that `params` has what [`finish`](Self::finish) needs, so that no proof is made in vain.
    pub fn check_finish(&self, params: &ParamsDir) -> Result<(), ParamsError> {
        if self.is_aggregated() { params.check_aggregation(self.circuit()).map(drop) } else { Ok(()) }
    }

    /// The answer to the request: the partitions' proofs in order, or their verified aggregate.
    ///
    /// # Panics
    ///
    /// Unless there is one proof for each partition.
    pub fn finish(&self, proofs: &[[u8; PROOF_BYTES]], params: &ParamsDir) -> Result<Vec<u8>, ParamsError> {
        assert_eq!(proofs.len(), self.partitions(), "one proof for each partition");
        let Some(transcript) = self.claim.aggregate_transcript() else {
            return Ok(proofs.concat());
        };
        let inputs = (0..proofs.len()).map(|k| self.public_inputs(k)).collect();
        params.aggregate(self.circuit(), proofs, inputs, &transcript)
    }

    fn partition(&self, k: usize) -> usize {
        assert!(k < self.partitions(), "partition {k} of {}", self.partitions());
        k
    }
}

impl fmt::Debug for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Statement({}, {} partitions)", self.circuit(), self.partitions())
    }
}
