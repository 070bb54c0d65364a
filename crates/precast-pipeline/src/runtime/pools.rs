//! The pipeline's thread pools.

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{EngineError, Lane};

/// As much as a main thread has: a pool's thread stacks the tasks that it takes on while it waits.
pub(super) const STACK_BYTES: usize = 8 << 20;

/// The host's thread pools. None is rayon's global one, whose threads may be waiting for jobs. No task in them
/// waits for another, so one thread each is enough to make progress.
pub(super) struct Pools {
    /// All of the realtime lane's host work.
    realtime: ThreadPool,
    /// The other lanes' long work: witnesses and diagnosis.
    witnesses: ThreadPool,
    /// The urgent lane's short work: parsing, verification and joining proofs.
    urgent_checks: ThreadPool,
    /// The same for the bulk lane, whose requests may arrive by the thousand.
    bulk_checks: ThreadPool,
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
            realtime: pool("realtime", threads.min(16))?,
            witnesses: pool("witness", threads)?,
            // Parsing takes memory beyond the request's own, so few run at once.
            urgent_checks: pool("urgent-check", threads.min(8))?,
            bulk_checks: pool("check", threads.min(12))?,
        })
    }

    /// Frees something large away from the state's lock and the devices' threads.
    pub(super) fn discard(&self, garbage: impl Send + 'static) {
        self.bulk_checks.spawn(move || drop(garbage));
    }

    pub(super) fn for_witnesses(&self, lane: Lane) -> &ThreadPool {
        if lane == Lane::Realtime { &self.realtime } else { &self.witnesses }
    }

    pub(super) fn for_checks(&self, lane: Lane) -> &ThreadPool {
        match lane {
            Lane::Realtime => &self.realtime,
            Lane::Urgent => &self.urgent_checks,
            Lane::Bulk => &self.bulk_checks,
        }
    }
}
