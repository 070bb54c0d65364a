//! Pippenger's multi-scalar multiplication, fed a piece at a time.

use blstrs::Scalar;
use group::Group;
use rayon::prelude::*;

use super::buckets::{Buckets, LOOKAHEAD};
use super::field::{Affine, Coordinate};

/// Wider windows would save a few additions, but their buckets would outgrow the caches.
const MAX_WIDTH: usize = 16;
/// What summing up a bucket costs, in additions to one.
const BUCKET_COST: usize = 4;

/// A scalar's canonical bytes, little-endian, with zeros around them for the outermost windows to read.
#[derive(Clone, Copy)]
pub(crate) struct Digits([u8; 40]);

impl Digits {
    pub(crate) fn new(scalar: &Scalar) -> Self {
        let mut bytes = [0; 40];
        bytes[1..33].copy_from_slice(&scalar.to_bytes_le());
        Self(bytes)
    }

    /// The number of windows. The top bit of the last is clear, so nothing carries out of it.
    pub(crate) fn windows(width: usize) -> usize {
        256_usize.div_ceil(width)
    }

    /// Booth's signed digit, at most `2^(width - 1)` in size. It depends on no other digit.
    #[inline]
    pub(crate) fn get(&self, window: usize, width: usize) -> i32 {
        let below = 8 + window * width - 1;
        let word = u32::from_le_bytes(*self.0[below / 8..].first_chunk().expect("the padding covers it"));
        let bits = (word >> (below % 8) & ((2 << width) - 1)) as i32;
        ((bits + 1) >> 1) - (bits >> width << width)
    }
}

/// A sum of multiples of points, under way.
pub(crate) struct Msm<P: Affine> {
    width: usize,
    /// Ordered by window. Those at the end are summed up first.
    ranges: Vec<BucketRange<P>>,
    /// Horner's sum of the ranges that are gone.
    sum: P::Curve,
}

/// One thread's share: some of the buckets of one window.
struct BucketRange<P: Affine> {
    window: usize,
    /// The size of the digit that the first bucket is for.
    least: usize,
    buckets: Buckets<P>,
}

impl<P: Affine> Msm<P> {
    /// An empty sum, tuned for about `points` points.
    pub(crate) fn new(points: usize) -> Self {
        let cost = |&width: &usize| Digits::windows(width) * (points + (BUCKET_COST << (width - 1)));
        let width = (2..=MAX_WIDTH).min_by_key(cost).unwrap_or(MAX_WIDTH);
        let splits = (2 * rayon::current_num_threads()).div_ceil(Digits::windows(width));
        Self::with_layout(width, splits.next_power_of_two().min(1 << (width - 1)))
    }

    fn with_layout(width: usize, splits: usize) -> Self {
        let len = (1 << (width - 1)) / splits;
        let range =
            |i| BucketRange { window: i / splits, least: 1 + i % splits * len, buckets: Buckets::new(len) };
        let ranges = (0..Digits::windows(width) * splits).into_par_iter().map(range).collect();
        Self { width, ranges, sum: P::Curve::identity() }
    }

    /// Adds `scalars[i] * points[i]` for every `i`. The points are finite.
    pub(crate) fn add(&mut self, points: &[P], scalars: &[Digits]) {
        self.ranges.par_iter_mut().with_max_len(1).for_each(|range| range.add(points, scalars, self.width));
    }

    /// Sums up a range for each thread, and gives the result once none is left. Nothing may be added after.
    pub(crate) fn reduce(&mut self) -> Option<P::Curve> {
        let ranges = self.ranges.split_off(self.ranges.len().saturating_sub(rayon::current_num_threads()));
        let sums: Vec<_> =
            ranges.into_par_iter().map(|range| (range.window > 0 && range.least == 1, range.sum())).collect();
        for (ends_window, sum) in sums.into_iter().rev() {
            self.sum += sum;
            if ends_window {
                self.sum = (0..self.width).fold(self.sum, |sum, _| sum.double());
            }
        }
        self.ranges.is_empty().then_some(self.sum)
    }
}

