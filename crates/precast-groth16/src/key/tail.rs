//! Sums over the last blocks of a circuit that is made of equal blocks.
//!
//! If every block from `k` on has the same values, then each of those values multiplies the sum of its
//! position's points over these blocks. A key stores one row of such sums for every 64th `k`.

use std::ops::Range;
use std::sync::Arc;

use blstrs::Scalar;
use ff::Field;
use precast_pce::Density;
use precast_srs::{Query, Srs};
use precast_witness::{Bitmap, Outline, Witness};
use rayon::prelude::*;

/// The blocks whose points or logarithms are in memory at once while they are summed. It divides [`Tail::STRIDE`].
const BLOCKS_AT_ONCE: usize = 16;

/// The stored sums of a [`LagrangeKey`](crate::LagrangeKey) over a circuit's last blocks.
///
/// Block `k` has the inputs from `1 + k * block_inputs` on, and the auxiliary variables from `k * block_aux` on.
/// A backend may ignore the sums, or take one row of them in place of all blocks from [`start`](Self::start) on.
pub struct Tail {
    pub(super) blocks: Blocks,
    pub(super) sums: Arc<dyn Srs>,
}

impl Tail {
    /// A row of sums is stored for each block whose number is a multiple of this.
    pub const STRIDE: usize = 64;

    /// The number of blocks.
    pub fn blocks(&self) -> usize {
        self.blocks.count
    }

    /// The inputs in one block. The constant one is in none.
    pub fn block_inputs(&self) -> usize {
        self.blocks.inputs
    }

    /// The auxiliary variables in one block.
    pub fn block_aux(&self) -> usize {
        self.blocks.aux
    }

    /// The first block that has a stored row, and from which on all blocks of `witness` have the same values.
    ///
    /// # Panics
    /// If the witness does not fit the circuit.
    pub fn start(&self, witness: &Witness) -> Option<usize> {
        let Blocks { count, inputs, aux, .. } = self.blocks;
        let last = count - 1;
        let inputs_of = |block: usize| &witness.inputs()[1 + block * inputs..][..inputs];
        let differs = |&block: &usize| {
            inputs_of(block) != inputs_of(last)
                || (0..aux).any(|i| witness.aux(block * aux + i) != witness.aux(last * aux + i))
        };
        let first_equal = (0..last).into_par_iter().find_last(differs).map_or(0, |block| block + 1);
        self.first_row_from(first_equal)
    }

    /// The same for an outline, as far as it knows which of its blocks are equal.
    pub fn start_of_outline(&self, outline: &Outline) -> Option<usize> {
        let equal = outline.equal_last_blocks(self.blocks.inputs, self.blocks.aux);
        self.first_row_from(self.blocks.count.saturating_sub(equal))
    }

    fn first_row_from(&self, block: usize) -> Option<usize> {
        Some(block.next_multiple_of(Self::STRIDE)).filter(|&start| start < self.blocks.count)
    }

    /// Where the points of some `blocks` lie in the [key's](crate::LagrangeKey::srs) L, A or B: those of their
    /// inputs, and those of their auxiliary variables.
    pub fn points(&self, query: Query, blocks: Range<usize>) -> [Range<usize>; 2] {
        self.blocks.points(query, blocks)
    }

    /// The rows of sums for L, A and B2, one after another. Points may be at infinity.
    pub fn sums(&self) -> &Arc<dyn Srs> {
        &self.sums
    }

    /// Where the sums over the blocks from `start` on lie in [`sums`](Self::sums), if they are stored. There is
    /// one for each of a block's [`points`](Self::points), in their order.
    pub fn row(&self, query: Query, start: usize) -> Option<Range<usize>> {
        let len = self.blocks.row_len(query);
        let first = start / Self::STRIDE * len;
        (len > 0 && start.is_multiple_of(Self::STRIDE) && start < self.blocks.count)
            .then_some(first..first + len)
    }
}

