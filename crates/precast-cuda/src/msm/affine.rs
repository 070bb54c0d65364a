//! Buckets in affine coordinates: adding rounds to them, and folding them. `cuda/msm/affine.cuh` and
//! `cuda/msm/fold.cuh` explain the two.

use super::reduce::Tree;
use super::sorter::Rounds;
use super::{Plan, Points};
use crate::Result;
use crate::gpu::{Arena, Gpu, Span};
use crate::kernels::{self, AffineRounds, FoldSquares, LOG_SIDE, PlanFold, SeedBuckets};
use crate::points::{Affine, Curve, Xyzz};

/// The fewest sums of rows and columns for each thread with which they repay their inversions.
const LEAST_SLOTS: usize = 6;

/// The widest single access of a kernel.
type Quad = [u32; 4];

/// The buckets, with what each slot keeps between the halves of an addition.
struct Slots<C: Curve> {
    buckets: Span<Affine<C>>,
    kept: Span<[u64; 6]>,
}

impl<C: Curve> Slots<C> {
    fn new(arena: &mut Arena, count: usize) -> Self {
        Self { buckets: arena.take(count), kept: arena.take(count.next_multiple_of(32) * C::KEPT) }
    }

    fn seed(&self, gpu: &Gpu, seed: C) -> Result<()> {
        let quads = size_of::<C::Limbs>() / size_of::<Quad>();
        let mut arguments =
            SeedBuckets { seed: [[0; 6]; 6], buckets: self.buckets.ptr(), quads: quads as u64 };
        let [x, y] = seed.to_device();
        let coordinates = [x, y, C::limbs(-C::base(y))];
        let limbs: &[[u64; 6]] = bytemuck::cast_slice(&coordinates);
        arguments.seed[..limbs.len()].copy_from_slice(limbs);
        gpu.launch(kernels::SEED_BUCKETS, self.buckets.cast::<Quad>().len(), arguments)
    }

    fn add(&self, gpu: &Gpu, rounds: Rounds, points: Points, faults: Span<u32>) -> Result<()> {
        let threads = gpu.resident_threads(C::ADD_ROUNDS_AFFINE);
        let arguments = AffineRounds {
            sorted: rounds.of(points, faults),
            buckets: self.buckets.ptr(),
            kept: self.kept.ptr(),
            degenerate: faults.skip(1).ptr(),
            threads: threads as u32,
            padding: 0,
        };
        gpu.launch(C::ADD_ROUNDS_AFFINE, threads, arguments)
    }
}

/// The sums of each square's rows and columns, and the rounds that make them.
struct Squares<C: Curve> {
    lines: Slots<C>,
    rounds: Rounds,
}

pub(super) struct AffineBuckets<C: Curve> {
    slots: Slots<C>,
    /// `None` if there are too few buckets, and the tree takes them as they are.
    squares: Option<Squares<C>>,
    tree: Tree<C>,
}

impl<C: Curve> AffineBuckets<C> {
    pub(super) fn new(arena: &mut Arena, plan: Plan, gpu: &Gpu) -> Self {
        let count = plan.buckets();
        let lines = (2 * plan.buckets()) >> LOG_SIDE;
        let slots = Slots::new(arena, count);
        if plan.windows.log_group() <= 2 * LOG_SIDE
            || lines < LEAST_SLOTS * gpu.resident_threads(C::ADD_ROUNDS_AFFINE)
        {
            return Self { slots, squares: None, tree: Tree::over_digits(arena, plan, None) };
        }
        // Nothing is kept once the last pass has ended, so folding takes about a third of that memory.
        let mut spare = Arena::within(slots.kept.bytes());
        let rounds = Rounds {
            plan: spare.take((1 << LOG_SIDE) + 1),
            owners: spare.take(lines),
            entries: spare.take(2 * count),
        };
        let squares = Squares { lines: Slots::new(&mut spare, lines), rounds };
        Self { slots, squares: Some(squares), tree: Tree::over_digits(arena, plan, Some(2 * LOG_SIDE)) }
    }

    pub(super) fn clear(&self, gpu: &Gpu) -> Result<()> {
        self.slots.seed(gpu, C::bucket_seed())
    }

    /// `faults` says whether the rounds are crowded, and is told whether a point is degenerate.
    pub(super) fn add(&self, gpu: &Gpu, rounds: Rounds, points: Points, faults: Span<u32>) -> Result<()> {
        self.slots.add(gpu, rounds, points, faults)
    }

    /// Writes the folded buckets to `out`. Neither of the `faults` may be set.
    pub(super) fn reduce(&self, gpu: &Gpu, faults: Span<u32>, out: Span<Xyzz<C>>) -> Result<()> {
        let Some(Squares { lines, rounds }) = &self.squares else {
            return self.tree.run(gpu, C::REDUCE_AFFINE_BUCKETS, self.slots.buckets, out);
        };
        let count = lines.buckets.len();
        let arguments = PlanFold {
            rounds: rounds.plan.ptr(),
            owners: rounds.owners.ptr(),
            entries: rounds.entries.ptr(),
            slots: count as u64,
        };
        gpu.launch(kernels::PLAN_FOLD, count, arguments)?;
        // Empty buckets are all the first seed, so these sums start from another. No bucket is at infinity, and none
        // can meet a sum that holds this seed, so no addition here is degenerate.
        lines.seed(gpu, C::fold_seed())?;
        lines.add(gpu, *rounds, Points::of::<C>(self.slots.buckets), faults)?;
        self.tree.run_after(gpu, out, |sums, moments| {
            let arguments = FoldSquares {
                row_sums: lines.buckets.ptr(),
                column_sums: lines.buckets.skip(count / 2).ptr(),
                sums: sums.ptr(),
                moments,
            };
            gpu.launch(C::FOLD_SQUARES, sums.len(), arguments)
        })
    }
}
