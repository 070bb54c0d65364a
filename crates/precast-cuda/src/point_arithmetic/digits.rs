//! Writes a scalar in the digits that `cuda/curve/digits.cuh` reads.
//!
//! A pair `[a, b]` stands for `a + b w`, where `w = u^2` and `w^2 = w - 1`.

use std::sync::LazyLock;

use blstrs::Scalar;

use crate::kernels::{SKIP_SHIFT, SplitScalar, Walk};

/// The size of the curve's parameter `u`. The group's order is `u^4 - u^2 + 1`.
pub(super) const U: u64 = 0xd201_0000_0001_0000;

/// A digit at every third bit, which keeps threads with different scalars in step. Any residue has a digit.
pub(super) static ALIGNED: LazyLock<Digits> =
    LazyLock::new(|| Digits::new(Walk { steps: 0o0_534_051_120, stops: 11 }));

/// Digits that start only where the rest is odd, for threads that share a scalar. They take 39 additions for 42, and
/// 8 multiples for 11.
pub(super) static SLIDING: LazyLock<Digits> =
    LazyLock::new(|| Digits::new(Walk { steps: 0o5_115_511, stops: 8 }));

/// A way to write scalars.
pub(super) struct Digits {
    pub(super) walk: Walk,
    /// For each [residue] that has a digit: its stored form, and its value.
    of_residue: [Option<(u8, [i8; 2])>; 64],
}

impl Digits {
    fn new(walk: Walk) -> Self {
        let times_powers =
            |value: [i8; 2]| std::iter::successors(Some(value), |&[a, b]| Some([-b, a + b])).take(6);
        let units = Vec::from_iter(times_powers([1, 0]));
        let mut stops = vec![[1, 0]];
        for step in 0..walk.stops as usize - 1 {
            let ([a, b], unit) = (stops[step], units[(walk.steps >> (3 * step) & 7) as usize]);
            stops.push([a + unit[0], b + unit[1]]);
        }
        let mut of_residue = [None; 64];
        of_residue[0] = Some((0, [0, 0]));
        for (stored, value) in (1..).zip(stops.into_iter().flat_map(times_powers)) {
            of_residue[residue(value.map(i128::from))].get_or_insert((stored, value));
        }
        Self { walk, of_residue }
    }

    /// Taking off the digit of its residue makes the rest divisible by 8. No digit exceeds 5 in absolute value, so the
    /// rest is zero after at most 44.
    pub(super) fn split(&self, scalar: &Scalar) -> SplitScalar {
        let mut rest = halves(scalar);
        let mut split = SplitScalar { digits: [0; _], length: 0 };
        while rest != [0, 0] {
            // A residue without a digit is even but not zero, so two bits at most are skipped.
            let mut skipped = 0;
            let (stored, value) = loop {
                match self.of_residue[residue(rest)] {
                    Some(digit) => break digit,
                    None => (rest, skipped) = (rest.map(|half| half >> 1), skipped + 1),
                }
            };
            split.digits[split.length as usize] = skipped << SKIP_SHIFT | stored;
            split.length += 1;
            rest = [0, 1].map(|i| (rest[i] - i128::from(value[i])) >> 3);
        }
        split
    }
}

/// Both coordinates modulo 8, as one number.
fn residue([a, b]: [i128; 2]) -> usize {
    ((a & 7) * 8 + (b & 7)) as usize
}

/// The scalar as a pair, with each coordinate at most about `u^2 / 2` in size.
fn halves(scalar: &Scalar) -> [i128; 2] {
    let (u, mut limbs) = (u128::from(U), bytemuck::cast::<_, [u64; 4]>(scalar.to_bytes_le()));
    let mut divide = || {
        limbs.iter_mut().rev().fold(0, |rest, limb| {
            let value = rest << 64 | u128::from(*limb);
            *limb = (value / u) as u64;
            value % u
        })
    };
    let mut low = divide() + divide() * u;
    let mut high = u128::from(limbs[1]) << 64 | u128::from(limbs[0]);
    if low > u * u / 2 {
        (low, high) = (low.wrapping_sub(u * u), high + 1);
    }
    if high > u * u / 2 {
        // Subtract the group's order, which leaves the multiple of any point the same.
        (low, high) = (low.wrapping_sub(1), high.wrapping_sub(u * u - 1));
    }
    [low, high].map(u128::cast_signed)
}
