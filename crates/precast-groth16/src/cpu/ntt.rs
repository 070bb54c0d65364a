//! The number-theoretic transform, in place and in passes that can be run a piece at a time.
//!
//! Level `l` cuts the vector into blocks of `2^l` values and pairs each block's halves, with one twiddle
//! for the whole block. Going down the levels takes natural order to bit-reversed; going up takes it back.

use std::ops::Range;

use blstrs::Scalar;
use ff::{Field, PrimeField};
use rayon::prelude::*;

use super::field::{cooley_tukey, gentleman_sande};

/// The levels up to this one are run together, on a tile that stays in the second-level cache.
const TILE_LEVEL: u32 = 12;
/// The values in one task of a pass.
const CHUNK: usize = 1 << TILE_LEVEL;

/// The generator of the domain of `size` points, a power of two, that bellperson uses.
pub(crate) fn root_of_unity(size: usize) -> Scalar {
    Scalar::ROOT_OF_UNITY.pow_vartime([(1 << Scalar::S) / size as u64])
}

/// `index` with its low `bits` bits in reverse order.
#[inline]
pub(crate) fn bit_reverse(index: usize, bits: u32) -> usize {
    index.reverse_bits().checked_shr(usize::BITS - bits).unwrap_or(0)
}

/// `factor * base^bit_reverse(i)` for every `i`, from two tables of about the square root of their number.
pub(crate) struct ReversedPowers {
    low_bits: u32,
    low: Vec<Scalar>,
    high: Vec<Scalar>,
}

impl ReversedPowers {
    pub(crate) fn new(factor: Scalar, base: Scalar, bits: u32) -> Self {
        let products = |first: Scalar, range: Range<u32>| {
            range.fold(vec![first], |mut table, bit| {
                let power = base.pow_vartime([1 << (bits - 1 - bit)]);
                table.extend_from_within(..);
                let half = table.len() / 2;
                table[half..].iter_mut().for_each(|value| *value *= &power);
                table
            })
        };
        let low_bits = bits / 2;
        Self { low_bits, low: products(Scalar::ONE, 0..low_bits), high: products(factor, low_bits..bits) }
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Scalar {
        self.low[index & (self.low.len() - 1)] * self.high[index >> self.low_bits]
    }
}

/// Which way a transform goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    /// From values in natural order to `n` times the coefficients, in bit-reversed order.
    Interpolate,
    /// From coefficients in bit-reversed order to values in natural order.
    Evaluate,
}

/// A transform of one size and direction.
pub(crate) struct Ntt {
    direction: Direction,
    bits: u32,
    twiddles: ReversedPowers,
}

impl Ntt {
    pub(crate) fn new(size: usize, direction: Direction) -> Self {
        let root = match direction {
            Direction::Interpolate => root_of_unity(size).pow_vartime([size as u64 - 1]),
            Direction::Evaluate => root_of_unity(size),
        };
        let bits = size.ilog2();
        Self { direction, bits, twiddles: ReversedPowers::new(Scalar::ONE, root, bits.saturating_sub(1)) }
    }

    /// The levels to give to [`pass`](Self::pass), in order.
    pub(crate) fn levels(&self) -> Vec<u32> {
        let levels = TILE_LEVEL.min(self.bits)..=self.bits;
        match self.direction {
            Direction::Interpolate => levels.rev().collect(),
            Direction::Evaluate => levels.collect(),
        }
    }

    /// The butterflies that a pass spends on each pair of values.
    pub(crate) fn cost(level: u32) -> usize {
        if level > TILE_LEVEL { 1 } else { TILE_LEVEL as usize }
    }

