//! What can go wrong between a witness and a proof.

use precast_io::Size;
use precast_srs::SrsError;

/// A failure to load a key or to run a batch.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProverError {
    /// The parameters cannot be read, or are damaged.
    #[error(transparent)]
    Srs(#[from] SrsError),
    /// The parameters, the circuit and the witness do not belong together.
    #[error("{0}")]
    Mismatch(String),
    /// There is no driver, no device, or no kernel for the device.
    #[error("{0}")]
    Unavailable(String),
    /// The device can never hold the circuit's working memory.
    #[error(
        "the circuit needs {} of device memory, but {} may be used",
        Size(*needed),
        Size(*allowed)
    )]
    DeviceTooSmall {
        /// The least memory with which it proves, in bytes.
        needed: u64,
        /// The device's memory or its cap, in bytes.
        allowed: u64,
    },
    /// An allocation within the budget failed. It may succeed later.
    #[error("cannot allocate {} of device memory; is another program using the card?", Size(*.0))]
    OutOfMemory(u64),
    /// The device or its driver reported an error.
    #[error("{message}")]
    Device {
        /// The call and the driver's reason.
        message: String,
        /// Whether the device is unusable until the process restarts.
        fatal: bool,
    },
    /// The caller broke a rule of [`Backend`](crate::Backend).
    #[error("backend misused: {0}")]
    Misuse(&'static str),
}
