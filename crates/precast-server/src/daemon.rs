//! What the gRPC service and the status pages share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use precast_engine::{Engine, Readiness, Status};
use precast_filecoin::{CircuitId, ParamsDir, Provenance};
use tokio::task::JoinError;

use crate::metrics::Metrics;
use crate::upload::Uploads;

pub(crate) struct Daemon {
    pub(crate) engine: Engine,
    pub(crate) params: ParamsDir,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) uploads: Arc<Uploads>,
    /// Whether the uploads' rooms were taken out of the engine's budget.
    pub(crate) shares_budget: bool,
    /// Set when it is told to stop. The engine goes on taking the calls that are already on their way.
    pub(crate) leaving: AtomicBool,
}

impl Daemon {
    /// The engine's status, with what only the daemon knows.
    pub(crate) fn status(&self) -> Status {
        let mut status = self.engine.status();
        status.health.readiness = self.announced(status.health.readiness);
        if self.shares_budget {
            status.memory_budget += self.uploads.rooms.size();
            status.memory_used += self.uploads.rooms.used();
        }
        status
    }

    /// The state that callers are told while the engine's is `readiness`.
    pub(crate) fn announced(&self, readiness: Readiness) -> Readiness {
        match readiness {
            Readiness::Starting | Readiness::Ready if self.leaving.load(Ordering::Relaxed) => {
                Readiness::Draining
            }
            other => other,
        }
    }

    /// Runs `work` off the async threads. If the future is dropped meanwhile, so is the result.
    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let daemon = self.clone();
        match tokio::task::spawn_blocking(move || work(&daemon)).await.map_err(JoinError::try_into_panic) {
            Ok(done) => done,
            // It ends this one call, as a panic in any handler does.
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this future too.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    /// Whether the network would reject this circuit's proofs. It reads the verifying key.
    pub(crate) fn is_unofficial(&self, circuit: CircuitId) -> bool {
        self.params.check_vk(circuit).is_ok_and(|provenance| provenance != Provenance::Official)
    }

    pub(crate) fn metrics_text(&self) -> String {
        self.metrics.render(&self.status())
    }
}

pub(crate) fn state_name(readiness: &Readiness) -> &'static str {
    match readiness {
        Readiness::Starting => "starting",
        Readiness::Ready => "serving",
        Readiness::Draining => "draining",
        _ => "failed",
    }
}
