//! Keeps a daemon's circuits in step with their files, and tries again those that fail.
//!
//! A loaded key is replaced only by files that have stopped changing and that open, so a download or a deletion
//! costs no proof. Failing circuits are retried with samples, since a daemon that has left its pool gets no
//! request that could show its recovery.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use super::{Core, State, lock};
use crate::error::guarded;
use crate::scheduler::Event;
use crate::{CircuitName, EngineError, KeyStore, Stamp};

/// The pause between two tries of a failing circuit doubles this many times.
const MAX_DOUBLINGS: u32 = 6;

pub(super) struct Watcher<C> {
    store: Arc<dyn KeyStore<C>>,
    listing: Stamp,
    circuits: BTreeMap<C, Watched>,
}

#[derive(Default)]
struct Watched {
    /// Its files at the last look.
    seen: Option<Stamp>,
    /// The last files that stayed unchanged between two looks, and whether they could be used.
    settled: Option<(Stamp, bool)>,
    /// Whether it was preloaded when its key was replaced, and has yet to be preloaded again.
    was_preloaded: bool,
    /// When to preload or prove it next.
    due: Option<Duration>,
    /// The tries since it last worked or its files changed.
    tries: u32,
    /// The thread of the latest try.
    thread: Option<JoinHandle<()>>,
}

impl<C: CircuitName> Watcher<C> {
    pub(super) fn new(store: Arc<dyn KeyStore<C>>) -> Self {
        Self { store, listing: Stamp::default(), circuits: BTreeMap::new() }
    }

    pub(super) fn look(&mut self, core: &Arc<Core<C>>) {
        // The listing changes with the files that say whether others may be used, such as a download's marker.
        let listing = self.store.listing_stamp();
        let listing_changed = std::mem::replace(&mut self.listing, listing) != listing;
        for circuit in self.store.circuits() {
            let watched = self.circuits.entry(circuit).or_default();
            let stamp = core.source.stamp(circuit);
            let previous = watched.seen.replace(stamp);
            if previous != Some(stamp) || listing_changed || watched.is_due(core.now()) {
                core.inspect(&*self.store, circuit);
            }
            let mut state = lock(&core.state);
            let files = (stamp, matches!(state.problems.stored_keys.get(&circuit), Some(Ok(_))));
            match previous {
                // The first look only records the files. The preloads at the start load what is already there.
                None => watched.settled = Some(files),
                Some(previous) if previous == stamp && !state.preloading => {
                    watched.follow_files(core, &mut state, circuit, files);
                    watched.retry(core, &state, circuit);
                }
                Some(_) => {}
            }
        }
    }
}

impl Watched {
    fn is_due(&self, now: Duration) -> bool {
        self.due.is_some_and(|due| due <= now)
    }

    fn follow_files<C: CircuitName>(
        &mut self,
        core: &Arc<Core<C>>,
        state: &mut State<C>,
        circuit: C,
        files: (Stamp, bool),
    ) {
        let (stamp, usable) = files;
        let changed = self.settled.replace(files) != Some(files);
        let loaded = state.keys.get(&circuit).map(|loaded| loaded.stamp);
        if usable && loaded.is_some_and(|loaded| loaded != stamp) && !state.scheduler.is_stale(circuit) {
            self.was_preloaded |= state.scheduler.is_preloaded(circuit);
            core.apply(state, Event::Outdated(circuit));
        } else if !changed {
            return;
        }
        if usable {
            self.due = Some(core.now());
            self.tries = 0;
        } else if loaded.is_none() && !core.config.preload.contains(&circuit) {
            // The files have changed, so the failures of earlier jobs say nothing about the circuit now.
            state.problems.forget(circuit);
        }
    }

    fn retry<C: CircuitName>(&mut self, core: &Arc<Core<C>>, state: &State<C>, circuit: C) {
        if self.thread.as_ref().is_some_and(|thread| !thread.is_finished()) || state.halted().is_some() {
            return;
        }
        let preload_failed = state.problems.has_failed_preload(circuit);
        let stored = state.problems.stored_keys.get(&circuit);
        if self.is_due(core.now()) {
            self.due = None;
            let is_wanted = core.is_preloaded_at_start(circuit) && matches!(stored, Some(Ok(_)));
            let preload = std::mem::take(&mut self.was_preloaded) || is_wanted || preload_failed;
            // If no thread can start, the circuit's problem stays and brings another try.
            self.thread =
                core.spawn(&format!("retry-{circuit}"), move |core| core.retry(circuit, preload)).ok();
        } else if !preload_failed && !state.problems.is_failing(circuit) && !matches!(stored, Some(Err(_))) {
            self.tries = 0;
        } else if self.due.is_none() {
            let pause = core.config.first_retry * (1 << self.tries.min(MAX_DOUBLINGS));
            self.due = Some(core.now() + pause);
            self.tries += 1;
        }
    }
}

impl<C: CircuitName> Core<C> {
    /// Reads the circuit's files anew.
    fn inspect(&self, store: &dyn KeyStore<C>, circuit: C) {
        let stored = guarded("inspecting parameters", || store.inspect(circuit))
            .map_err(EngineError::from)
            .transpose();
        let stored_keys = &mut lock(&self.state).problems.stored_keys;
        match stored {
            Some(stored) => stored_keys.insert(circuit, stored),
            None => stored_keys.remove(&circuit),
        };
    }

    fn retry(self: &Arc<Self>, circuit: C, preload: bool) {
        if preload {
            self.preload_unattended(circuit);
        }
        if lock(&self.state).problems.is_failing(circuit) {
            let proved = self.prove_sample(circuit, &[None]);
            // Without a sample, only a caller's job can show that the circuit has recovered.
            if proved != Ok(false) {
                lock(&self.state).problems.note_job(circuit, &proved.map(drop));
            }
        }
    }
}