    /// Runs the share `piece` of a pass, out of `0..values.len()`. Pieces are equal, and a power of two no
    /// smaller than a tile.
    pub(crate) fn pass(&self, values: &mut [Scalar], level: u32, piece: Range<usize>) {
        let size = 1 << level;
        let first_block = piece.start >> level;
        if level <= TILE_LEVEL {
            let tiles = values[piece].par_chunks_mut(size).enumerate();
            return tiles.for_each(|(i, tile)| self.tile(tile, first_block + i));
        }
        // The piece is some whole blocks, or some of the pairs of one block.
        let start = piece.start % size / 2;
        let pairs = start..start + piece.len().min(size) / 2;
        let blocks = values[first_block << level..][..piece.len().max(size)].par_chunks_mut(size);
        blocks.enumerate().for_each(|(i, block)| {
            let twiddle = self.twiddles.get(first_block + i);
            let (low, high) = block.split_at_mut(size / 2);
            let [low, high] = [low, high].map(|half| half[pairs.clone()].par_chunks_mut(CHUNK));
            low.zip(high).for_each(|(low, high)| self.butterflies(low, high, &twiddle));
        });
    }

    /// All the levels inside the block that is number `block` of its size.
    fn tile(&self, values: &mut [Scalar], block: usize) {
        let top = values.len().ilog2();
        for step in 0..top {
            let level = if self.direction == Direction::Interpolate { top - step } else { step + 1 };
            for (i, values) in values.chunks_exact_mut(1 << level).enumerate() {
                let (low, high) = values.split_at_mut(1 << (level - 1));
                self.butterflies(low, high, &self.twiddles.get((block << (top - level)) + i));
            }
        }
    }

    #[inline]
    fn butterflies(&self, low: &mut [Scalar], high: &mut [Scalar], twiddle: &Scalar) {
        let pairs = low.iter_mut().zip(high);
        match self.direction {
            Direction::Interpolate => pairs.for_each(|(a, b)| cooley_tukey(a, b, twiddle)),
            Direction::Evaluate => pairs.for_each(|(a, b)| gentleman_sande(a, b, twiddle)),
        }
    }
}

/// Applies `x d/dx` to the polynomial with these values over a whole domain.
pub(crate) fn differentiate(values: &mut [Scalar]) {
    let n = values.len();
    let over_n = Scalar::from(n as u64).invert().expect("n is not zero");
    let transform = |values: &mut [Scalar], direction| {
        let ntt = Ntt::new(n, direction);
        ntt.levels().into_iter().for_each(|level| ntt.pass(values, level, 0..n));
    };
    transform(values, Direction::Interpolate);
    let factor = |i| Scalar::from(bit_reverse(i, n.ilog2()) as u64) * over_n;
    values.par_iter_mut().enumerate().for_each(|(i, value)| *value *= factor(i));
    transform(values, Direction::Evaluate);
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    fn transform(values: &mut [Scalar], direction: Direction, piece: usize) {
        let size = values.len();
        let ntt = Ntt::new(values.len(), direction);
        for level in ntt.levels() {
            (0..size)
                .step_by(piece)
                .for_each(|start| ntt.pass(values, level, start..size.min(start + piece)));
        }
    }

    #[test]
    fn agrees_with_horners_rule_in_pieces_of_any_size() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for (bits, piece) in [(0, 12), (1, 12), (2, 12), (5, 12), (12, 12), (15, 12), (15, 14), (15, 20)] {
            let size = 1 << bits;
            let coefficients: Vec<_> = (0..size).map(|_| Scalar::random(&mut rng)).collect();
            let reversed: Vec<_> = (0..size).map(|i| coefficients[bit_reverse(i, bits)]).collect();
            let mut values = reversed.clone();
            transform(&mut values, Direction::Evaluate, 1 << piece);
            for i in (0..16).map(|_| rng.gen_range(0..size)) {
                let x = root_of_unity(size).pow_vartime([i as u64]);
                assert_eq!(values[i], coefficients.iter().rev().fold(Scalar::ZERO, |sum, c| sum * x + c));
            }
            transform(&mut values, Direction::Interpolate, 1 << piece);
            let n = Scalar::from(size as u64);
            assert!(values.iter().zip(&reversed).all(|(value, c)| *value == c * n), "2^{bits}");
        }
    }
}
