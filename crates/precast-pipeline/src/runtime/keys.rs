//! Loading, preloading and evicting circuits.

use std::sync::{Arc, OnceLock};

use precast_groth16::Verifier;
use precast_srs::Query;

use super::active_job::Activity;
use super::device::{Command, KeyLoad};
use super::{Core, State, lock, pools};
use crate::error::guarded;
use crate::scheduler::{Event, JobNo};
use crate::{CircuitKey, CircuitName, EngineError, Failure, Lane, Preloaded, Stamp};

/// A key on the host.
pub(super) struct HostKey<C> {
    pub(super) circuit: C,
    pub(super) lane: Lane,
    pub(super) key: CircuitKey,
    pub(super) verifier: Verifier,
    /// Its files just before they were opened.
    pub(super) stamp: Stamp,
    /// What digesting its parameters showed, for all the partitions that come to ask.
    pub(super) audit: OnceLock<Result<bool, Failure>>,
}

impl<C: CircuitName> HostKey<C> {
    pub(super) fn pce_bytes(&self) -> u64 {
        self.key.pce.map_or(0, |pce| pce.bytes)
    }

    pub(super) fn lagrange_key(&self) -> Option<&str> {
        Some(self.key.proving.lagrange_key()?.srs().origin(Query::H))
    }

    pub(super) fn srs_bytes(&self) -> u64 {
        let srs = self.key.proving.effective_srs();
        Query::ALL.into_iter().map(|query| (srs.points(query) * query.point_bytes()) as u64).sum()
    }
}

impl<C: CircuitName> Core<C> {
    /// Loads a key on threads of its own, so that minutes of recording hold up no other circuit. If they
    /// cannot start, returns the event that says so.
    pub(super) fn spawn_load(self: &Arc<Self>, circuit: C) -> Result<(), Event<C>> {
        let thread = self.spawn(&format!("load-{circuit}"), move |core| core.load(circuit));
        thread.map(drop).map_err(|error| Event::Loaded(circuit, Err(error)))
    }

    fn load(self: &Arc<Self>, circuit: C) {
        let lane = self.source.lane(circuit);
        let stamp = self.source.stamp(circuit);
        let load = || {
            let pool = pools::pool("load", self.config.thread_count())?;
            let key = guarded("loading a circuit", || pool.install(|| self.source.load(circuit)))?;
            let verifier = Verifier::new(key.proving.srs().verifying_key().clone());
            let audit = OnceLock::new();
            Ok::<_, Failure>(Arc::new(HostKey { circuit, lane, key, verifier, stamp, audit }))
        };
        let (loaded, span) = self.timed("load", &circuit.to_string(), load, Result::is_ok);
        let mut state = lock(&self.state);
        for active in state.jobs.values_mut().filter(|active| active.ticket.circuit == circuit) {
            active.record(Activity::KeyLoad, span);
            active.failures.extend(loaded.as_ref().err().cloned());
        }
        let bytes = loaded.map_err(EngineError::from).map(|loaded| {
            let setup = loaded.key.proving.srs().verifying_key().delta_g1;
            if state.setups.insert(circuit, setup).is_some_and(|previous| previous != setup) {
                self.apply(&mut state, Event::SetupChanged(circuit));
            }
            // The devices take the key, or say that they are too small, while its witnesses are made.
            for device in self.devices_in_service(&state) {
                self.devices[device].send(Command::Prepare(KeyLoad { key: loaded.clone(), warmed: None }));
            }
            state.keys.insert(circuit, loaded.clone());
            loaded.pce_bytes()
        });
        self.apply(&mut state, Event::Loaded(circuit, bytes));
    }

    fn devices_in_service(&self, state: &State<C>) -> Vec<usize> {
        (0..self.devices.len()).filter(|&device| state.scheduler.out_of_service(device).is_none()).collect()
    }

    /// Ends a preload's job once the devices in service have warmed its key.
    pub(super) fn warm(self: &Arc<Self>, job: JobNo, key: &Arc<HostKey<C>>) {
        let start = self.now();
        let devices = self.devices_in_service(&lock(&self.state));
        // Every device must be done with the key before it may be evicted, so an error cuts nothing short.
        let results = self.ask_devices(devices, |reply| {
            Command::Prepare(KeyLoad { key: key.clone(), warmed: Some(reply) })
        });
        let mut state = lock(&self.state);
        state.jobs.entry(job).and_modify(|active| active.record(Activity::Device, [start, self.now()]));
        self.apply(&mut state, Event::Finished(job, results.into_iter().collect()));
    }

