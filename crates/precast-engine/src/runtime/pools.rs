//! The engine's thread pools.

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::EngineError;
use crate::scheduler::Lane;

/// As much as a main thread has: a pool's thread stacks the tasks that it takes on while it waits.
pub(super) const STACK_BYTES: usize = 8 << 20;

/// The host's thread pools. None is rayon's global one, whose threads may be waiting for jobs. No task in them
/// waits for another, so one thread each is enough to make progress.
pub(super) struct Pools {
    /// All of WinningPoSt's host work.
    winning: ThreadPool,
    /// The other kinds' long work: witnesses and diagnosis.
    witnesses: ThreadPool,
    /// WindowPoSt's short work: parsing, verification and joining proofs.
    window_checks: ThreadPool,
    /// The same for sealing, whose requests may arrive by the thousand.
    sealing_checks: ThreadPool,
}

pub(super) fn pool(name: &'static str, threads: usize) -> Result<ThreadPool, EngineError> {
    build(
        name,
        ThreadPoolBuilder::new().num_threads(threads).thread_name(move |index| format!("{name}-{index}")),
    )
}

/// The pool in which a device's backend runs, as large as the one that it would otherwise use. Any of its
/// threads may be the one that drives the backend, so all have the name of the device's track.
pub(super) fn device_pool(device: usize) -> Result<ThreadPool, EngineError> {
    let builder = ThreadPoolBuilder::new().num_threads(rayon::current_num_threads());
    build("device", builder.thread_name(move |_| format!("device-{device}")))
}

fn build(name: &str, builder: ThreadPoolBuilder) -> Result<ThreadPool, EngineError> {
    let pool = builder.stack_size(STACK_BYTES).build();
    pool.map_err(|error| EngineError::Internal(format!("cannot start the {name} threads: {error}")))
}

impl Pools {
    pub(super) fn new(threads: usize) -> Result<Self, EngineError> {
        Ok(Self {
            winning: pool("winning", threads.min(16))?,
            witnesses: pool("witness", threads)?,
            // Parsing takes memory beyond the request's own, so few run at once.
            window_checks: pool("window-check", threads.min(8))?,
            sealing_checks: pool("check", threads.min(8))?,
        })
    }

    pub(super) fn for_witnesses(&self, lane: Lane) -> &ThreadPool {
        if lane == Lane::Winning { &self.winning } else { &self.witnesses }
    }

    pub(super) fn for_checks(&self, lane: Lane) -> &ThreadPool {
        match lane {
            Lane::Winning => &self.winning,
            Lane::Window => &self.window_checks,
            Lane::Sealing => &self.sealing_checks,
        }
    }
}
