//! Keeps a daemon's circuits in step with their files, and tries again those that fail.
//!
//! A loaded key is replaced only by files that have stopped changing and that open, so a download or a deletion
//! costs no proof. Failing circuits are retried with samples, since a daemon that has left its pool gets no
//! request that could show its recovery.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use precast_filecoin::CircuitId;

use super::{Core, State, lock};
use crate::error::guarded;
use crate::scheduler::Event;
use crate::stamp::Stamp;

/// The pause between two tries of a failing circuit doubles this many times.
const MAX_DOUBLINGS: u32 = 6;

#[derive(Default)]
pub(super) struct Watcher {
    folder: Stamp,
    circuits: BTreeMap<CircuitId, Watched>,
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

impl Watcher {
    pub(super) fn look(&mut self, core: &Arc<Core>) {
        // The folder changes with the files that say whether others may be used, such as a download's marker.
        let folder = Stamp::of([core.source.folder()]);
        let folder_changed = std::mem::replace(&mut self.folder, folder) != folder;
        for circuit in CircuitId::all() {
            let watched = self.circuits.entry(circuit).or_default();
            let stamp = core.source.stamp(circuit);
            let previous = watched.seen.replace(stamp);
            if previous != Some(stamp) || folder_changed || watched.is_due(core.now()) {
                core.inspect(circuit);
            }
            let mut state = lock(&core.state);
            let files = (stamp, matches!(state.problems.folder.get(&circuit), Some(Ok(_))));
            match previous {
                // What is there at the start is left to the first preloads.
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

    fn follow_files(
        &mut self,
        core: &Arc<Core>,
        state: &mut State,
        circuit: CircuitId,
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
            // What its jobs met were other files.
            state.problems.forget(circuit);
        }
    }

    fn retry(&mut self, core: &Arc<Core>, state: &State, circuit: CircuitId) {
        if self.thread.as_ref().is_some_and(|thread| !thread.is_finished()) || state.halted().is_some() {
            return;
        }
        let preload_failed = state.problems.has_failed_preload(circuit);
        let stored = state.problems.folder.get(&circuit);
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
            let pause = core.config.pace.first_retry * (1 << self.tries.min(MAX_DOUBLINGS));
            self.due = Some(core.now() + pause);
            self.tries += 1;
        }
    }
}

impl Core {
    #[cfg(test)]
    pub(crate) fn is_stale(&self, circuit: CircuitId) -> bool {
        lock(&self.state).scheduler.is_stale(circuit)
    }

    /// Reads the circuit's files anew.
    fn inspect(&self, circuit: CircuitId) {
        let stored = guarded("inspecting parameters", || self.source.inspect(circuit)).transpose();
        let folder = &mut lock(&self.state).problems.folder;
        match stored {
            Some(stored) => folder.insert(circuit, stored),
            None => folder.remove(&circuit),
        };
    }

    fn retry(self: &Arc<Self>, circuit: CircuitId, preload: bool) {
        if preload {
            self.preload_unattended(circuit);
        }
        if lock(&self.state).problems.is_failing(circuit) {
            let result = self.prove_sample(circuit, &[None]);
            lock(&self.state).problems.note_job(circuit, &result);
        }
    }
}