impl<P: Affine> BucketRange<P> {
    fn add(&mut self, points: &[P], scalars: &[Digits], width: usize) {
        let len = self.buckets.len();
        let place = |scalar: &Digits| {
            let digit = scalar.get(self.window, width);
            let bucket = (digit.unsigned_abs() as usize).wrapping_sub(self.least);
            (bucket < len).then_some((bucket, digit < 0))
        };
        for (i, (point, scalar)) in points.iter().zip(scalars).enumerate() {
            if let Some((bucket, _)) = scalars.get(i + LOOKAHEAD).and_then(place) {
                self.buckets.prefetch(bucket);
            }
            if let Some((bucket, negative)) = place(scalar) {
                self.buckets.add(bucket, point, negative);
            }
        }
    }

    /// The sum of each bucket times its digit, by running sums.
    fn sum(self) -> P::Curve {
        let mut running = P::Curve::identity();
        let mut sum = P::Curve::identity();
        for bucket in self.buckets.finish().iter().rev().skip_while(|bucket| bucket.xy().1.is_zero()) {
            running += bucket;
            sum += &running;
        }
        if self.least > 1 { sum + running * Scalar::from(self.least as u64 - 1) } else { sum }
    }
}

/// The plain sum of finite points.
pub(crate) fn sum<P: Affine>(points: &[P]) -> P::Curve {
    let chunk_sum = |points: &[P]| {
        let mut buckets = Buckets::new(1);
        points.iter().for_each(|point| buckets.add(0, point, false));
        buckets.finish()[0].to_curve()
    };
    points.par_chunks(1 << 12).map(chunk_sum).sum()
}

#[cfg(test)]
mod tests {
    use blstrs::{G1Affine, G2Affine};
    use ff::Field;
    use group::Curve;
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    use super::*;

    fn scalars() -> Vec<Scalar> {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let powers = [1, 7, 8, 15, 16, 64, 254].map(|shift| Scalar::ONE.shl(shift));
        let edges =
            powers.into_iter().chain([Scalar::ZERO, Scalar::ONE]).flat_map(|s| [s, -s, s - Scalar::ONE]);
        edges.chain((0..20).map(|_| Scalar::random(&mut rng))).collect()
    }

    #[test]
    fn digits_add_up_to_their_scalar() {
        for (scalar, width) in scalars().into_iter().flat_map(|s| (2..=MAX_WIDTH).map(move |w| (s, w))) {
            let digits =
                (0..Digits::windows(width)).rev().map(|window| Digits::new(&scalar).get(window, width));
            let sum = digits.fold(Scalar::ZERO, |sum, digit| {
                assert!(digit.abs() <= 1 << (width - 1));
                let size = Scalar::from(u64::from(digit.unsigned_abs()));
                sum.shl(width) + if digit < 0 { -size } else { size }
            });
            assert_eq!(sum, scalar, "width {width}");
        }
    }

    fn agrees_with_one_product_at_a_time<P: Affine>() {
        let few = [3, 5].map(|k| (P::generator() * Scalar::from(k)).to_affine());
        let scalars = scalars();
        let points: Vec<_> =
            [few[0], few[0], -few[0], few[1]].into_iter().cycle().take(scalars.len()).collect();
        let expected: P::Curve = points.iter().zip(&scalars).map(|(&point, scalar)| point * scalar).sum();
        let digits: Vec<_> = scalars.iter().map(Digits::new).collect();
        for (width, splits) in [(2, 1), (2, 2), (5, 4), (8, 1), (11, 2)] {
            let mut msm = Msm::with_layout(width, splits);
            points.chunks(10).zip(digits.chunks(10)).for_each(|(points, digits)| msm.add(points, digits));
            assert_eq!(std::iter::repeat_with(|| msm.reduce()).flatten().next(), Some(expected));
        }

        assert_eq!(sum::<P>(&[]), P::Curve::identity());
        assert_eq!(sum(&[few[0], -few[0]]), P::Curve::identity());
        assert_eq!(sum(&[few[1]].repeat(5000)), few[1] * Scalar::from(5000));
        let many = points.repeat(40);
        assert_eq!(sum(&many), many.iter().map(P::to_curve).sum());
    }

    #[test]
    fn sums_of_equal_and_opposite_points_agree_with_blst() {
        agrees_with_one_product_at_a_time::<G1Affine>();
        agrees_with_one_product_at_a_time::<G2Affine>();
    }
}
