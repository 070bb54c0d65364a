//! How a transform of a vector on the disk falls into pieces that fit in memory.
//!
//! The vector is a table whose rows are called tiles. To transform it, each column is transformed, each point is
//! *twisted* by a power of the root, and each tile is transformed (Bailey's four steps). That leaves the bit-reversed
//! order, and the same steps backwards start from it.

use blstrs::Scalar;
use ff::Field;

use crate::cpu::bit_reverse;
use crate::{Reversed, Transforms};

/// A piece has at most 2^20 points: 96 MiB.
const MOST_BITS: u32 = 20;

/// What a piece is made of.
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
    tile_bits: u32,
}

impl Pieces {
    pub(super) fn new(domain: usize) -> Self {
        let bits = domain.ilog2();
        let tile_bits = bits.div_ceil(2);
        Self { bits, piece_bits: bits.saturating_sub(3).min(MOST_BITS).max(tile_bits), tile_bits }
    }

    pub(super) fn count(self) -> usize {
        1 << (self.bits - self.piece_bits)
    }

    /// The points in a piece.
    pub(super) fn size(self) -> usize {
        1 << self.piece_bits
    }

    pub(super) fn piece(self, cut: Cut, number: usize) -> Piece {
        let run_bits = match cut {
            Cut::Columns => self.piece_bits - self.column_bits(),
            Cut::Tiles => self.tile_bits,
        };
        Piece { pieces: self, number, run_bits }
    }

    /// What a piece's columns or tiles do in the transform with the domain's `root`, or with its inverse.
    pub(super) fn transforms(self, cut: Cut, root: Scalar, reversed: Reversed) -> Transforms {
        let (bits, stride) = match cut {
            Cut::Columns => (self.column_bits(), self.size() >> self.column_bits()),
            Cut::Tiles => (self.tile_bits, 1),
        };
        Transforms { len: 1 << bits, stride, root: root.pow_vartime([1 << (self.bits - bits)]), reversed }
    }

    /// The twist of each point in a piece of tiles, times a `factor` that thus costs nothing.
    pub(super) fn twists(self, number: usize, root: Scalar, factor: Scalar) -> impl Iterator<Item = Scalar> {
        (number..1 << self.column_bits()).step_by(self.count()).flat_map(move |tile| {
            let ratio = root.pow_vartime([bit_reverse(tile, self.column_bits()) as u64]);
            std::iter::successors(Some(factor), move |twist| Some(twist * ratio)).take(1 << self.tile_bits)
        })
    }

    pub(super) fn reversed(self, place: usize) -> usize {
        bit_reverse(place, self.bits)
    }

    fn column_bits(self) -> u32 {
        self.bits - self.tile_bits
    }
}

/// Runs of consecutive points. The pieces of a cut take them in turn.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pieces: Pieces,
    number: usize,
    run_bits: u32,
}

impl Piece {
    /// The points in a run.
    pub(super) fn run(self) -> usize {
        1 << self.run_bits
    }

    /// Where in the vector each point lies.
    pub(super) fn places(self) -> Vec<usize> {
        let run = |i: usize| (i >> self.run_bits) * self.pieces.count() + self.number;
        (0..self.pieces.size()).map(|i| run(i) << self.run_bits | i & (self.run() - 1)).collect()
    }

    /// The piece whose places are the reverses of these. Its points are in bit-reversed order too.
    pub(super) fn mirrored(self) -> Self {
        let number = bit_reverse(self.number, self.pieces.count().ilog2());
        Self { number, run_bits: self.pieces.piece_bits - self.run_bits, ..self }
    }
}
