//! Why a request was refused, or a job gave no proof.

use precast_filecoin::RequestError;

/// A refusal, or a job's failure. The variant says whose fault it is; the message says what to do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EngineError {
    /// The request is malformed, or what it claims is false. Sending it again cannot help.
    #[error("{0}")]
    BadInput(String),
    /// The circuit's parameters are missing, unofficial or damaged.
    #[error("{0}")]
    Parameters(String),
    /// The queue is full, or what should be evicted is in use. It may succeed later.
    #[error("{0}")]
    Busy(String),
    /// The host budget, or every device, is too small for the job.
    #[error("{0}")]
    TooLarge(String),
    /// A device failed, and retries did not help.
    #[error("{0}")]
    Device(String),
    /// The engine is draining, has shut down, or has failed.
    #[error("{0}")]
    Unavailable(String),
    /// The job was cancelled.
    #[error("the job was cancelled")]
    Cancelled,
    /// A defect of the prover, such as a panic.
    #[error("{0}")]
    Internal(String),
}

/// An [`EngineError`], with what a program can read about it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct Refusal {
    /// Whose fault it is, and what to do.
    pub error: EngineError,
    /// What is wrong with the request's contents, such as its bad sectors, if they are at fault.
    pub bad_request: Option<RequestError>,
}

impl From<EngineError> for Refusal {
    fn from(error: EngineError) -> Self {
        Self { error, bad_request: None }
    }
}

impl From<RequestError> for Refusal {
    fn from(cause: RequestError) -> Self {
        Self { error: EngineError::BadInput(cause.to_string()), bad_request: Some(cause) }
    }
}

/// Runs `work`, and turns a panic in it into an error that names `stage`.
pub(crate) fn guarded<T, E: From<EngineError>>(
    stage: &str,
    work: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    catch_panic(stage, work)?
}

/// The same for work that cannot fail otherwise.
pub(crate) fn catch_panic<T>(stage: &str, work: impl FnOnce() -> T) -> Result<T, EngineError> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).map_err(|panic| {
        let reason = panic.downcast_ref::<String>().map(String::as_str);
        let reason = reason.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no reason given");
        EngineError::Internal(format!("{stage} panicked: {reason}"))
    })
}

/// A size for a message.
pub(crate) fn size(bytes: u64) -> String {
    match bytes {
        0..0x10_0000 => format!("{bytes} bytes"),
        0x10_0000..0x4000_0000 => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
        _ => format!("{:.2} GiB", bytes as f64 / f64::from(1 << 30)),
    }
}
