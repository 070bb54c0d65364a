//! A sum in which every point has a scalar, taken a chunk at a time.

use std::sync::Arc;

use super::{DigitBuckets, Pass, Windows};
use crate::Result;
use crate::gpu::{Arena, Gpu, Span};
use crate::kernels::{self, DenseKeys, Fr};
use crate::points::{Affine, Curve, Xyzz};

/// One way to add the points to their buckets.
pub(crate) trait DenseSum<C: Curve>: Send {
    fn windows(&self) -> Windows;

    /// Starts a new sum.
    fn clear(&mut self, gpu: &Arc<Gpu>) -> Result<()>;

    /// Sorts a chunk's digits by bucket. The scalars must have been queued before [`clear`](Self::clear).
    fn sort(&mut self, gpu: &Arc<Gpu>, scalars: Span<Fr>) -> Result<()>;

    /// Adds the points of the chunk that was sorted last.
    fn accumulate(&self, gpu: &Gpu, points: Span<Affine<C>>) -> Result<()>;

    /// Writes what [`DigitBuckets::read`] needs to `out`, or returns `false` if this method cannot sum
    /// these terms.
    fn reduce(&self, gpu: &Gpu, out: Span<Xyzz<C>>) -> Result<bool>;

    fn add(&mut self, gpu: &Arc<Gpu>, points: Span<Affine<C>>, scalars: Span<Fr>) -> Result<()> {
        self.sort(gpu, scalars)?;
        self.accumulate(gpu, points)
    }
}

/// Additions in XYZZ coordinates, which take any terms.
pub(crate) struct XyzzSum<C: Curve> {
    digits: DigitBuckets<C>,
    pass: Pass<C>,
}

impl<C: Curve> XyzzSum<C> {
    /// Room for chunks of `chunk` points, added by at most `threads` threads.
    pub(crate) fn new(arena: &mut Arena, windows: Windows, chunk: usize, threads: usize) -> Self {
        Self {
            digits: DigitBuckets::new(arena, windows, 1),
            pass: Pass::new(arena, chunk * windows.count(), windows.buckets(), threads),
        }
    }
}

impl<C: Curve> DenseSum<C> for XyzzSum<C> {
    fn windows(&self) -> Windows {
        self.digits.windows
    }

    fn clear(&mut self, gpu: &Arc<Gpu>) -> Result<()> {
        gpu.zero(self.digits.buckets)
    }

    fn sort(&mut self, gpu: &Arc<Gpu>, scalars: Span<Fr>) -> Result<()> {
        let (windows, count) = (self.windows(), scalars.len());
        let keys = DenseKeys { digits: windows.digits(self.pass.keys, count, 0), scalars: scalars.ptr() };
        gpu.launch(kernels::DENSE_KEYS, count, keys)?;
        self.pass.sort(gpu, (windows.count(), count), None, windows.buckets())
    }

    fn accumulate(&self, gpu: &Gpu, points: Span<Affine<C>>) -> Result<()> {
        self.pass.accumulate(gpu, self.windows().count() * points.len(), points, self.digits.buckets)
    }

    fn reduce(&self, gpu: &Gpu, out: Span<Xyzz<C>>) -> Result<bool> {
        self.digits.reduce(gpu, out).map(|()| true)
    }
}
