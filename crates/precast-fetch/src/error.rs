//! What can go wrong while official files are fetched or checked.

use std::error::Error;
use std::io;
use std::path::PathBuf;

use precast_filecoin::{CircuitId, ParamsError};
use precast_io::Size;
use precast_srs::SrsError;

/// A failure to fetch or check a file. Each message includes its cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FetchError {
    /// A gateway's URL cannot be used.
    #[error(
        "IPFS_GATEWAY is not an http or https URL, such as https://HOST/ipfs/, or a list of them with commas"
    )]
    BadUrl,
    /// The proxy in this variable cannot be used.
    #[error("{0} is not a proxy's URL, such as http://HOST:3128 or socks5://HOST:1080")]
    BadProxy(String),
    /// Another process is fetching into this folder.
    #[error("another `precast params fetch` is at work in {0:?}; run this one when it has ended")]
    Locked(PathBuf),
    /// Another file has an official file's name, and replacing it was not asked for.
    #[error(
        "{0:?} is not the official file, and is left alone; pass --replace to fetch over it, or choose \
         another folder with --params"
    )]
    Occupied(PathBuf),
    /// Another file took this name during the download.
    #[error("another program wrote {0:?} meanwhile; run this again")]
    Raced(PathBuf),
    /// A file that is in place does not have the official digest.
    #[error(
        "{path:?} has digest {digest}, not the official {official}{}; \
         run `precast params fetch --replace {circuit}`",
        cause.as_ref().map_or(String::new(), |cause| format!(" ({cause})"))
    )]
    NotOfficial {
        /// The file.
        path: PathBuf,
        /// The circuit that needs it.
        circuit: CircuitId,
        /// Its digest.
        digest: String,
        /// The digest that it should have.
        official: String,
        /// What else is wrong with it.
        cause: Option<Box<ParamsError>>,
    },
    /// No gateway delivered a file.
    #[error(
        "cannot fetch {file} {}. Run this again to resume, or name other gateways in IPFS_GATEWAY",
        Vec::from_iter(failures.iter().map(|(host, cause)| format!("from {host}: {cause}"))).join("; nor ")
    )]
    Gateways {
        /// The file's circuit and extension.
        file: String,
        /// Each gateway's host and port, and what it did.
        failures: Vec<(String, GatewayError)>,
    },
    /// The disk or the user's quota is full. What was downloaded is kept.
    #[error("the disk is full at {path:?}: {cause}; make room, and run this again to resume")]
    DiskFull {
        /// The file that was being written.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// A file or folder cannot be used.
    #[error("cannot {action} {path:?}: {cause}")]
    Io {
        /// What was tried, such as `read`.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// A file cannot be read for its digest.
    #[error(transparent)]
    Digest(#[from] SrsError),
}

impl FetchError {
    pub(crate) fn io(action: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::DiskFull { path: path.into(), cause }
            }
            _ => Self::Io { action, path: path.into(), cause },
        }
    }
}

/// How a gateway failed to deliver a file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GatewayError {
    /// It cannot be reached, or it did not answer.
    #[error(transparent)]
    Connection(Box<dyn Error + Send + Sync>),
    /// Its certificate was refused, for this reason.
    #[error(
        "its certificate is not trusted ({0}); check the clock and the package ca-certificates, or set \
         SSL_CERT_FILE"
    )]
    Untrusted(String),
    /// It answered with a status that may pass, such as 503.
    #[error("it answered {0}")]
    Unavailable(String),
    /// It answered with a status that will not pass, such as 404.
    #[error("it answered {status} for {cid}")]
    Refused {
        /// The status and its name.
        status: String,
        /// The CID that was asked for.
        cid: String,
    },
    /// It answered with a web page, as a captive portal does.
    #[error("it answered with an HTML page")]
    WebPage,
    /// Its answer starts after the offset that was asked for.
    #[error("it sent another part of the file than the one asked for")]
    WrongRange,
    /// Its answer has more bytes than the file can have.
    #[error("its answer is over {}, and the file is not", Size(*.0))]
    TooLong(u64),
    /// Its answer ends inside what this partial file already holds.
    #[error("its answer is shorter than {0:?}; remove that file if this persists")]
    ShorterThanPartial(PathBuf),
    /// Its answer ended before the length that it gave.
    #[error("its answer ended at byte {length} of {total}")]
    Truncated {
        /// The bytes that the partial file now has.
        length: u64,
        /// The bytes that it should have.
        total: u64,
    },
    /// The connection broke or stalled inside its answer.
    #[error("its answer broke off: {0}")]
    Broken(io::Error),
    /// The whole download has another digest than the official one.
    #[error("the download has digest {digest}, not the official {official}, and is discarded")]
    WrongDigest {
        /// The download's digest.
        digest: String,
        /// The digest that it should have.
        official: String,
    },
    /// Several attempts in a row brought no new byte.
    #[error("{attempts} attempts in a row brought nothing ({last})")]
    NoProgress {
        /// How many.
        attempts: u32,
        /// How the last one failed.
        last: Box<GatewayError>,
    },
    /// The file is incomplete after this many attempts.
    #[error("it is unfinished after {0} attempts")]
    Unfinished(u32),
}

impl GatewayError {
    /// Whether another attempt may do better.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Connection(_)
                | Self::Unavailable(_)
                | Self::WrongRange
                | Self::ShorterThanPartial(_)
                | Self::Truncated { .. }
                | Self::Broken(_)
        )
    }
}
