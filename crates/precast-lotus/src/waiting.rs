//! Waits that end when their result is no longer wanted.

use std::fmt::Display;
use std::time::{Duration, Instant};

use precast_filecoin::Request;
use precast_server::{PatientClient, ProveError};

/// How often a wait asks whether it is still wanted.
const WANTED_INTERVAL: Duration = Duration::from_millis(50);

/// Says whether the work is still wanted: the worker is not stopping, and the caller has not hung up.
pub(crate) type Wanted<'a> = &'a (dyn Fn() -> bool + Sync);

/// Sleeps for `pause`, and returns whether the work is still wanted.
pub(crate) fn sleep(pause: Duration, wanted: Wanted<'_>) -> bool {
    let start = Instant::now();
    while wanted() && start.elapsed() < pause {
        std::thread::sleep(WANTED_INTERVAL.min(pause));
    }
    wanted()
}

/// Logs a trouble that lasts once, and not at every try.
#[derive(Default)]
pub(crate) struct Trouble(String);

impl Trouble {
    pub(crate) fn report(&mut self, what: impl Display, reason: impl Display) {
        let reason = reason.to_string();
        if reason != self.0 {
            tracing::warn!(?reason, "{what}");
            self.0 = reason;
        }
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}

/// Calls `attempt` until it succeeds, or is no longer wanted. `goal` completes "cannot" in the log.
pub(crate) fn retry<T, E: Display>(
    goal: &str,
    pause: Duration,
    wanted: Wanted<'_>,
    mut attempt: impl FnMut() -> Result<T, E>,
) -> Option<T> {
    let mut trouble = Trouble::default();
    loop {
        match attempt() {
            Ok(value) => return Some(value),
            Err(error) => trouble.report(format_args!("cannot {goal}; trying again"), error),
        }
        if !sleep(pause, wanted) {
            return None;
        }
    }
}

/// What the daemon made of a request in the end.
pub(crate) enum Verdict {
    Proof(Vec<u8>),
    BadInput { message: String, bad_sectors: Vec<u64> },
}

/// Has `request` proved through every failure that is not its own. `None` if it is no longer wanted.
pub(crate) fn prove(
    daemon: &PatientClient,
    request: &Request,
    pause: Duration,
    wanted: Wanted<'_>,
) -> Option<Verdict> {
    let attempt = || match daemon.prove_while(request, wanted) {
        Ok(proof) => Ok(Some(Verdict::Proof(proof))),
        Err(ProveError::BadInput { message, bad_sectors }) => {
            Ok(Some(Verdict::BadInput { message, bad_sectors }))
        }
        Err(ProveError::Abandoned) => Ok(None),
        Err(error) => Err(error),
    };
    retry(&format!("prove {}", request.request_id), pause, wanted, attempt).flatten()
}
