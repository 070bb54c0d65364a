//! The suite that every backend runs.

use precast_groth16::conformance::equivalence::{Open, Suite};
use precast_groth16::conformance::{self, Family, RandomCircuit, RowSource};

use super::{Platform, SMALL};
use crate::tuning::Tuning;

on_both!(families, sizes, batches, interleaving, aborts_and_refusals);

fn families(platform: &Platform) {
    conformance::check_families(&mut platform.backend(None, SMALL)).unwrap();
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
#[ignore = "repeats the tests above; it checks this crate's side of the equivalence suite"]
fn equivalence_on_the_emulator() {
    let open: Open =
        Box::new(|limit| Ok(Box::new(Platform::emulated(&super::emulator(1)).backend(limit, SMALL))));
    let mut print = |line: &str| println!("{line}");
    let mut suite = Suite::new(vec![("emulated", Ok(open))], &mut print);
    suite.check_stages(false).unwrap();
    let findings = suite.finish();
    assert!(findings.differences.is_empty() && findings.skipped.is_empty(), "{findings:#?}");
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
