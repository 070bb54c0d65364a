//! Checks each call's token with the miner, before the call's body is read.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::Response;
use blake2b_simd::{OUTBYTES, blake2b};
use tokio::sync::Semaphore;

use crate::worker::{Shared, lock};

/// The most unknown tokens that are checked at once, so that strangers cannot use up the worker's threads.
const CHECKS_AT_ONCE: usize = 8;

/// The digests of the tokens that the miner has vouched for since it started.
pub(crate) struct Tokens {
    admins: Mutex<HashSet<[u8; OUTBYTES]>>,
    checks: Arc<Semaphore>,
}

impl Tokens {
    pub(crate) fn new() -> Self {
        Self { admins: Mutex::default(), checks: Arc::new(Semaphore::new(CHECKS_AT_ONCE)) }
    }

    /// A miner that has restarted may have a new secret, which revokes its old tokens.
    pub(crate) fn forget(&self) {
        lock(&self.admins).clear();
    }
}

pub(crate) async fn require_admin(
    State(shared): State<Arc<Shared>>,
    request: Request,
    next: Next,
) -> Result<Response, StatusCode> {
    let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let token = header.and_then(|value| value.strip_prefix("Bearer ")).ok_or(StatusCode::UNAUTHORIZED)?;
    let digest = *blake2b(token.as_bytes()).as_array();
    if !lock(&shared.tokens.admins).contains(&digest) {
        ask_miner(shared.clone(), token.to_owned()).await?;
        lock(&shared.tokens.admins).insert(digest);
    }
    Ok(next.run(request).await)
}

async fn ask_miner(shared: Arc<Shared>, token: String) -> Result<(), StatusCode> {
    let turn = shared.tokens.checks.clone().acquire_owned().await;
    let check = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        shared.miner.is_admin(&token)
    });
    match check.await {
        Ok(Ok(true)) => Ok(()),
        Ok(Ok(false)) => {
            tracing::warn!("refused a call whose token is not one of the miner's admin tokens");
            Err(StatusCode::UNAUTHORIZED)
        }
        Ok(Err(_)) | Err(_) => Err(StatusCode::SERVICE_UNAVAILABLE),
    }
}
