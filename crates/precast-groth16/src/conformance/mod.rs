//! The suite that every backend's tests run: [`check_all`], or its parts one by one.
//!
//! Its circuits have a few thousand rows at most. [`check_circuit`] takes one of any size.

pub(crate) mod blocks;
mod circuit;
pub mod equivalence;
mod fixture;
pub(crate) mod layouts;
mod primitives;

use std::fmt;

pub use circuit::{Family, RandomCircuit};
pub use fixture::{Case, Fixture, RowSource};
pub use layouts::{check_lagrange_layouts, check_outlines};
pub use primitives::{Primitives, Transform};

use crate::{Backend, BatchId, KeyClass, KeyId, MAX_BATCH, ProverError, Step, run};

/// What a backend got wrong, and on which circuit.
pub struct Failure(String);

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

/// The whole suite.
pub fn check_all(backend: &mut dyn Backend) -> Result<(), Failure> {
    check_families(backend)?;
    check_sizes(backend)?;
    check_batches(backend)?;
    check_interleaving(backend)?;
    check_abort(backend)?;
    check_refusals(backend)
}

/// Proves one batch of `partitions` witnesses of `circuit`.
pub fn check_circuit(
    backend: &mut dyn Backend,
    circuit: RandomCircuit,
    partitions: usize,
    rows: RowSource,
) -> Result<(), Failure> {
    let subject = Subject::load(backend, circuit, partitions, rows, KeyClass::Shared)?;
    subject.prove(backend)?;
    backend.unload(subject.key);
    Ok(())
}

/// The same with a Lagrange key.
pub fn check_lagrange_circuit(
    backend: &mut dyn Backend,
    circuit: RandomCircuit,
    partitions: usize,
) -> Result<(), Failure> {
    let subject = Subject::load_lagrange(backend, circuit, partitions, KeyClass::Shared)?;
    subject.prove(backend)?;
    backend.unload(subject.key);
    Ok(())
}

/// Every family of circuits: with the PCE, without it, and with a Lagrange key.
pub fn check_families(backend: &mut dyn Backend) -> Result<(), Failure> {
    for (seed, &family) in (0..).zip(Family::ALL) {
        let rows = if family == Family::RepeatedBlocks { 3200 } else { 500 };
        check_circuit(backend, RandomCircuit::new(family, rows, seed), 1, RowSource::Pce)?;
        check_circuit(backend, RandomCircuit::new(family, 60, seed), 1, RowSource::Ready)?;
        let rows = if family == Family::RepeatedBlocks { 2100 } else { 120 };
        check_lagrange_circuit(backend, RandomCircuit::new(family, rows, seed), 1)?;
    }
    Ok(())
}

/// The smallest circuits, and sizes around powers of two.
pub fn check_sizes(backend: &mut dyn Backend) -> Result<(), Failure> {
    [1, 2, 3, 4, 5, 63, 64, 65, 255, 256, 257, 1024, 1025].into_iter().try_for_each(|rows| {
        check_circuit(backend, RandomCircuit::new(Family::Mixed, rows, rows as u64), 1, RowSource::Pce)
    })?;
    [1, 2, 3, 4, 5, 64, 65, 1024].into_iter().try_for_each(|rows| {
        check_lagrange_circuit(backend, RandomCircuit::new(Family::Mixed, rows, rows as u64), 1)
    })
}

/// Batches of three and of sixteen distinct witnesses.
pub fn check_batches(backend: &mut dyn Backend) -> Result<(), Failure> {
    for family in [Family::Bits, Family::Mixed, Family::EqualValues] {
        check_circuit(backend, RandomCircuit::new(family, 200, 1), 3, RowSource::Pce)?;
        check_circuit(backend, RandomCircuit::new(family, 100, 2), MAX_BATCH, RowSource::Pce)?;
    }
    check_lagrange_circuit(backend, RandomCircuit::new(Family::Mixed, 200, 1), 3)?;
    check_lagrange_circuit(backend, RandomCircuit::new(Family::Bits, 30, 2), MAX_BATCH)?;
    check_circuit(backend, RandomCircuit::new(Family::Mixed, 100, 3), 3, RowSource::Ready)
}

/// Two shared batches take turns wherever they may, and a reserved one takes a step after each of theirs.
/// One of the two has a Lagrange key.
pub fn check_interleaving(backend: &mut dyn Backend) -> Result<(), Failure> {
    let circuit = |rows| RandomCircuit::new(Family::Mixed, rows, 4);
    let shared = [
        Subject::load(backend, circuit(200), 3, RowSource::Pce, KeyClass::Shared)?,
        Subject::load_lagrange(backend, circuit(100), 2, KeyClass::Shared)?,
    ];
    let reserved = Subject::load(backend, circuit(30), 1, RowSource::Pce, KeyClass::Reserved)?;
    while backend.warm(reserved.key)? {}

    let mut turns = std::collections::VecDeque::new();
    for subject in &shared {
        turns.push_back((subject, subject.start(backend)?));
    }
    let mut urgent = reserved.start(backend)?;
    while let Some(&(subject, batch)) = turns.front() {
        match subject.step(backend, batch)? {
            Some(switchable) => turns.rotate_left(usize::from(switchable)),
            None => drop(turns.pop_front()),
        }
        if reserved.step(backend, urgent)?.is_none() {
            urgent = reserved.start(backend)?;
        }
    }
    while reserved.step(backend, urgent)?.is_some() {}
    shared.iter().chain([&reserved]).for_each(|subject| backend.unload(subject.key));
    Ok(())
}

