//! What the gRPC service and the status pages share.

use std::sync::Arc;

use precast_engine::{Engine, Readiness};
use precast_filecoin::{CircuitId, ParamsDir, Provenance};
use tokio::task::JoinError;

use crate::metrics::Metrics;

pub(crate) struct Daemon {
    pub(crate) engine: Engine,
    pub(crate) params: ParamsDir,
    pub(crate) metrics: Arc<Metrics>,
}

impl Daemon {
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
        self.metrics.render(&self.engine.status())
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