/// How a circuit's variables, and each query's points, fall into equal blocks.
#[derive(Clone, Copy)]
pub(crate) struct Blocks {
    count: usize,
    inputs: usize,
    aux: usize,
    /// For each query, the points of the first block's inputs, and those of its auxiliary variables.
    first_points: [[Stretch; 2]; 5],
}

#[derive(Clone, Copy)]
struct Stretch {
    start: usize,
    len: usize,
}

impl Blocks {
    /// Fails unless, in each query, the same positions of all `count` blocks have points.
    pub(super) fn new(count: usize, variables: [&Density; 5]) -> Option<Self> {
        let share = |all: usize| all.is_multiple_of(count).then(|| all / count);
        let inputs = share(variables[0].inputs().bits().len() - 1)?;
        let aux = share(variables[0].aux().bits().len())?;
        let is_even =
            |used: &&Density| repeats(used.inputs().bits(), 1, inputs) && repeats(used.aux().bits(), 0, aux);
        let first_points = variables.map(|used| {
            let constant = used.inputs().rank(1);
            [
                Stretch { start: constant, len: used.inputs().rank(1 + inputs) - constant },
                Stretch { start: used.inputs().count(), len: used.aux().rank(aux) },
            ]
        });
        (inputs + aux > 0 && variables.iter().all(is_even)).then_some(Self {
            count,
            inputs,
            aux,
            first_points,
        })
    }

    pub(crate) fn points(&self, query: Query, blocks: Range<usize>) -> [Range<usize>; 2] {
        self.first_points[query as usize]
            .map(|Stretch { start, len }| start + blocks.start * len..start + blocks.end * len)
    }

    /// B1 has no sums, since only a proof with given blinding reads it.
    pub(crate) fn row_len(&self, query: Query) -> usize {
        match query {
            Query::H | Query::B1 => 0,
            Query::L | Query::A | Query::B2 => self.points(query, 0..1).iter().map(Range::len).sum(),
        }
    }

    /// The sums in all rows of a query.
    pub(crate) fn stored_sums(&self, query: Query) -> usize {
        self.count.div_ceil(Tail::STRIDE) * self.row_len(query)
    }

    /// All blocks, a few at a time and the last ones first. With some comes the row that holds the sums so far.
    pub(crate) fn backwards(&self) -> impl Iterator<Item = (Range<usize>, Option<usize>)> {
        (0..self.count).step_by(BLOCKS_AT_ONCE).rev().map(|first| {
            let row = first.is_multiple_of(Tail::STRIDE).then_some(first / Tail::STRIDE);
            (first..self.count.min(first + BLOCKS_AT_ONCE), row)
        })
    }

    /// The logarithms of all rows of a query. `read` gives those of a range of its points.
    pub(crate) fn sum_rows(&self, query: Query, read: impl Fn(Range<usize>) -> Vec<Scalar>) -> Vec<Scalar> {
        let len = self.row_len(query);
        let mut rows = vec![Scalar::ZERO; self.stored_sums(query)];
        let mut running = vec![Scalar::ZERO; len];
        for (blocks, row) in self.backwards() {
            let (inputs, aux) = running.split_at_mut(self.first_points[query as usize][0].len);
            let points = self.points(query, blocks);
            for (sums, points) in [inputs, aux].into_iter().zip(points) {
                let terms = read(points);
                let period = sums.len();
                sums.par_iter_mut().enumerate().for_each(|(position, sum)| {
                    terms[position..].iter().step_by(period).for_each(|term| *sum += term);
                });
            }
            if let Some(row) = row {
                rows[row * len..][..len].copy_from_slice(&running);
            }
        }
        rows
    }
}

/// Whether the bits from `first` on have this period.
fn repeats(bits: &Bitmap, first: usize, period: usize) -> bool {
    let word = |i: usize| u128::from(bits.words().get(i).copied().unwrap_or(0));
    let from = |bit: usize| ((word(bit / 64) | word(bit / 64 + 1) << 64) >> (bit % 64)) as u64;
    let end = bits.len() - period;
    (first..end)
        .step_by(64)
        .all(|bit| (from(bit) ^ from(bit + period)) << 64_usize.saturating_sub(end - bit) == 0)
}
