//! A request that has been parsed and checked: what is to be proved, partition by partition.

#[cfg(test)]
mod tests;
mod typed;

use std::fmt;
use std::sync::OnceLock;

use bellpepper_core::Circuit;
use blstrs::Scalar;
use precast_pce::{Rows, Shape};
use precast_witness::{Outline, Witness};

use crate::aggregate::aggregate;
use crate::claim::porep::PoRep;
use crate::claim::post::Post;
use crate::claim::snap::Snap;
use crate::claim::{Claim, Depth, StockCircuit};
use crate::fast::FastWitness;
use crate::tree::with_tree;
use crate::{CircuitId, Kind, PROOF_BYTES, ParamsDir, ParamsError, Request, RequestError, Verifier};

/// [`StockCircuit`] with the tree chosen by the sector size.
trait Partitions: Claim + FastWitness {
    fn general(&self, k: usize) -> Result<Witness, RequestError>;
    fn with_rows(&self, k: usize) -> Result<(Shape, Witness, Rows), RequestError>;
}

impl<P: StockCircuit + FastWitness> Partitions for P {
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
}

/// What is to be proved, from a request or from the stock types. Its partitions can be proved in any order, on any
/// thread.
///
/// Methods that take a partition `k` panic unless it is below [`partitions`](Self::partitions).
pub struct Statement {
    claim: Box<dyn Partitions>,
    payload_bytes: usize,
    /// The result of checking the hashes, once that is known.
    diagnosis: OnceLock<Result<(), RequestError>>,
}

impl Statement {
    /// Parses a request and checks its vanilla proofs, on the current rayon pool.
    ///
    /// Everything is checked but the Merkle hashes of a large WindowPoSt, which cost about as much as its
    /// witness: [`diagnose`](Self::diagnose) checks those.
    pub fn new(request: &Request) -> Result<Self, RequestError> {
        Self::checked(decode(request)?, request.payload_bytes())
    }

    /// Like [`new`](Self::new), but also leaves the hashes of a PoRep or a SnapDeals proof to
    /// [`diagnose`](Self::diagnose), which can then run beside the proof.
    pub fn parse(request: &Request) -> Result<Self, RequestError> {
        Self::parsed(decode(request)?, request.payload_bytes())
    }

    fn parsed(claim: Box<dyn Partitions>, payload_bytes: usize) -> Result<Self, RequestError> {
        let is_sealing = matches!(claim.circuit_id().kind(), Kind::PoRep | Kind::Snap);
        if is_sealing && claim.check(Depth::Layout).is_ok() {
            return Ok(Self { claim, payload_bytes, diagnosis: OnceLock::new() });
        }
        // A wrong hash may come before the fault in the layout, and be its cause.
        Self::checked(claim, payload_bytes)
    }

    fn checked(claim: Box<dyn Partitions>, payload_bytes: usize) -> Result<Self, RequestError> {
        let depth = claim.depth_on_arrival();
        claim.check(depth)?;
        let diagnosis = match depth {
            Depth::Layout => OnceLock::new(),
            Depth::Hashes => OnceLock::from(Ok(())),
        };
        Ok(Self { claim, payload_bytes, diagnosis })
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

    /// The bytes of vanilla proof from which it was made, which bound the memory that it holds.
    pub fn payload_bytes(&self) -> usize {
        self.payload_bytes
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
        self.check_finish(params)?;
        let verifier = params.verifier(self.circuit())?;
        aggregate(&params.aggregation_path(), verifier.key(), proofs, inputs, &transcript)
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
