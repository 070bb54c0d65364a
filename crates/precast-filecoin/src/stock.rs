//! `filecoin-proofs-api` itself: the judge of our proofs, and a source of real requests.
//!
//! The stock crates read their settings once a process, from `FIL_PROOFS_*` variables and from a
//! `rust-fil-proofs.config.toml` in the working directory, and keep verifying keys for ever. So
//! [`verify`] belongs in a process of its own, with `FIL_PROOFS_PARAMETER_CACHE` set.

pub(crate) mod public;
mod sector;
mod text;

pub use self::public::PublicValues;
pub use self::sector::{MINER_ID, Sector, window_post};
pub use self::text::read_proof;
use crate::{Request, RequestError};

/// A failure of the stock crates, or a request that they cannot be asked about.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StockError {
    /// The request cannot be read, or the answer is not of its size.
    #[error(transparent)]
    Request(#[from] RequestError),
    /// What the stock crates said.
    #[error("filecoin-proofs: {0}")]
    Stock(String),
}

impl StockError {
    fn stock(error: impl Into<anyhow::Error>) -> Self {
        Self::Stock(RequestError::new(format_args!("{:#}", error.into())).to_string())
    }
}

/// [`PublicValues::verify`] for a request.
pub fn verify(request: &Request, answer: &[u8]) -> Result<bool, StockError> {
    PublicValues::of(request)?.verify(answer)
}

/// [`PublicValues::rejection`] for a request.
pub fn rejection(request: &Request, answer: &[u8]) -> Result<Option<String>, StockError> {
    PublicValues::of(request)?.rejection(answer)
}