/// A batch that is dropped after any number of steps is gone, and leaves nothing that harms the next.
pub fn check_abort(backend: &mut dyn Backend) -> Result<(), Failure> {
    let circuit = RandomCircuit::new(Family::Mixed, 60, 5);
    let subject = Subject::load(backend, circuit, 2, RowSource::Pce, KeyClass::Shared)?;
    for steps in [0, 1, 2, 4, 7, 11] {
        let batch = subject.start(backend)?;
        for _ in 0..steps {
            if subject.step(backend, batch)?.is_none() {
                break;
            }
        }
        backend.abort(batch);
        subject.refused("a step of an aborted batch", backend.step(batch))?;
        subject.prove(backend)?;
    }
    let batch = subject.start(backend)?;
    backend.unload(subject.key);
    subject.refused("a step after the key was unloaded", backend.step(batch))
}

/// Batches that do not fit their key are refused, and the backend goes on working.
pub fn check_refusals(backend: &mut dyn Backend) -> Result<(), Failure> {
    let circuit = |rows| RandomCircuit::new(Family::Mixed, rows, 6);
    let subject = Subject::load(backend, circuit(30), 1, RowSource::Ready, KeyClass::Shared)?;
    let batches = [
        ("an empty batch", Vec::new()),
        ("an oversized batch", vec![subject.case.assignments().remove(0); MAX_BATCH + 1]),
        ("another circuit's witness", Fixture::new(circuit(31))?.case(1, RowSource::Ready)?.assignments()),
        ("a batch with no rows", Fixture::new(circuit(30))?.case(1, RowSource::Pce)?.assignments()),
    ];
    for (what, batch) in batches {
        subject.refused(what, backend.start(subject.key, batch))?;
    }
    subject.prove(backend)?;
    backend.unload(subject.key);
    subject.refused("a batch for an unloaded key", backend.start(subject.key, subject.case.assignments()))
}

/// A case whose key a backend has loaded.
struct Subject {
    key: KeyId,
    case: Case,
}

impl Subject {
    fn load(
        backend: &mut dyn Backend,
        circuit: RandomCircuit,
        partitions: usize,
        rows: RowSource,
        class: KeyClass,
    ) -> Result<Self, Failure> {
        let fixture = Fixture::new(circuit)?;
        let case = fixture.case(partitions, rows)?;
        let key = backend.load(&fixture.key(rows)?, class).map_err(|error| case.failure(error))?;
        Ok(Self { key, case })
    }

    fn load_lagrange(
        backend: &mut dyn Backend,
        circuit: RandomCircuit,
        partitions: usize,
        class: KeyClass,
    ) -> Result<Self, Failure> {
        let fixture = Fixture::new(circuit)?;
        let case = fixture.lagrange_case(partitions)?;
        let key = backend.load(&fixture.lagrange_key()?, class).map_err(|error| case.failure(error))?;
        Ok(Self { key, case })
    }

    fn prove(&self, backend: &mut dyn Backend) -> Result<(), Failure> {
        let outcome = run(backend, self.key, self.case.assignments());
        self.case.compare(&outcome.map_err(|error| self.case.failure(error))?)
    }

    fn start(&self, backend: &mut dyn Backend) -> Result<BatchId, Failure> {
        backend.start(self.key, self.case.assignments()).map_err(|error| self.case.failure(error))
    }

    /// Whether the batch is switchable now, or `None` if it has ended with the right sums.
    fn step(&self, backend: &mut dyn Backend, batch: BatchId) -> Result<Option<bool>, Failure> {
        match backend.step(batch).map_err(|error| self.case.failure(error))? {
            Step::Running { switchable, .. } => Ok(Some(switchable)),
            Step::Done(outcome) => self.case.compare(&outcome).map(|()| None),
        }
    }

    fn refused<T>(&self, what: &str, result: Result<T, ProverError>) -> Result<(), Failure> {
        match result {
            Err(ProverError::Misuse(_) | ProverError::Mismatch(_)) => Ok(()),
            Err(error) => Err(self.case.failure(format_args!("{what} gave the wrong error: {error}"))),
            Ok(_) => Err(self.case.failure(format_args!("{what} was accepted"))),
        }
    }
}
