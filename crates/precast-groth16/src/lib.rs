//! Groth16 proving: the backend trait, the CPU backend and development setup.

mod backend;
mod error;
mod key;

pub use backend::{
    Backend, BatchId, Device, FixedBase, KeyClass, KeyId, MAX_BATCH, Outcome, Stage, Step, Sums,
};
pub use error::ProverError;
pub use key::{Assignment, ProvingKey};
