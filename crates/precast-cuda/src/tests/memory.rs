//! Limits, residency, faults, and which device gets the work.

use std::sync::Arc;

use precast_groth16::conformance::{Case, Family, Fixture, RandomCircuit, RowSource};
use precast_groth16::{Backend, KeyClass, KeyId, ProverError, ProvingKey, Stage, Step, run};
use precast_srs::{MemorySrs, Query};

use super::{Platform, SMALL, emulator};
use crate::CudaBackend;
use crate::driver::emulator::Record;
use crate::key::Chunk;
use crate::tuning::Tuning;

on_both!(
    the_size_that_a_refusal_names_is_enough,
    a_damaged_point_names_its_query,
    witness_sums_run_beside_the_partitions
);

pub(super) fn subject(family: Family, rows: usize, partitions: usize) -> (ProvingKey, Case) {
    let fixture = Fixture::new(RandomCircuit::new(family, rows, 8)).unwrap();
    (fixture.key(RowSource::Pce).unwrap(), fixture.case(partitions, RowSource::Pce).unwrap())
}

pub(super) fn prove(backend: &mut CudaBackend, key: KeyId, case: &Case) {
    case.compare(&run(backend, key, case.assignments()).unwrap()).unwrap();
}

pub(super) fn least_memory(platform: &Platform, key: &ProvingKey) -> u64 {
    match platform.backend(Some(1), SMALL).load(key, KeyClass::Shared) {
        Err(ProverError::DeviceTooSmall { needed, allowed: 1 }) => needed,
        other => panic!("{other:?}"),
    }
}

fn parameter_bytes(key: &ProvingKey) -> u64 {
    Query::ALL.iter().map(|&query| (key.srs().points(query) * query.point_bytes()) as u64).sum()
}

fn the_size_that_a_refusal_names_is_enough(platform: &Platform) {
    let (key, case) = subject(Family::Mixed, 120, 16);
    let needed = least_memory(platform, &key);
    let refusal = platform.backend(Some(needed - 1), SMALL).load(&key, KeyClass::Shared);
    assert!(matches!(refusal, Err(ProverError::DeviceTooSmall { .. })));

    let mut backend = platform.backend(Some(needed), SMALL);
    let id = backend.load(&key, KeyClass::Shared).unwrap();
    prove(&mut backend, id, &case);
    assert!(backend.device().memory_peak <= needed);
}

fn witness_sums_run_beside_the_partitions(platform: &Platform) {
    // Beside four partitions of a larger circuit they are not finished. Beside eight of a smaller one they are.
    for (rows, partitions, ends_alone) in [(240, 4, true), (60, 8, false)] {
        let (key, case) = subject(Family::Mixed, rows, partitions);
        let mut backend = platform.backend(None, Tuning { chunk_points: 16, pass_points: 64, ..SMALL });
        let id = backend.load(&key, KeyClass::Shared).unwrap();
        backend.residency.force_overlap(id);
        let batch = backend.start(id, case.assignments()).unwrap();
        let mut steps_alone = 0;
        let outcome = loop {
            match backend.step(batch).unwrap() {
                Step::Running { stage, .. } => steps_alone += usize::from(stage > Stage::MsmH),
                Step::Done(outcome) => break outcome,
            }
        };
        case.compare(&outcome).unwrap();
        // A real card keeps up with the host, which then has no time to spare for them.
        assert!(platform.is_real || (steps_alone > 0) == ends_alone, "{partitions} partitions");
    }
}

#[test]
fn the_chunks_of_h_that_stream_are_spread_over_all_passes_but_the_first() {
    let (key, case) = subject(Family::Bits, 240, 1);
    let emulator = emulator(1);
    let tuning = Tuning { chunk_points: 16, pass_points: 64, ..SMALL };
    let mut backend = Platform::emulated(&emulator).backend(None, tuning);
    let id = backend.load(&key, KeyClass::Shared).unwrap();
    assert!(backend.warm(id).unwrap());
    // Another program leaves room for the results, and for nine more of H's sixteen chunks.
    let batch = backend.start(id, case.assignments()).unwrap();
    emulator.with_record(0, |record| record.taken = (1 << 30) - record.in_use - 9 * 16 * 96);
    backend.abort(batch);
    prove(&mut backend, id, &case);
    let streams = |&index: &usize| backend.residency.chunk(id, Chunk { query: Query::H, index }).is_none();
    assert_eq!(Vec::from_iter((0..16).filter(streams)), [5, 7, 9, 11, 13, 15]);
}

fn a_damaged_point_names_its_query(platform: &Platform) {
    let (key, case) = subject(Family::Mixed, 60, 1);
    let mut backend = platform.backend(None, SMALL);
    for query in [Query::H, Query::B2] {
        let mut srs = MemorySrs::copy_of(&**key.srs()).unwrap();
        srs.bytes_mut(query)[200] ^= 1;
        let damaged = ProvingKey::new(key.pce().unwrap().clone(), Arc::new(srs)).unwrap();
        let id = backend.load(&damaged, KeyClass::Shared).unwrap();
        for _ in 0..2 {
            let error = run(&mut backend, id, case.assignments()).unwrap_err().to_string();
            let cause =
                format!("{} is damaged: {query:?} point {}", key.srs().name(), 200 / query.point_bytes());
            assert!(error.contains(&cause), "{error}");
        }
    }
}

