//! A dense MSM whose terms are sorted into rounds. `cuda/msm/rounds.cuh` explains them.

use std::sync::Arc;

use super::reduce::Tree;
use super::sorter::{Rounds, Sorter};
use super::{DenseSum, Method, Plan, Points};
use crate::Result;
use crate::gpu::{Arena, Gpu, Lane, Mark, Span};
use crate::kernels::{AddRoundsXyzz, AffineRounds, Fr, SeedBuckets, SortedPoints};
use crate::points::{Affine, Curve, Xyzz};

enum Buckets<C: Curve> {
    /// With what each slot keeps between the halves of an addition.
    Affine {
        buckets: Span<Affine<C>>,
        kept: Span<[u64; 6]>,
    },
    Xyzz(Span<Xyzz<C>>),
}

/// The blocks that add a pass do not end together. The next pass is sorted in the room that they leave.
pub(super) struct RoundsSum<C: Curve> {
    sorter: Sorter,
    /// Those that were sorted last, and those before them.
    rounds: [Rounds; 2],
    /// When the additions will have finished with `rounds[1]`.
    vacated: Option<Mark>,
    buckets: Buckets<C>,
    /// Whether the digits were crowded, and whether a point was degenerate.
    faults: Span<u32>,
    tree: Tree<C>,
}

impl<C: Curve> RoundsSum<C> {
    pub(super) fn new(arena: &mut Arena, plan: Plan) -> Self {
        let count = plan.buckets();
        let buckets = if plan.method == Method::Affine {
            Buckets::Affine {
                buckets: arena.take(count),
                kept: arena.take(count.next_multiple_of(32) * C::KEPT),
            }
        } else {
            Buckets::Xyzz(arena.take(count))
        };
        Self {
            sorter: Sorter::new(arena, plan),
            rounds: [(); 2].map(|()| Rounds::new(arena, plan)),
            vacated: None,
            buckets,
            faults: arena.take(2),
            tree: Tree::over_digits(arena, plan),
        }
    }
}

impl<C: Curve> DenseSum<C> for RoundsSum<C> {
    fn clear(&mut self, gpu: &Arc<Gpu>) -> Result<()> {
        self.await_scalars();
        gpu.zero(self.faults)?;
        match self.buckets {
            Buckets::Affine { buckets, .. } => {
                let mut arguments = SeedBuckets { seed: [[0; 6]; 4], buckets: buckets.ptr(), padding: 0 };
                let seed = C::bucket_seed().to_device();
                arguments.seed[..size_of_val(&seed) / size_of::<[u64; 6]>()]
                    .copy_from_slice(bytemuck::cast_slice(&seed));
                gpu.launch(C::SEED_BUCKETS, buckets.len(), arguments)
            }
            Buckets::Xyzz(buckets) => gpu.zero(buckets),
        }
    }

    fn await_scalars(&mut self) {
        self.vacated = None;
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

    fn accumulate(&self, gpu: &Gpu, points: Points) -> Result<()> {
        let Rounds { plan, owners, entries } = self.rounds[0];
        let sorted = SortedPoints {
            points: points.table,
            entries: entries.ptr(),
            owners: owners.ptr(),
            rounds: plan.ptr(),
            crowded: self.faults.ptr(),
        };
        match self.buckets {
            Buckets::Affine { buckets, kept } => {
                let threads = gpu.resident_threads(C::ADD_ROUNDS_AFFINE);
                let arguments = AffineRounds {
                    sorted,
                    buckets: buckets.ptr(),
                    kept: kept.ptr(),
                    degenerate: self.faults.skip(1).ptr(),
                    threads: threads as u32,
                    padding: 0,
                };
                gpu.launch(C::ADD_ROUNDS_AFFINE, threads, arguments)
            }
            Buckets::Xyzz(buckets) => gpu.launch(
                C::ADD_ROUNDS_XYZZ,
                buckets.len(),
                AddRoundsXyzz { sorted, buckets: buckets.ptr() },
            ),
        }
    }

    /// Waits for the additions. The tree is queued afterwards, so the device has work while the host plans on.
    fn reduce(&self, gpu: &Gpu, out: Span<Xyzz<C>>) -> Result<bool> {
        if gpu.download(self.faults)? != [0, 0] {
            return Ok(false);
        }
        match self.buckets {
            Buckets::Affine { buckets, .. } => self.tree.run(gpu, C::REDUCE_AFFINE_BUCKETS, buckets, out)?,
            Buckets::Xyzz(buckets) => self.tree.run(gpu, C::REDUCE_BUCKETS, buckets, out)?,
        }
        Ok(true)
    }
}
