//! What can go wrong in running a daemon or in calling one.

use std::error::Error;
use std::io;

use crate::Address;

/// A failure of a [`Server`](crate::Server) or a [`Client`](crate::Client). The message is one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServerError {
    /// A socket cannot be opened.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// The socket.
        address: Address,
        /// The system's reason.
        cause: io::Error,
    },
    /// A certificate or key is missing or unusable.
    #[error("{0}")]
    Tls(String),
    /// The system refused threads or signal handlers.
    #[error("cannot start: {0}")]
    Runtime(io::Error),
    /// The daemon could not go on. It answered every job first.
    #[error("the daemon has stopped: {0}")]
    Failed(String),
    /// No daemon answers.
    #[error("cannot reach a daemon at {address}: {reason}")]
    Unreachable {
        /// Where it was sought.
        address: Address,
        /// What happened instead.
        reason: String,
    },
    /// The daemon refused a call, or a job gave no proof.
    #[error("{0}")]
    Rejected(String),
}

/// The innermost cause of `error`: the outer layers of a transport error say only that there was one.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
