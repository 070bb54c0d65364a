//! The model of health. Problems are derived from the present state, so each goes when its cause does.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::{Core, Intake, State};
use crate::{CircuitName, EngineError, Health, ParameterStatus, Readiness, StoredKey};

/// A defect has no end that could be observed, so it is shown for this long.
const DEFECT_MEMORY: Duration = Duration::from_secs(60 * 60);
const MAX_DEFECTS: usize = 16;
/// A circuit counts as failing once this many of its jobs in a row have failed through no fault of theirs.
const FAILURES_IN_A_ROW: u32 = 3;

/// What health needs beyond the scheduler's state.
pub(super) struct Problems<C> {
    /// The prover's own recent defects, with when each was last seen.
    defects: VecDeque<(Duration, String)>,
    /// Each circuit's jobs that have failed since its last proof.
    failures: BTreeMap<C, u32>,
    /// The circuits that count as failing, with the latest error.
    failing: BTreeMap<C, EngineError>,
    failed_preloads: BTreeMap<C, EngineError>,
    /// The circuits in the key store. It stays empty unless one is watched.
    pub(super) stored_keys: BTreeMap<C, Result<StoredKey, EngineError>>,
}

impl<C> Default for Problems<C> {
    fn default() -> Self {
        Self {
            defects: VecDeque::new(),
            failures: BTreeMap::new(),
            failing: BTreeMap::new(),
            failed_preloads: BTreeMap::new(),
            stored_keys: BTreeMap::new(),
        }
    }
}

impl<C: CircuitName> Problems<C> {
    /// Remembers an error if it is the prover's own defect.
    pub(super) fn note_defect(&mut self, error: &EngineError, now: Duration) {
        let EngineError::Internal(message) = error else { return };
        self.defects.retain(|(_, known)| known != message);
        if self.defects.len() == MAX_DEFECTS {
            self.defects.pop_front();
        }
        self.defects.push_back((now, message.clone()));
    }

    fn recent_defects(&self, now: Duration) -> impl Iterator<Item = String> {
        let recent = self.defects.iter().filter(move |(seen, _)| now.saturating_sub(*seen) < DEFECT_MEMORY);
        recent.map(|(_, message)| message.clone())
    }

    /// Takes in how a job of the circuit ended.
    pub(super) fn note_job(&mut self, circuit: C, result: &Result<(), EngineError>) {
        let Err(error) = result else { return self.forget(circuit) };
        let weight = match error {
            // Every later job would fail in the same way, so one such failure is enough.
            EngineError::Parameters(_) | EngineError::TooLarge(_) => FAILURES_IN_A_ROW,
            EngineError::Device(_) | EngineError::Internal(_) => 1,
            _ => return,
        };
        let failures = self.failures.entry(circuit).or_default();
        *failures = failures.saturating_add(weight);
        if *failures >= FAILURES_IN_A_ROW {
            self.failing.insert(circuit, error.clone());
        }
    }

    /// Takes in how a preload ended. One that a drain cut short says nothing about its circuit.
    pub(super) fn note_preload(&mut self, circuit: C, result: &Result<(), EngineError>) {
        match result {
            Ok(()) => drop(self.failed_preloads.remove(&circuit)),
            Err(EngineError::Unavailable(_)) => {}
            Err(error) => drop(self.failed_preloads.insert(circuit, error.clone())),
        }
    }

    /// Forgets the circuit's failures.
    pub(super) fn forget(&mut self, circuit: C) {
        self.failures.remove(&circuit);
        self.failing.remove(&circuit);
        self.failed_preloads.remove(&circuit);
    }

    pub(super) fn is_failing(&self, circuit: C) -> bool {
        self.failing.contains_key(&circuit)
    }

    pub(super) fn has_failed_preload(&self, circuit: C) -> bool {
        self.failed_preloads.contains_key(&circuit)
    }
}

impl<C: CircuitName> State<C> {
    /// The circuits that are loaded or stored.
    fn known_circuits(&self) -> impl Iterator<Item = C> {
        self.keys.keys().chain(self.problems.stored_keys.keys()).copied().collect::<BTreeSet<_>>().into_iter()
    }

    fn stored(&self, circuit: C) -> Option<&StoredKey> {
        self.problems.stored_keys.get(&circuit)?.as_ref().ok()
    }

    fn is_provable(&self, circuit: C) -> bool {
        (self.keys.contains_key(&circuit) || self.stored(circuit).is_some())
            && !self.problems.is_failing(circuit)
    }

