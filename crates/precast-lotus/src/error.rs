//! Why a worker cannot start or go on.

use std::io;
use std::path::PathBuf;

/// A failure that waiting cannot mend. The message is one line, and never holds a token.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LotusError {
    /// A setting cannot be used.
    #[error("{0}")]
    Setting(String),
    /// The worker's socket cannot be opened.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// The socket.
        address: String,
        /// The system's reason.
        cause: io::Error,
    },
    /// The folder of accepted calls, or a file in it, cannot be used.
    #[error("cannot use {path:?}: {reason}")]
    State {
        /// The folder or file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The miner refuses the token, or is not a miner that this worker can serve.
    #[error("{0}")]
    Miner(String),
    /// The system refused threads, or one of them panicked.
    #[error("cannot run: {0}")]
    Runtime(io::Error),
}
