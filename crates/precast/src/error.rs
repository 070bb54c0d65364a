//! What can go wrong between a circuit and its proof.

use precast_groth16::ProverError;
use precast_pce::PceError;
use precast_srs::SrsError;

use crate::backends::BackendError;

/// A failure to compile a circuit, to open its parameters or to prove it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The circuit's own code failed, or the circuit is too large.
    #[error(transparent)]
    Circuit(#[from] PceError),
    /// The parameter file cannot be opened.
    #[error(transparent)]
    Parameters(#[from] SrsError),
    /// The backend cannot be used.
    #[error(transparent)]
    Backend(#[from] BackendError),
    /// The circuit, the parameters and a witness do not belong together, or the device failed.
    #[error(transparent)]
    Prover(#[from] ProverError),
    /// What a witness claims is false.
    #[error("witness {witness} does not satisfy constraint {constraint}")]
    Unsatisfied {
        /// Its place in the batch, from 0.
        witness: usize,
        /// The first constraint that fails, from 0.
        constraint: usize,
    },
    /// A witness satisfies the circuit, and yet its proof does not verify.
    #[error(
        "witness {witness} satisfies the circuit, but its proof does not verify: the parameters are damaged \
         or for another circuit, or the device is faulty"
    )]
    InvalidProof {
        /// Its place in the batch, from 0.
        witness: usize,
    },
}
