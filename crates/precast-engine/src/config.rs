//! The engine's settings.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use precast_filecoin::CircuitId;

use crate::Observer;

/// How an [`Engine`](crate::Engine) runs. Start from [`Config::default`] and set fields.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// Where recorded PCEs are kept. With `None`, each is recorded whenever its circuit is loaded.
    pub cache_dir: Option<PathBuf>,
    /// With `false`, rows are evaluated during ordinary synthesis: the slow reference path.
    pub use_pce: bool,
    /// Whether to prove with a circuit's Lagrange key: the one in `cache_dir`, or else the trapdoor's for an
    /// engine that generates its parameters. It needs the PCE.
    pub use_lagrange: bool,
    /// The host budget in bytes. `None` takes nine tenths of [`host_memory`](crate::host_memory).
    pub host_budget: Option<u64>,
    /// The threads that make witnesses. Zero means one for each core.
    pub threads: usize,
    /// The most jobs in one batch. Above one, a job may be split to fill a batch to 16 partitions.
    pub max_batch_size: usize,
    /// How long after its arrival a sealing job may keep a device idle, waiting for batch mates.
    pub max_batch_wait: Duration,
    /// The most unanswered sealing jobs. WindowPoSt has as many places of its own.
    pub max_queue_jobs: usize,
    /// The most bytes in their requests, likewise. A small host budget lowers it.
    pub max_queue_bytes: u64,
    /// The wait that is worth one level of priority.
    pub ageing: Duration,
    /// A circuit that is unused for this long is evicted, unless it was preloaded or is WinningPoSt.
    pub idle_eviction: Option<Duration>,
    /// How long a finished job can be found by its id.
    pub keep_results_for: Duration,
    /// The most finished jobs that can be found so.
    pub keep_results: usize,
    /// Circuits to preload before the engine reports ready.
    pub preload: Vec<CircuitId>,
    /// Whether to add to them every WinningPoSt circuit whose parameters are present.
    pub preload_winning: bool,
    /// For a daemon: whether to watch the parameter folder. Health then covers the circuits that are not
    /// loaded, changed files are loaded again, failing circuits are retried with samples, and each problem is
    /// logged when it begins and ends.
    pub watch_params: bool,
    /// A device that does not respond for this long is taken out of service.
    pub device_timeout: Duration,
    /// Why each card that has no backend could not be opened. Health lists them as problems.
    pub unopened_devices: Vec<String>,
    /// Derives the blinding from this seed, so that equal requests give equal bytes. For tests only: the
    /// proofs are then not zero-knowledge.
    pub blinding_seed: Option<u64>,
    /// Hears of answers and faults.
    pub observer: Option<Arc<dyn Observer>>,
    pub(crate) pace: Pace,
}

/// The intervals that only tests change.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    /// A device that does not respond for this long is passed over until it does.
    pub(crate) stall: Duration,
    /// Between two looks at the parameter folder.
    pub(crate) look: Duration,
    /// Before a failing circuit is first tried again.
    pub(crate) first_retry: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            stall: Duration::from_secs(5),
            look: Duration::from_secs(1),
            first_retry: Duration::from_secs(10),
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            cache_dir: None,
            use_pce: true,
            use_lagrange: true,
            host_budget: None,
            threads: 0,
            max_batch_size: 1,
            max_batch_wait: Duration::ZERO,
            max_queue_jobs: 1024,
            max_queue_bytes: 2 << 30,
            ageing: Duration::from_secs(5 * 60),
            idle_eviction: Some(Duration::from_secs(60 * 60)),
            keep_results_for: Duration::from_secs(60 * 60),
            keep_results: 4096,
            preload: Vec::new(),
            preload_winning: false,
            watch_params: false,
            device_timeout: Duration::from_secs(120),
            unopened_devices: Vec::new(),
            blinding_seed: None,
            observer: None,
            pace: Pace::default(),
        }
    }
}

impl Config {
    /// The host budget that an engine with these settings has. `None` if none is set and the system does not say
    /// how much memory there is.
    pub fn effective_host_budget(&self) -> Option<u64> {
        self.host_budget.or_else(|| Some(crate::host_memory()? / 10 * 9))
    }

    pub(crate) fn thread_count(&self) -> usize {
        match self.threads {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            threads => threads,
        }
    }
}
