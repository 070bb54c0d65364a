//! A dense sum by affine additions. `cuda/msm/affine.cuh` explains them.

use std::sync::Arc;

use blstrs::G1Projective as G1;

use super::reduce::Tree;
use super::rounds::{Rounds, Sorter};
use super::{DenseSum, Windows};
use crate::Result;
use crate::gpu::{Arena, Gpu, Lane, Mark, Span};
use crate::kernels::{self, AddRounds, Fr, SeedBuckets};
use crate::points::{Affine, Curve, Xyzz};
use crate::tuning::Tuning;

/// The additions of a chunk fill the device once, and its blocks do not end together. The next chunk is
/// sorted in the room that they leave.
pub(crate) struct AffineSum {
    windows: Windows,
    threads: usize,
    sorter: Sorter,
    /// Those that were sorted last, and those before them.
    rounds: [Rounds; 2],
    /// When the additions will have finished with `rounds[1]`.
    vacated: Option<Mark>,
    buckets: Span<Affine<G1>>,
    kept: Span<Affine<G1>>,
    /// Whether the digits were crowded, and whether a point was degenerate.
    faults: Span<u32>,
    tree: Tree<G1>,
}

impl AffineSum {
    /// Whether it takes chunks of `chunk` random scalars, and is faster than XYZZ.
    pub(crate) fn pays(gpu: &Gpu, tuning: &Tuning, windows: Windows, chunk: usize) -> bool {
        let slots = windows.buckets() / gpu.resident_threads(kernels::ADD_ROUNDS);
        tuning.affine_slots.is_some_and(|least| slots >= least) && Sorter::takes(windows, chunk)
    }

    /// Room for chunks of `chunk` points.
    pub(crate) fn new(arena: &mut Arena, gpu: &Gpu, windows: Windows, chunk: usize) -> Self {
        Self {
            windows,
            threads: gpu.resident_threads(kernels::ADD_ROUNDS),
            sorter: Sorter::new(arena, windows, chunk),
            rounds: [(); 2].map(|()| Rounds::new(arena, windows, chunk)),
            vacated: None,
            buckets: arena.take(windows.buckets()),
            kept: arena.take(windows.buckets().next_multiple_of(32)),
            faults: arena.take(2),
            tree: Tree::over_digits(arena, windows, 1),
        }
    }
}

impl DenseSum<G1> for AffineSum {
    fn windows(&self) -> Windows {
        self.windows
    }

    fn clear(&mut self, gpu: &Arc<Gpu>) -> Result<()> {
        self.vacated = None;
        gpu.zero(self.faults)?;
        let seed = G1::hash_to_curve(b"an empty bucket", b"precast", &[]).to_device();
        let arguments = SeedBuckets { seed, buckets: self.buckets.ptr(), padding: 0 };
        gpu.launch(kernels::SEED_BUCKETS, self.buckets.len(), arguments)
    }

    fn sort(&mut self, gpu: &Arc<Gpu>, scalars: Span<Fr>) -> Result<()> {
        let now = gpu.mark(Lane::Compute)?;
        gpu.follow(Lane::Spare, self.vacated.as_ref().unwrap_or(&now))?;
        self.vacated = Some(now);
        self.rounds.swap(0, 1);
        let sorted = self.sorter.run(gpu, Lane::Spare, scalars, self.rounds[0], self.faults);
        // Even half a sort must end before later kernels take the memory for something else.
        gpu.follow(Lane::Compute, &gpu.mark(Lane::Spare)?)?;
        sorted
    }

    fn accumulate(&self, gpu: &Gpu, points: Span<Affine<G1>>) -> Result<()> {
        let Rounds { plan, owners, entries } = self.rounds[0];
        let arguments = AddRounds {
            points: points.ptr(),
            entries: entries.ptr(),
            owners: owners.ptr(),
            rounds: plan.ptr(),
            buckets: self.buckets.ptr(),
            kept: self.kept.ptr(),
            crowded: self.faults.ptr(),
            degenerate: self.faults.skip(1).ptr(),
            threads: self.threads as u32,
            padding: 0,
        };
        gpu.launch(kernels::ADD_ROUNDS, self.threads, arguments)
    }

    /// Waits for the additions. The tree is queued afterwards, so the device has work while the host plans on.
    fn reduce(&self, gpu: &Gpu, out: Span<Xyzz<G1>>) -> Result<bool> {
        if gpu.download(self.faults)? != [0, 0] {
            return Ok(false);
        }
        self.tree.run(gpu, kernels::REDUCE_AFFINE_BUCKETS, self.buckets, out).map(|()| true)
    }
}
