//! What the engine needs of circuits and requests. Circuit ids and requests are only data to it.

use std::path::Path;
use std::sync::Arc;

use blstrs::Scalar;
use precast_filecoin::{CircuitId, PROOF_BYTES, Provenance, Request, Statement};
use precast_groth16::{Assignment, ProvingKey};

use crate::scheduler::Footprint;
use crate::stamp::Stamp;
use crate::{EngineError, PceLoad, Refusal};

pub(crate) type ProofBytes = [u8; PROOF_BYTES];

/// Where keys come from, and what requests mean.
pub(crate) trait Source: Send + Sync {
    /// Parses a request, and checks what is quick to check.
    fn parse(&self, request: &Request) -> Result<Arc<dyn Task>, Refusal>;

    /// Makes a task of a request that the caller has parsed.
    fn adopt(&self, statement: Statement) -> Result<Arc<dyn Task>, Refusal>;

    /// Quickly refuses a circuit whose parameters are missing.
    fn check(&self, circuit: CircuitId) -> Result<(), EngineError>;

    /// Where the parameters are.
    fn folder(&self) -> &Path;

    /// The stamp of the files from which the circuit's key is made.
    fn stamp(&self, circuit: CircuitId) -> Stamp;

    /// Opens the circuit's parameters without loading them. `None` if it has none.
    fn inspect(&self, circuit: CircuitId) -> Result<Option<Stored>, EngineError>;

    fn footprint(&self, circuit: CircuitId) -> Footprint;

    /// Makes the circuit's key. It may take minutes.
    fn load(&self, circuit: CircuitId) -> Result<Key, EngineError>;

    /// Digests the parameters. Fails if they are damaged, and returns whether they are known to be sound.
    fn audit(&self, circuit: CircuitId) -> Result<bool, EngineError>;

    /// A valid request, to warm a circuit with.
    fn sample(&self, circuit: CircuitId) -> Result<Request, EngineError>;
}

/// What a circuit's key would be like if it were loaded now.
#[derive(Clone, Copy)]
pub(crate) struct Stored {
    pub(crate) provenance: Provenance,
    pub(crate) has_lagrange_key: bool,
}

/// A parsed request.
pub(crate) trait Task: Send + Sync {
    fn circuit(&self) -> CircuitId;

    fn partitions(&self) -> usize;

    fn assignment(&self, partition: usize) -> Result<Assignment, String>;

    /// The inputs that the final verifier will use, without the constant one.
    fn public_inputs(&self, partition: usize) -> Vec<Scalar>;

    /// Whether [`diagnose`](Self::diagnose) must pass before the request is accepted. It may run beside the
    /// other methods.
    fn needs_check(&self) -> bool;

    /// Checks all that parsing left out. If this passes, the request is not why a witness or a proof is bad.
    fn diagnose(&self) -> Result<(), Refusal>;

    /// Joins the verified proofs into the answer.
    fn finish(&self, proofs: &[ProofBytes]) -> Result<Vec<u8>, EngineError>;
}

/// Whether a proof holds for these public inputs.
pub(crate) type Verify = dyn Fn(&[Scalar], &ProofBytes) -> bool + Send + Sync;

/// A circuit that is ready to prove and verify.
pub(crate) struct Key {
    pub(crate) proving: ProvingKey,
    pub(crate) verify: Box<Verify>,
    pub(crate) pce: Option<PceLoad>,
    pub(crate) provenance: Provenance,
    /// Why a Lagrange key that was made for the circuit is not in use.
    pub(crate) lagrange_fault: Option<String>,
}
