//! How a transform of a vector on the disk falls into pieces that fit in memory.
//!
//! Level `s` has `2^s` blocks, as in the CPU backend's transform. The first levels pair points that are far
//! apart, and run on columns: short runs at a regular distance. The others run on consecutive tiles.

use blstrs::Scalar;
use rayon::prelude::*;

use crate::cpu::{ReversedPowers, bit_reverse};

/// A piece has at most 2^20 points: 96 MiB.
const MOST_BITS: u32 = 20;

/// The two ways to cut a vector.
#[derive(Clone, Copy)]
pub(super) enum Cut {
    Columns,
    Tiles,
}

/// The pieces of a domain. Every size is a power of two, given by its logarithm.
#[derive(Clone, Copy)]
pub(super) struct Pieces {
    bits: u32,
    piece_bits: u32,
    /// The levels that run on columns.
    column_levels: u32,
}

impl Pieces {
    pub(super) fn new(domain: usize) -> Self {
        let bits = domain.ilog2();
        let piece_bits = bits.saturating_sub(3).min(MOST_BITS).max(bits.div_ceil(2));
        // With half a piece's levels, columns have long runs in bit-reversed order too.
        Self { bits, piece_bits, column_levels: (bits - piece_bits).max(piece_bits / 2) }
    }

    pub(super) fn count(self) -> usize {
        1 << (self.bits - self.piece_bits)
    }

    /// The points in a piece.
    pub(super) fn size(self) -> usize {
        1 << self.piece_bits
    }

    /// The consecutive points in a piece of columns.
    pub(super) fn run(self) -> usize {
        self.size() >> self.column_levels
    }

    /// Where in the vector each point of a piece lies.
    pub(super) fn places(self, cut: Cut, piece: usize) -> Vec<usize> {
        let place = |i: usize| match cut {
            Cut::Columns => ((i / self.run()) * self.count() + piece) * self.run() + i % self.run(),
            Cut::Tiles => piece * self.size() + i,
        };
        (0..self.size()).into_par_iter().map(place).collect()
    }

    pub(super) fn reversed(self, places: &[usize]) -> Vec<usize> {
        places.par_iter().map(|&place| bit_reverse(place, self.bits)).collect()
    }

    /// A piece's twiddles in the transform with `root`, from the level with the largest blocks on.
    pub(super) fn levels(self, cut: Cut, piece: usize, root: Scalar) -> Vec<Vec<Scalar>> {
        let twiddles = ReversedPowers::new(Scalar::from(1), root, self.bits.saturating_sub(1));
        let level = |blocks: usize, piece: usize| {
            (piece * blocks..(piece + 1) * blocks).into_par_iter().map(|block| twiddles.get(block)).collect()
        };
        match cut {
            Cut::Columns => (0..self.column_levels).map(|s| level(1 << s, 0)).collect(),
            Cut::Tiles => {
                (self.column_levels..self.bits).map(|s| level((1 << s) / self.count(), piece)).collect()
            }
        }
    }
}
