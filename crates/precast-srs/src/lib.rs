//! Reads, checks and writes Groth16 parameter files.

mod error;
mod source;
mod verifying_key;

pub use error::SrsError;
pub use source::{Query, Srs};
pub use verifying_key::VerifyingKey;
