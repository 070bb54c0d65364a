//! How scalars are cut into signed digits, and how the digits' sums are put together again.

use std::ops::RangeInclusive;

use crate::gpu::Span;
use crate::kernels::Digits;
use crate::points::Curve;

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

    /// The cheapest cut for `scalars` scalars among those that `fit`. One of them must.
    pub(crate) fn choose(scalars: usize, fit: impl Fn(Self) -> bool) -> Self {
        // A digit costs a mixed addition of 10 products; a bucket two full ones of 14, and its upkeep.
        let cost = |windows: &Self| 10 * windows.0 * scalars + 40 * windows.buckets();
        Self::all()
            .filter(|&windows| fit(windows))
            .min_by_key(cost)
            .expect("working memory holds the smallest cut")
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

    /// The kernel's view, for the buckets of sum `index` and keys that are `stride` to a window.
    pub(crate) fn digits(self, keys: Span<u32>, stride: usize, index: usize) -> Digits {
        Digits {
            keys: keys.ptr(),
            stride: stride as u32,
            first_bucket: (index * self.buckets()) as u32,
            windows: self.0 as u32,
            width: self.width() as u32,
            wider: self.wider() as u32,
            padding: 0,
        }
    }

    /// The whole sum, from each group's sum and moment. Bucket `j` of a window holds the digit `j + 1`.
    pub(crate) fn combine<C: Curve>(self, sums: &[C], moments: &[C]) -> C {
        let shift = |point: C, bits: usize| (0..bits).fold(point, |point, _| point.double());
        (0..self.0).rev().fold(C::identity(), |above, window| {
            let first = window + window.min(self.wider());
            let mut sum = sums[first] + moments[first];
            if window < self.wider() {
                sum += sums[first + 1] + moments[first + 1] + shift(sums[first + 1], self.width() - 1);
            }
            shift(above, self.width() + usize::from(window < self.wider())) + sum
        })
    }
}
