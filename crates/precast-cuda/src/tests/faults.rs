//! Other cards, other programs on the card, and memory that goes bad.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use precast_groth16::conformance::{Case, Family, Fixture, RandomCircuit, RowSource};
use precast_groth16::{Backend, KeyClass, KeyId, ProverError, ProvingKey, Step, run};

use super::{Platform, SMALL, emulator};
use crate::BitFlipBackend;
use crate::driver::emulator::Emulator;

on_both!(a_bit_flipped_in_resident_points_lasts_until_a_reload);

const MEMORY: usize = 1 << 30;

fn subject() -> (ProvingKey, Case) {
    let fixture = Fixture::new(RandomCircuit::new(Family::Mixed, 40, 3)).unwrap();
    (fixture.key(RowSource::Pce).unwrap(), fixture.case(1, RowSource::Pce).unwrap())
}

fn is_right(backend: &mut dyn Backend, key: KeyId, case: &Case) -> bool {
    case.compare(&run(backend, key, case.assignments()).unwrap()).is_ok()
}

fn a_bit_flipped_in_resident_points_lasts_until_a_reload(platform: &Platform) {
    let ((key, case), wanted) = (subject(), Arc::new(AtomicBool::new(false)));
    let mut backend = BitFlipBackend::new(platform.backend(None, SMALL), wanted.clone());
    let id = backend.load(&key, KeyClass::Shared).unwrap();
    assert!(is_right(&mut backend, id, &case));
    wanted.store(true, Ordering::SeqCst);
    assert!(!is_right(&mut backend, id, &case) && !wanted.load(Ordering::SeqCst));
    assert!(!is_right(&mut backend, id, &case));
    backend.unload(id);
    let id = backend.load(&key, KeyClass::Shared).unwrap();
    assert!(is_right(&mut backend, id, &case));
}

#[test]
fn a_point_that_goes_bad_on_its_way_is_the_devices_fault() {
    let ((key, case), card) = (subject(), emulator(1));
    let mut backend = Platform::emulated(&card).backend(None, SMALL);
    let id = backend.load(&key, KeyClass::Shared).unwrap();
    // The first step of warming uploads the tables, so the second uploads points alone.
    assert!(backend.warm(id).unwrap());
    card.with_record(0, |record| record.spoil_upload = true);
    assert!(backend.warm(id).unwrap());
    let error = run(&mut backend, id, case.assignments()).unwrap_err();
    assert!(matches!(error, ProverError::Device { fatal: false, .. }), "{error}");
    assert!(error.to_string().contains("the host finds none"), "{error}");
    assert!(is_right(&mut backend, id, &case));
}

#[test]
fn sums_do_not_depend_on_the_cards_multiprocessors() {
    let (key, case) = subject();
    for resident_threads in [1, 64, 5000] {
        let card = Arc::new(Emulator::new(1, MEMORY, resident_threads));
        let mut backend = Platform::emulated(&card).backend(None, SMALL);
        let id = backend.load(&key, KeyClass::Shared).unwrap();
        assert!(is_right(&mut backend, id, &case), "{resident_threads} threads");
    }
}

#[test]
fn memory_that_was_taken_at_the_start_is_used_once_it_is_free() {
    let ((key, case), card) = (subject(), emulator(1));
    card.with_record(0, |record| record.taken = MEMORY - 1000);
    let mut backend = Platform::emulated(&card).backend(None, SMALL);
    assert!(matches!(backend.load(&key, KeyClass::Shared), Err(ProverError::OutOfMemory(_))));
    card.with_record(0, |record| record.taken = 0);
    let id = backend.load(&key, KeyClass::Shared).unwrap();
    assert!(is_right(&mut backend, id, &case));
}

#[test]
fn memory_that_is_taken_during_a_batch_costs_only_residency() {
    let ((key, case), card) = (subject(), emulator(1));
    let mut backend = Platform::emulated(&card).backend(None, SMALL);
    let id = backend.load(&key, KeyClass::Shared).unwrap();
    let batch = backend.start(id, case.assignments()).unwrap();
    let outcome = loop {
        match backend.step(batch).unwrap() {
            Step::Running { .. } => card.with_record(0, |record| record.taken = MEMORY - record.in_use),
            Step::Done(outcome) => break outcome,
        }
    };
    case.compare(&outcome).unwrap();
    let squeezed = backend.resident_bytes(id);
    card.with_record(0, |record| record.taken = 0);
    assert!(is_right(&mut backend, id, &case) && backend.resident_bytes(id) > squeezed);
}