    pub(crate) fn preload(self: &Arc<Self>, circuit: C) -> Result<Preloaded, EngineError> {
        let start = self.now();
        let already_loaded = lock(&self.state).keys.contains_key(&circuit);
        if !already_loaded {
            self.source.check(circuit)?;
        }
        let answer = self.submit_own(circuit, None, None)?.wait();
        answer.result.clone()?;
        let pce = lock(&self.state).keys.get(&circuit).and_then(|loaded| loaded.key.pce);
        if self.source.lane(circuit) == Lane::Realtime {
            // A proof on each device leaves nothing cold for the first real request.
            self.prove_sample(circuit, &(0..self.devices.len()).map(Some).collect::<Vec<_>>())?;
        }
        lock(&self.state).problems.note_preload(circuit, &Ok(()));
        let timings = &answer.timings;
        let warming = timings.total.saturating_sub(timings.key_load + timings.queue_wait);
        Ok(Preloaded { already_loaded, elapsed: self.now() - start, warming, pce })
    }

    /// Proves a sample on each of `devices`, where `None` stands for any one. Returns whether the source had one.
    pub(super) fn prove_sample(
        self: &Arc<Self>,
        circuit: C,
        devices: &[Option<usize>],
    ) -> Result<bool, EngineError> {
        let Some(task) = guarded("making a sample", || self.source.sample(circuit))? else {
            return Ok(false);
        };
        let jobs: Vec<_> =
            devices.iter().map(|&device| self.submit_own(circuit, Some(task.clone()), device)).collect();
        // A device that is too small or out of service refuses, and one that proves is enough.
        let results = jobs.into_iter().map(|job| Ok(job?.wait().result.clone().map(|_| true)?));
        results.reduce(Result::or).unwrap_or(Ok(true))
    }

    /// Whether the settings ask for the circuit to be preloaded, if its parameters are there.
    pub(super) fn is_preloaded_at_start(&self, circuit: C) -> bool {
        self.config.preload.contains(&circuit) || self.config.preload_if_present.contains(&circuit)
    }

    /// Preloads a circuit for which nobody waits, so that a failure shows as a problem.
    pub(super) fn preload_unattended(self: &Arc<Self>, circuit: C) {
        let result = guarded("preloading", || self.preload(circuit));
        match &result {
            Ok(done) => tracing::info!(%circuit, ms = done.elapsed.as_millis() as u64, "preloaded"),
            Err(EngineError::Unavailable(_)) => {}
            Err(error) => tracing::error!(%circuit, %error, "cannot preload"),
        }
        let result = result.map(drop);
        let problems = &mut lock(&self.state).problems;
        problems.note_preload(circuit, &result);
        // One device may have failed while others can prove. If the failures add up, the watcher's sample decides.
        if result.is_err() && self.config.key_store.is_some() {
            problems.note_job(circuit, &result);
        }
    }

    pub(super) fn preload_at_start(self: &Arc<Self>) {
        let present =
            self.config.preload_if_present.iter().filter(|&&circuit| self.source.check(circuit).is_ok());
        let mut circuits: Vec<_> = self.config.preload.iter().chain(present).copied().collect();
        // Realtime circuits come first: their memory is set aside before other parameters fill the devices.
        circuits.sort_by_key(|&circuit| (self.source.lane(circuit) != Lane::Realtime, circuit));
        circuits.dedup();
        circuits.into_iter().for_each(|circuit| self.preload_unattended(circuit));
        lock(&self.state).preloading = false;
        self.changed.notify_all();
    }

    pub(crate) fn evict(self: &Arc<Self>, circuit: C) -> Result<Option<u64>, EngineError> {
        let resident = self.resident_bytes(circuit);
        let evict = || {
            let mut state = lock(&self.state);
            if let Some(failure) = &state.failure {
                return Err(failure.clone());
            }
            let Some((on_host, actions)) = state.scheduler.evict(circuit)? else { return Ok(None) };
            self.perform(&mut state, actions);
            drop(state);
            self.sync_devices();
            Ok(Some(on_host + resident))
        };
        self.supervise("evicting a circuit", evict)?
    }
}
