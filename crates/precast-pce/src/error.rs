//! What can go wrong while a circuit is run.

use bellpepper_core::SynthesisError;

/// A failure to record or synthesize a circuit.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PceError {
    /// The circuit's own code failed.
    #[error("cannot synthesize the circuit: {0}")]
    Synthesis(#[from] SynthesisError),
    /// The circuit's indices would not fit the tables.
    #[error("the circuit is too large: it has 2^31 {0} or more")]
    TooLarge(&'static str),
    /// A constraint names a variable that this system did not hand out.
    #[error("a constraint uses a variable that the circuit has not allocated")]
    UnknownVariable,
}
