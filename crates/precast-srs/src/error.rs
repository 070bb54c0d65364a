//! What can be wrong with parameters.

/// A failure to read or write parameters. Every message names the file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SrsError {
    /// The operating system refused.
    #[error("cannot read {name}: {cause}")]
    Read {
        /// The file.
        name: String,
        /// The system's reason.
        cause: std::io::Error,
    },
    /// The bytes are not what a parameter file holds.
    #[error("{name} is damaged: {reason}")]
    Damaged {
        /// The file.
        name: String,
        /// What is wrong with it.
        reason: String,
    },
}
