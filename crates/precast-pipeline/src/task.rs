//! What a job proves.

use std::error::Error;

use blstrs::Scalar;
use precast_groth16::{Assignment, PROOF_BYTES, Verifier};

use crate::Failure;

/// One Groth16 proof: compressed A, B and C.
pub type ProofBytes = [u8; PROOF_BYTES];

/// The work of one job: it makes the witnesses of one or more partitions of a circuit, and checks their proofs.
///
/// Its methods run in the pipeline's rayon pools, for several partitions at once, and again after a fault. A panic
/// in one that takes a partition, or in [`diagnose`](Self::diagnose) or [`finish`](Self::finish), fails this job alone.
pub trait Task<C>: Send + Sync {
    /// The circuit of every partition. It must be quick.
    fn circuit(&self) -> C;

    /// The number of Groth16 proofs, which is at least one. It must be quick.
    fn partitions(&self) -> usize;

    /// Makes a partition's witness. After an error, [`diagnose`](Self::diagnose) decides whose fault it is.
    fn assignment(&self, partition: usize) -> Result<Assignment, Box<dyn Error + Send + Sync>>;

    /// The inputs that the final verifier will use, without the constant one. Derive them from the request rather
    /// than from the witness, so that verification catches a wrong witness.
    fn public_inputs(&self, partition: usize) -> Vec<Scalar>;

    /// Checks all of the request that parsing left out. It is called when a witness or a proof is bad: its error
    /// then fails the job, and if it passes, the prover is at fault and tries again.
    fn diagnose(&self) -> Result<(), Failure>;

    /// Whether [`diagnose`](Self::diagnose) must pass before the request is accepted. It may then run beside the
    /// other methods, and no answer leaves before it has passed.
    fn needs_check(&self) -> bool {
        false
    }

    /// Whether a partition's proof is valid. `verifier` has the verifying key of the parameters that made it.
    fn verify(&self, verifier: &Verifier, partition: usize, proof: &ProofBytes) -> bool {
        verifier.verify(&self.public_inputs(partition), proof)
    }

    /// Joins the verified proofs, which are in the order of their partitions, into the answer.
    fn finish(&self, proofs: &[ProofBytes]) -> Result<Vec<u8>, Failure> {
        Ok(proofs.concat())
    }
}
