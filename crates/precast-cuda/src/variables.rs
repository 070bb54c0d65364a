//! The device's numbering of variables: the inputs, padding to a multiple of 64, then the auxiliary ones.
//! Inputs count as wide values, so every kernel treats all variables alike.

use std::ops::Range;

use blstrs::Scalar;
use precast_groth16::ProvingKey;
use precast_pce::Shape;
use precast_srs::Query;
use precast_witness::{Bitmap, RankedBitmap, Witness};

use crate::Result;
use crate::gpu::{Arena, Span, Uploader};
use crate::kernels::RankedBits;

/// The number of the first auxiliary variable.
pub(crate) fn first_aux(inputs: usize) -> usize {
    inputs.next_multiple_of(64)
}

/// The words in a bitmap of all variables.
pub(crate) fn words(shape: &Shape) -> usize {
    shape.inputs().div_ceil(64) + shape.aux().div_ceil(64)
}

fn all_set(len: usize) -> Bitmap {
    let mut bits = Bitmap::default();
    (0..len).step_by(64).for_each(|i| bits.push(u64::MAX, (len - i).min(64) as u32));
    bits
}

/// The variables that have a point in `query`, which is not H.
pub(crate) fn used_by(query: Query, key: &ProvingKey) -> RankedBitmap {
    let shape = key.shape();
    let density = if query == Query::A { shape.a() } else { shape.b() };
    let mut bits = match query {
        Query::L if key.lagrange().is_some() => all_set(shape.inputs()),
        Query::L => Bitmap::zeros(shape.inputs()),
        _ => density.inputs().bits().clone(),
    };
    bits.push(0, (first_aux(shape.inputs()) - shape.inputs()) as u32);
    match query {
        Query::L => bits.append(&all_set(shape.aux())),
        _ => bits.append(density.aux().bits()),
    }
    RankedBitmap::new(bits)
}

/// A witness's wide values in the device's order.
#[derive(Clone, Copy)]
pub(crate) struct WideValues<'a>(pub(crate) &'a Witness);

impl<'a> WideValues<'a> {
    pub(crate) fn len(self) -> usize {
        self.0.inputs().len() + self.0.wide_values().len()
    }

    /// The wide values before `variable`.
    pub(crate) fn rank(self, variable: usize) -> usize {
        let inputs = self.0.inputs().len();
        variable.min(inputs) + self.0.wide().rank(variable.saturating_sub(first_aux(inputs)))
    }

    pub(crate) fn runs(self, range: Range<usize>) -> [&'a [Scalar]; 2] {
        let inputs = self.0.inputs().len();
        [
            &self.0.inputs()[range.start.min(inputs)..range.end.min(inputs)],
            &self.0.wide_values()[range.start.saturating_sub(inputs)..range.end.saturating_sub(inputs)],
        ]
    }
}

/// Room on the device for the bitmaps of some witnesses.
#[derive(Clone, Copy)]
pub(crate) struct Bitmaps {
    pub(crate) bits: Span<u64>,
    wide: Span<u64>,
    ranks: Span<u32>,
    /// The words of one witness.
    pub(crate) stride: usize,
}

impl Bitmaps {
    pub(crate) fn new(arena: &mut Arena, shape: &Shape, witnesses: usize) -> Self {
        let stride = words(shape);
        let len = stride * witnesses;
        Self { bits: arena.take(len), wide: arena.take(len), ranks: arena.take(len), stride }
    }

    pub(crate) fn wide(&self, index: usize) -> RankedBits {
        let first = index * self.stride;
        RankedBits { words: self.wide.skip(first).ptr(), ranks: self.ranks.skip(first).ptr() }
    }

    pub(crate) fn upload(&self, uploader: &mut Uploader, index: usize, witness: &Witness) -> Result<()> {
        let (inputs, aux_words) = (witness.inputs().len(), witness.bits().words().len());
        let first = index * self.stride;
        let aux = first + inputs.div_ceil(64);
        uploader.gpu().zero(self.bits.slice(first..aux))?;
        uploader.copy(self.bits.skip(aux), witness.bits().words())?;
        uploader.copy(self.wide.skip(first), all_set(inputs).words())?;
        uploader.copy(self.wide.skip(aux), witness.wide().bits().words())?;
        let aux_ranks = witness.wide().ranks()[..aux_words].iter().map(|rank| rank + inputs as u32);
        let ranks: Vec<u32> = (0..inputs as u32).step_by(64).chain(aux_ranks).collect();
        uploader.copy(self.ranks.skip(first), &ranks)
    }
}
