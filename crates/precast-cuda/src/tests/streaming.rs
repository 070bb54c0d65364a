//! Uploads that run ahead of the kernels. Only a GPU can show one that overwrites what is still to be read.

use blstrs::Scalar;
use precast_groth16::conformance::Family;
use precast_groth16::{Backend, KeyClass};
use precast_srs::Query;

use super::memory::{least_memory, prove, subject};
use super::{Platform, SMALL};
use crate::CudaBackend;
use crate::gpu::{Arena, Buffer, Feed};
use crate::kernels::{Fr, PROBE_FR, ProbeField, REPEAT_PRODUCTS_FR, RepeatProducts};
use crate::key::Chunk;
use crate::points::{fr, scalars};
use crate::tuning::Tuning;

on_both!(a_feed_waits_for_slow_kernels, a_wide_witness_streams_several_chunks_ahead);

fn a_feed_waits_for_slow_kernels(platform: &Platform) {
    const PUSHES: usize = 12;
    let mut uploader = platform.uploader();
    let gpu = uploader.gpu().clone();
    for ahead in [1, 2, 4] {
        let lay_out = |arena: &mut Arena| {
            let feed = Feed::reading_ahead(arena, size_of::<[Fr; 2]>(), ahead);
            (feed, arena.take::<Fr>(1), arena.take::<[Fr; 6]>(PUSHES))
        };
        let memory = Buffer::new(&gpu, Arena::measure(lay_out)).unwrap();
        let (mut feed, scratch, results) = lay_out(&mut memory.arena());
        gpu.zero(scratch).unwrap();
        let operands = |push: usize| [Scalar::from(push as u64), Scalar::from(100)];
        for push in 0..PUSHES {
            let pair = feed.push(&mut uploader, size_of::<[Fr; 2]>(), &scalars(&[&operands(push)])).unwrap();
            let delay = RepeatProducts { values: scratch.ptr(), pairs: 2000 };
            gpu.launch(REPEAT_PRODUCTS_FR, 1, delay).unwrap();
            let add = ProbeField { operands: pair.ptr(), results: results.skip(push).ptr() };
            gpu.launch(PROBE_FR, 1, add).unwrap();
        }
        for (push, [sum, ..]) in gpu.download(results).unwrap().into_iter().enumerate() {
            assert_eq!(sum, fr(operands(push).iter().sum()), "push {push}, {ahead} ahead");
        }
    }
}

fn a_wide_witness_streams_several_chunks_ahead(platform: &Platform) {
    let (key, case) = subject(Family::Wide, 250, 1);
    let tuning = Tuning { chunk_points: 16, pass_points: 64, ..SMALL };
    let limit = least_memory(platform, &key);
    let gpu = platform.gpu(0);
    let mut backend = CudaBackend::on(gpu.clone(), Some(limit), tuning).unwrap();
    let id = backend.load(&key, KeyClass::Shared).unwrap();
    // Once the batch has its working memory, the rest is taken away.
    let batch = backend.start(id, case.assignments()).unwrap();
    backend.step(batch).unwrap();
    let _rest = Buffer::new(&gpu, (limit - gpu.used()) as usize).unwrap();
    backend.abort(batch);
    prove(&mut backend, id, &case);
    assert!(backend.residency.chunk(id, Chunk { query: Query::L, index: 0 }).is_none());
}
