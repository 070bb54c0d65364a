//! Groth16 proving: the backend trait, the CPU backend and development setup.

mod addition;
mod algebra;
mod assignment;
mod backend;
#[cfg(any(test, feature = "conformance"))]
pub mod conformance;
mod costs;
mod cpu;
mod error;
mod key;
mod lagrange;
mod open_options;
mod proof;
pub mod residency;
mod setup;
#[cfg(test)]
mod tests;
mod verifier;

pub use addition::Addition;
pub use assignment::Assignment;
pub use backend::{Backend, BatchId, Device, FixedBase, KeyClass, KeyId, Outcome, Stage, Step, Sums};
pub use costs::{Costs, CostsOrigin, CurveCosts, MethodCosts};
pub use cpu::{CpuBackend, CpuFixedBase};
pub use error::ProverError;
pub use key::{LagrangeKey, MAX_BATCH, ProvingKey, Tail};
pub use lagrange::{
    CheckError, CpuPointArithmetic, Derivation, LagrangeHints, Multiple, Multiples, PointArithmetic,
    PointSums, PointVector, Reversed, Transforms, check_lagrange_key,
};
pub use open_options::OpenOptions;
pub use proof::{Blinding, Proof, assemble, assemble_without_b1, run};
pub use setup::DevelopmentSrs;
pub use verifier::{PROOF_BYTES, Verifier};
