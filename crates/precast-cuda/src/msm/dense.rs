//! An MSM in which every point has a scalar, taken a pass at a time.

use std::sync::Arc;

use super::reduce::Tree;
use super::{Pass, Plan, Points};
use crate::Result;
use crate::gpu::{Arena, Gpu, Span};
use crate::kernels::{self, Fr};
use crate::points::{Affine, Curve, Xyzz};
use crate::range::pieces;

/// One way to add the points to their buckets.
pub(crate) trait DenseSum<C: Curve>: Send {
    /// Starts a new MSM.
    fn clear(&mut self, gpu: &Arc<Gpu>) -> Result<()>;

    /// Says that the scalars of the next sort were queued after the last one. A sort may otherwise run beside
    /// the additions before it.
    fn await_scalars(&mut self) {}

    /// Sorts a pass's digits by bucket.
    fn sort(&mut self, gpu: &Arc<Gpu>, scalars: Span<Fr>) -> Result<()>;

    /// Adds the points of the pass that was sorted last.
    fn accumulate(&self, gpu: &Gpu, points: Points) -> Result<()>;

    /// Writes the folded buckets to `out`, or returns `false` if this method cannot sum these terms.
    fn reduce(&self, gpu: &Gpu, out: Span<Xyzz<C>>) -> Result<bool>;

    fn add(&mut self, gpu: &Arc<Gpu>, points: Points, scalars: Span<Fr>) -> Result<()> {
        self.sort(gpu, scalars)?;
        self.accumulate(gpu, points)
    }

    /// Starts a new MSM, and adds all its terms in passes of `pass`.
    fn fill(
        &mut self,
        gpu: &Arc<Gpu>,
        points: Span<Affine<C>>,
        scalars: Span<Fr>,
        pass: usize,
    ) -> Result<()> {
        self.clear(gpu)?;
        pieces(0..scalars.len(), pass).try_for_each(|pass| {
            self.add(gpu, Points::of::<C>(points.slice(pass.clone())), scalars.slice(pass))
        })
    }
}

/// A counting sort and additions in XYZZ coordinates, which take any terms.
pub(super) struct GeneralSum<C: Curve> {
    plan: Plan,
    buckets: Span<Xyzz<C>>,
    tree: Tree<C>,
    pass: Pass<C>,
    sorted_keys: usize,
}

impl<C: Curve> GeneralSum<C> {
    /// At most `threads` threads add.
    pub(super) fn new(arena: &mut Arena, plan: Plan, threads: usize) -> Self {
        Self {
            plan,
            buckets: arena.take(plan.buckets()),
            tree: Tree::over_digits(arena, plan, None),
            pass: Pass::new(arena, plan.pass * plan.windows.count(), plan.buckets(), threads),
            sorted_keys: 0,
        }
    }
}

impl<C: Curve> DenseSum<C> for GeneralSum<C> {
    fn clear(&mut self, gpu: &Arc<Gpu>) -> Result<()> {
        gpu.zero(self.buckets)
    }

    fn sort(&mut self, gpu: &Arc<Gpu>, scalars: Span<Fr>) -> Result<()> {
        let (Plan { windows, sums, .. }, count) = (self.plan, scalars.len());
        gpu.launch(kernels::DENSE_KEYS, count, windows.keys(scalars, sums, self.pass.keys, count))?;
        self.sorted_keys = windows.count() * count;
        self.pass.sort(gpu, self.sorted_keys, count, self.buckets.len())
    }

    fn accumulate(&self, gpu: &Gpu, points: Points) -> Result<()> {
        self.pass.accumulate(gpu, self.sorted_keys, points, self.buckets)
    }

    fn reduce(&self, gpu: &Gpu, out: Span<Xyzz<C>>) -> Result<bool> {
        self.tree.run(gpu, C::REDUCE_BUCKETS, self.buckets, out).map(|()| true)
    }
}