    /// A loaded key speaks for itself, whatever has happened to its files.
    pub(super) fn parameter_statuses(&self) -> Vec<ParameterStatus<C>> {
        let status = |circuit| {
            let loaded = self.keys.get(&circuit);
            let in_use = loaded.map(|loaded| StoredKey {
                provenance: loaded.key.provenance,
                has_lagrange_key: loaded.lagrange_key().is_some(),
            });
            let parameters = in_use.or(self.stored(circuit).copied());
            ParameterStatus {
                circuit,
                loaded: loaded.is_some(),
                provable: self.is_provable(circuit),
                provenance: parameters.map(|parameters| parameters.provenance),
                has_lagrange_key: parameters.is_some_and(|parameters| parameters.has_lagrange_key),
            }
        };
        self.known_circuits().map(status).collect()
    }
}

impl<C: CircuitName> Core<C> {
    pub(super) fn health_of(&self, state: &State<C>) -> Health {
        let mut problems = self.config.unopened_devices.clone();
        problems.extend((0..self.devices.len()).filter_map(|device| self.device_problem(state, device)));
        for (device, circuit, reason) in state.scheduler.starved() {
            problems.push(format!("device {device} could not prove {circuit}: {reason}"));
        }
        let known: Vec<_> = state.known_circuits().collect();
        problems.extend(self.config.key_store.iter().flat_map(|store| store.problems(&known)));
        let failed = state.problems.failing.keys().chain(state.problems.failed_preloads.keys());
        let circuits: BTreeSet<_> = known.iter().chain(failed).copied().collect();
        problems.extend(circuits.into_iter().filter_map(|circuit| self.circuit_problem(state, circuit)));
        problems.extend(state.problems.recent_defects(self.now()));
        Health { readiness: self.readiness(state), problems }
    }

    /// A problem that leaves any proof possible does not change it.
    fn readiness(&self, state: &State<C>) -> Readiness {
        if let Some(reason) = state.halted().filter(|_| !state.stopped) {
            Readiness::Failed(reason.to_string())
        } else if state.intake != Intake::Everything || state.stopped {
            Readiness::Draining
        } else if state.preloading {
            Readiness::Starting
        } else if !(0..self.devices.len()).any(|device| state.scheduler.is_responsive(device)) {
            Readiness::Unable("no device responds".into())
        } else if self.config.key_store.is_some() && !state.known_circuits().any(|it| state.is_provable(it)) {
            Readiness::Unable("no circuit can be proved".into())
        } else {
            Readiness::Ready
        }
    }

    fn device_problem(&self, state: &State<C>, device: usize) -> Option<String> {
        if let Some(reason) = state.scheduler.out_of_service(device) {
            return Some(format!("device {device} is out of service: {reason}"));
        }
        let stall = self.config.stall_timeout;
        (!state.scheduler.is_responsive(device))
            .then(|| format!("device {device} has not responded for over {stall:?}"))
    }

    /// The circuit's most basic problem, since the others usually follow from it.
    fn circuit_problem(&self, state: &State<C>, circuit: C) -> Option<String> {
        let Problems { stored_keys, failing, failed_preloads, .. } = &state.problems;
        let loaded = state.keys.get(&circuit);
        let stored = stored_keys.get(&circuit);
        if let (None, Some(Err(error))) = (loaded, stored) {
            return Some(format!("{circuit} cannot be proved: {error}"));
        }
        if let Some(error) = failed_preloads.get(&circuit) {
            return Some(format!("cannot preload {circuit}: {error}"));
        }
        if let Some(error) = failing.get(&circuit) {
            return Some(format!("proofs of {circuit} keep failing: {error}"));
        }
        let lagrange_fault = loaded?.key.lagrange_fault.as_ref();
        match (stored, &self.config.key_store) {
            (Some(Err(error)), _) => Some(format!("{circuit} proves only while it stays loaded: {error}")),
            (None, Some(store)) => {
                let remedy = store.remedy(circuit);
                Some(format!(
                    "{circuit} proves only while it stays loaded: its parameters are gone; {remedy}"
                ))
            }
            _ => lagrange_fault.map(|fault| format!("{circuit} proves without its Lagrange key: {fault}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_defect_is_shown_for_an_hour_after_it_was_last_seen() {
        let mut problems = Problems::<&str>::default();
        let defect = EngineError::Internal("a panic".into());
        problems.note_defect(&defect, Duration::ZERO);
        problems.note_defect(&defect, DEFECT_MEMORY / 2);
        assert_eq!(problems.recent_defects(DEFECT_MEMORY).collect::<Vec<_>>(), ["a panic"]);
        assert_eq!(problems.recent_defects(2 * DEFECT_MEMORY).count(), 0);
    }
}
