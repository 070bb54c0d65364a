//! What the engine needs of circuits and requests. Circuit ids and requests are only data to it.

use std::sync::Arc;

use blstrs::Scalar;
use precast_filecoin::{CircuitId, PROOF_BYTES, Request};
use precast_groth16::{Assignment, ProvingKey};

use crate::scheduler::Footprint;
use crate::{EngineError, PceLoad, Refusal};

pub(crate) type ProofBytes = [u8; PROOF_BYTES];

/// Where keys come from, and what requests mean.
pub(crate) trait Source: Send + Sync {
    /// Parses and checks a request.
    fn parse(&self, request: &Request) -> Result<Arc<dyn Task>, Refusal>;

    /// Quickly refuses a circuit whose parameters are missing.
    fn check(&self, circuit: CircuitId) -> Result<(), EngineError>;

    fn footprint(&self, circuit: CircuitId) -> Footprint;

    /// Makes the circuit's key. It may take minutes.
    fn load(&self, circuit: CircuitId) -> Result<Key, EngineError>;

    /// Digests the parameters. Fails if they are damaged, and returns whether they are known to be sound.
    fn audit(&self, circuit: CircuitId) -> Result<bool, EngineError>;

    /// A valid request, to warm a circuit with.
    fn sample(&self, circuit: CircuitId) -> Result<Request, EngineError>;
}

/// A parsed request.
pub(crate) trait Task: Send + Sync {
    fn circuit(&self) -> CircuitId;

    fn partitions(&self) -> usize;

    fn assignment(&self, partition: usize) -> Result<Assignment, EngineError>;

    /// The inputs that the final verifier will use, without the constant one.
    fn public_inputs(&self, partition: usize) -> Vec<Scalar>;

    /// What is wrong with the request, in its own terms, if it can tell.
    fn diagnose(&self) -> Option<String>;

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
}
