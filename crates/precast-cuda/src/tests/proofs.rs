//! The suite that every backend runs.

use precast_groth16::Backend;
use precast_groth16::conformance::{self, Family, RandomCircuit, RowSource};

use super::{Platform, SMALL};
use crate::msm::Method;
use crate::tuning::Tuning;

on_both!(
    families,
    every_method,
    passes_of_several_chunks,
    large_groups_of_equal_values,
    lagrange_layouts,
    outlines,
    quotients_in_pieces,
    sizes,
    batches,
    interleaving,
    aborts_and_refusals
);

fn families(platform: &Platform) {
    conformance::check_families(&mut platform.backend(None, SMALL)).unwrap();
}

fn every_method(platform: &Platform) {
    for method in [Method::Affine, Method::Xyzz, Method::General] {
        let mut backend = platform.backend(None, Tuning { forced_method: Some(method), ..SMALL });
        for &family in Family::ALL {
            conformance::check_circuit(&mut backend, RandomCircuit::new(family, 70, 2), 2, RowSource::Pce)
                .unwrap();
        }
    }
}

fn passes_of_several_chunks(platform: &Platform) {
    for method in [Method::Affine, Method::Xyzz, Method::General] {
        let tuning = Tuning { chunk_points: 16, pass_points: 64, forced_method: Some(method), ..SMALL };
        let circuit = RandomCircuit::new(Family::Mixed, 100, 3);
        conformance::check_circuit(&mut platform.backend(None, tuning), circuit, 1, RowSource::Pce).unwrap();
    }
}

/// More equal values than one group holds.
fn large_groups_of_equal_values(platform: &Platform) {
    let tuning = Tuning { chunk_points: 1024, pass_points: 1024, forced_method: Some(Method::Xyzz), ..SMALL };
    let circuit = RandomCircuit::new(Family::EqualValues, 600, 4);
    conformance::check_circuit(&mut platform.backend(None, tuning), circuit, 1, RowSource::Pce).unwrap();
}

fn lagrange_layouts(platform: &Platform) {
    // A pass over H then has as many chunks as its scalars that are not zero allow.
    let tuning = Tuning { chunk_points: 128, pass_points: 128, ..SMALL };
    conformance::check_lagrange_layouts(&mut platform.backend(None, tuning)).unwrap();
}

fn outlines(platform: &Platform) {
    conformance::check_outlines(&mut platform.backend(None, SMALL)).unwrap();
    // Without room for the programs, the host completes the outlines.
    conformance::check_outlines(&mut platform.backend(None, Tuning { program_bytes: 0, ..SMALL })).unwrap();
}

fn quotients_in_pieces(platform: &Platform) {
    let tuning = Tuning { forces_pieces: true, ..SMALL };
    let mut backend = platform.backend(None, tuning);
    let ring = backend.device().pinned_bytes;
    for (rows, source) in [(1, RowSource::Pce), (100, RowSource::Pce), (100, RowSource::Ready)] {
        conformance::check_circuit(&mut backend, RandomCircuit::new(Family::Mixed, rows, 5), 2, source)
            .unwrap();
    }
    assert_eq!(backend.device().pinned_bytes, ring, "a key's blocks on the host go with it");
    conformance::check_outlines(&mut backend).unwrap();
    conformance::check_interleaving(&mut backend).unwrap();
    conformance::check_lagrange_layouts(&mut platform.backend(None, Tuning { chunk_points: 400, ..tuning }))
        .unwrap();
}

fn sizes(platform: &Platform) {
    conformance::check_sizes(
        &mut platform.backend(None, Tuning { ring_bytes: 1 << 20, ..Tuning::default() }),
    )
    .unwrap();
}

fn batches(platform: &Platform) {
    conformance::check_batches(&mut platform.backend(None, SMALL)).unwrap();
}

fn interleaving(platform: &Platform) {
    conformance::check_interleaving(&mut platform.backend(None, SMALL)).unwrap();
}

fn aborts_and_refusals(platform: &Platform) {
    let mut backend = platform.backend(None, SMALL);
    conformance::check_abort(&mut backend).unwrap();
    conformance::check_refusals(&mut backend).unwrap();
}

#[test]
#[ignore = "needs a GPU and the feature `kernels`"]
fn circuits_that_fill_a_gpu() {
    let mut backend = Platform::real().backend(None, Tuning { chunk_points: 1 << 16, ..Tuning::default() });
    for (family, partitions) in [(Family::Mixed, 3), (Family::EqualValues, 1)] {
        let circuit = RandomCircuit::new(family, 300_000, 1);
        conformance::check_circuit(&mut backend, circuit, partitions, RowSource::Pce).unwrap();
    }
}
