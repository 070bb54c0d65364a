//! A dense MSM whose terms are sorted into rounds. `cuda/msm/rounds.cuh` explains them.

use std::sync::Arc;

use super::affine::AffineBuckets;
use super::reduce::Tree;
use super::sorter::{Rounds, Sorter};
use super::{DenseSum, Method, Plan, Points};
use crate::Result;
use crate::gpu::{Arena, Event, Gpu, Span, Stream};
use crate::kernels::{AddRoundsXyzz, Fr};
use crate::points::{Curve, Xyzz};

enum Buckets<C: Curve> {
    Affine(AffineBuckets<C>),
    Xyzz(Span<Xyzz<C>>, Tree<C>),
}

/// The blocks that add a pass do not end together. The next pass is sorted in the room that they leave.
pub(super) struct RoundsSum<C: Curve> {
    sorter: Sorter,
    /// Those that were sorted last, and those before them.
    rounds: [Rounds; 2],
    /// When the additions will have finished with `rounds[1]`.
    vacated: Option<Event>,
    buckets: Buckets<C>,
    /// Whether the digits were crowded, and whether a point was degenerate.
    faults: Span<u32>,
}

impl<C: Curve> RoundsSum<C> {
    pub(super) fn new(arena: &mut Arena, plan: Plan, gpu: &Gpu) -> Self {
        let buckets = match plan.method {
            Method::Affine => Buckets::Affine(AffineBuckets::new(arena, plan, gpu)),
            _ => Buckets::Xyzz(arena.take(plan.buckets()), Tree::over_digits(arena, plan, None)),
        };
        Self {
            sorter: Sorter::new(arena, plan),
            rounds: [(); 2].map(|()| Rounds::new(arena, plan)),
            vacated: None,
            buckets,
            faults: arena.take(2),
        }
    }
}

impl<C: Curve> DenseSum<C> for RoundsSum<C> {
    fn clear(&mut self, gpu: &Arc<Gpu>) -> Result<()> {
        self.await_scalars();
        gpu.zero(self.faults)?;
        match &self.buckets {
            Buckets::Affine(buckets) => buckets.clear(gpu),
            Buckets::Xyzz(buckets, _) => gpu.zero(*buckets),
        }
    }

    fn await_scalars(&mut self) {
        self.vacated = None;
    }

    fn sort(&mut self, gpu: &Arc<Gpu>, scalars: Span<Fr>) -> Result<()> {
        let now = gpu.record(Stream::Compute)?;
        gpu.stream_wait(Stream::Background, self.vacated.as_ref().unwrap_or(&now))?;
        self.vacated = Some(now);
        self.rounds.swap(0, 1);
        let sorted = self.sorter.run(gpu, Stream::Background, scalars, self.rounds[0], self.faults);
        // Even half a sort must end before later kernels take the memory for something else.
        gpu.stream_wait(Stream::Compute, &gpu.record(Stream::Background)?)?;
        sorted
    }

    fn accumulate(&self, gpu: &Gpu, points: Points) -> Result<()> {
        match &self.buckets {
            Buckets::Affine(buckets) => buckets.add(gpu, self.rounds[0], points, self.faults),
            Buckets::Xyzz(buckets, _) => {
                let arguments =
                    AddRoundsXyzz { sorted: self.rounds[0].of(points, self.faults), buckets: buckets.ptr() };
                gpu.launch(C::ADD_ROUNDS_XYZZ, buckets.len(), arguments)
            }
        }
    }

    /// Waits for the additions. The tree is queued afterwards, so the device has work while the host plans on.
    fn reduce(&self, gpu: &Gpu, out: Span<Xyzz<C>>) -> Result<bool> {
        if gpu.download(self.faults)? != [0, 0] {
            return Ok(false);
        }
        match &self.buckets {
            Buckets::Affine(buckets) => buckets.reduce(gpu, self.faults, out)?,
            Buckets::Xyzz(buckets, tree) => tree.run(gpu, C::REDUCE_BUCKETS, *buckets, out)?,
        }
        Ok(true)
    }
}
