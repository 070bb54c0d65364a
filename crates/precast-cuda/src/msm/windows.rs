//! How scalars are cut into signed digits, and how the digits' sums are put together again.

use std::ops::RangeInclusive;

use crate::gpu::Span;
use crate::kernels::{DenseKeys, Fr};
use crate::points::{Curve, scalar};

/// A scalar or its opposite has 254 bits, and its top digit needs one more for the sign.
const BITS: usize = 255;

/// A cut of a scalar into digits whose widths differ by at most one, so that no window is crowded.
///
/// Buckets lie in equal groups: one for a narrow window, two for a wide one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Windows(usize);

impl Windows {
    /// From digits of 23 and 24 bits down to digits of five.
    const COUNTS: RangeInclusive<usize> = 11..=51;
    /// The most groups of any cut.
    pub(crate) const MOST_GROUPS: usize = 2 * *Self::COUNTS.end();

    /// Every cut.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Self::COUNTS.map(Self)
    }

    /// The cut into `count` digits.
    pub(crate) const fn of(count: usize) -> Self {
        assert!(*Self::COUNTS.start() <= count && count <= *Self::COUNTS.end());
        Self(count)
    }

    pub(crate) fn count(self) -> usize {
        self.0
    }

    fn width(self) -> usize {
        BITS / self.0
    }

    pub(super) fn wider(self) -> usize {
        BITS % self.0
    }

    pub(crate) fn groups(self) -> usize {
        self.0 + self.wider()
    }

    /// The logarithm of the buckets in a group.
    pub(crate) fn log_group(self) -> u32 {
        self.width() as u32 - 1
    }

    pub(crate) fn buckets(self) -> usize {
        self.groups() << self.log_group()
    }

    /// Cuts the interleaved `scalars` of `sums` sums into `keys`, which are `stride` to a window.
    pub(super) fn keys(self, scalars: Span<Fr>, sums: usize, keys: Span<u32>, stride: usize) -> DenseKeys {
        DenseKeys {
            scalars: scalars.ptr(),
            keys: keys.ptr(),
            stride: stride as u32,
            sums: sums as u32,
            windows: self.0 as u32,
            width: self.width() as u32,
            wider: self.wider() as u32,
            padding: 0,
        }
    }

    /// Sum `index` of `count`, from every group's sum and moment. Groups lie by window, and within a window by
    /// sum. Bucket `j` of a window holds the digit `j + 1`.
    pub(super) fn combine<C: Curve>(self, index: usize, count: usize, sums: &[C], moments: &[C]) -> C {
        let shift = |point: C, bits: usize| (0..bits).fold(point, |point, _| point.double());
        let total = (0..self.0).rev().fold(C::identity(), |above, window| {
            let is_wide = window < self.wider();
            let first = (window + window.min(self.wider())) * count + (index << usize::from(is_wide));
            let mut sum = sums[first] + moments[first];
            if is_wide {
                sum += sums[first + 1] + moments[first + 1] + shift(sums[first + 1], self.width() - 1);
            }
            shift(above, self.width() + usize::from(is_wide)) + sum
        });
        // The digits came from the scalars' Montgomery forms, so the total is too large by the radix R. The scalar
        // whose Montgomery form is 1 is 1/R.
        total * scalar([1, 0, 0, 0])
    }
}