#[test]
fn parameters_stream_only_while_they_do_not_fit() {
    let (key, case) = subject(Family::Bits, 300, 1);
    let emulator = emulator(1);
    let mut backend = Platform::emulated(&emulator).backend(None, SMALL);
    let id = backend.load(&key, KeyClass::Shared).unwrap();
    let uploads_of_a_proof = |backend: &mut CudaBackend| {
        emulator.with_record(0, |record| record.uploaded = 0);
        prove(backend, id, &case);
        emulator.with_record(0, |record| record.uploaded as u64)
    };
    // Another program leaves room for the results and nothing else.
    let crowd = |backend: &mut CudaBackend| {
        let batch = backend.start(id, case.assignments()).unwrap();
        emulator.with_record(0, |record| record.taken = (1 << 30) - record.in_use);
        backend.abort(batch);
    };
    // One warming step takes the working memory and one chunk.
    assert!(backend.warm(id).unwrap());
    crowd(&mut backend);
    let streamed = uploads_of_a_proof(&mut backend);

    emulator.with_record(0, |record| record.taken = 0);
    while backend.warm(id).unwrap() {}
    let warmed = uploads_of_a_proof(&mut backend);
    let roomy = uploads_of_a_proof(&mut backend);
    assert_eq!(warmed - roomy, 96 * key.srs().points(Query::B1) as u64, "warming leaves out B1 alone");

    crowd(&mut backend);
    let resident = uploads_of_a_proof(&mut backend);
    assert_eq!(streamed - resident, parameter_bytes(&key) - 96 * SMALL.chunk_points as u64);
    assert!(roomy < resident, "with room to spare, the witness goes up only once");
}

#[test]
fn a_switch_of_circuits_evicts_only_what_it_must() {
    let ((large, large_case), (small, small_case)) =
        (subject(Family::Bits, 1000, 1), subject(Family::Bits, 100, 1));
    let emulator = emulator(1);
    let mut backend = Platform::emulated(&emulator).backend(None, SMALL);
    let [large_id, small_id] = [&large, &small].map(|key| backend.load(key, KeyClass::Shared).unwrap());
    while backend.warm(large_id).unwrap() {}
    let full = backend.resident_bytes(large_id);

    let batch = backend.start(small_id, small_case.assignments()).unwrap();
    emulator.with_record(0, |record| record.taken = (1 << 30) - record.in_use);
    backend.abort(batch);
    prove(&mut backend, small_id, &small_case);
    let gained = backend.resident_bytes(small_id);
    let lost = full - backend.resident_bytes(large_id);
    assert!(gained > parameter_bytes(&small));
    assert!((gained..gained + 96 * SMALL.chunk_points as u64).contains(&lost), "{gained} for {lost}");
    prove(&mut backend, large_id, &large_case);
}

#[test]
fn a_fault_at_any_point_loses_one_batch_and_no_memory() {
    let (key, case) = subject(Family::Mixed, 30, 2);
    let emulator = emulator(1);
    let mut backend = Platform::emulated(&emulator).backend(None, SMALL);
    let id = backend.load(&key, KeyClass::Shared).unwrap();
    prove(&mut backend, id, &case);
    emulator.with_record(0, |record| record.launches = 0);
    prove(&mut backend, id, &case);
    let Record { launches, in_use, .. } = emulator.with_record(0, |record| record.clone());

    for launch in (0..launches).step_by(launches / 12) {
        emulator.with_record(0, |record| record.fail_after = Some(launch));
        assert!(matches!(run(&mut backend, id, case.assignments()), Err(ProverError::Device { .. })));
    }
    prove(&mut backend, id, &case);
    assert_eq!(emulator.with_record(0, |record| record.in_use), in_use);

    backend.unload(id);
    assert_eq!(emulator.with_record(0, |record| record.in_use), 0);
    let id = backend.load(&key, KeyClass::Shared).unwrap();
    emulator.with_record(0, |record| record.taken = 1 << 30);
    assert!(matches!(run(&mut backend, id, case.assignments()), Err(ProverError::OutOfMemory(_))));
    emulator.with_record(0, |record| record.taken = 0);
    prove(&mut backend, id, &case);
}

/// The emulator panics at any handle or address that reaches the wrong device.
#[test]
fn each_backends_calls_reach_its_own_device_from_any_thread() {
    let (key, case) = subject(Family::Mixed, 30, 1);
    let emulator = emulator(3);
    let platform = Platform::emulated(&emulator);
    let record = |ordinal| emulator.with_record(ordinal, |record| record.clone());
    let mut workers = [2, 0].map(|ordinal| {
        let mut backend = CudaBackend::on(platform.gpu(ordinal), &Default::default(), SMALL).unwrap();
        let id = backend.load(&key, KeyClass::Shared).unwrap();
        (backend, id)
    });

    // This thread opened device 0 last.
    let before = record(0);
    prove(&mut workers[0].0, workers[0].1, &case);
    assert_eq!(record(0), before);
    prove(&mut workers[1].0, workers[1].1, &case);
    std::thread::scope(|scope| {
        for (backend, id) in &mut workers {
            scope.spawn(|| prove(backend, *id, &case));
        }
    });
    assert!(record(2).launches > 0 && record(2).allocations > 0);
    assert_eq!((record(0), record(1)), (record(2), Record::default()));
}
