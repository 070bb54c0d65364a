//! The device's numbering of variables: the inputs, padding to a multiple of 64, then the auxiliary ones.
//! Inputs count as wide values, so every kernel treats all variables alike.

use std::ops::Range;

use blstrs::Scalar;
use precast_groth16::{Assignment, ProvingKey};
use precast_pce::Shape;
use precast_srs::Query;
use precast_witness::{Bitmap, RankedBitmap, Witness};

use crate::Result;
use crate::gpu::{Arena, Span, Stream, Uploader};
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
    let density = match (key.lagrange_key(), query) {
        (Some(lagrange), _) => Some(lagrange.variables(query)),
        (None, Query::L) => None,
        (None, Query::A) => Some(shape.a()),
        (None, _) => Some(shape.b()),
    };
    let mut bits =
        density.map_or_else(|| Bitmap::zeros(shape.inputs()), |density| density.inputs().bits().clone());
    bits.push(0, (first_aux(shape.inputs()) - shape.inputs()) as u32);
    match density {
        Some(density) => bits.append(density.aux().bits()),
        None => bits.append(&all_set(shape.aux())),
    }
    RankedBitmap::new(bits)
}

/// All of a witness but its wide values, which an outline has too.
#[derive(Clone, Copy)]
pub(crate) struct Layout<'a> {
    inputs: usize,
    bits: &'a Bitmap,
    wide: &'a RankedBitmap,
}

impl<'a> From<&'a Witness> for Layout<'a> {
    fn from(witness: &'a Witness) -> Self {
        Self { inputs: witness.inputs().len(), bits: witness.bits(), wide: witness.wide() }
    }
}

impl<'a> Layout<'a> {
    pub(crate) fn of(assignment: &'a Assignment) -> Self {
        match assignment.outline() {
            Some(outline) => {
                Self { inputs: outline.inputs().len(), bits: outline.bits(), wide: outline.wide() }
            }
            None => assignment.witness().into(),
        }
    }

    pub(crate) fn wide_values(self) -> usize {
        self.inputs + self.wide.count()
    }

    /// The wide values before `variable`.
    pub(crate) fn rank(self, variable: usize) -> usize {
        variable.min(self.inputs) + self.wide.rank(variable.saturating_sub(first_aux(self.inputs)))
    }
}

/// A witness's wide values in the device's order.
#[derive(Clone, Copy)]
pub(crate) struct WideValues<'a>(pub(crate) &'a Witness);

impl<'a> WideValues<'a> {
    #[cfg(feature = "conformance")]
    pub(crate) fn len(self) -> usize {
        Layout::from(self.0).wide_values()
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

    /// Those of one witness.
    pub(crate) fn of(&self, index: usize) -> Self {
        let words = index * self.stride..(index + 1) * self.stride;
        let (bits, wide) = (self.bits.slice(words.clone()), self.wide.slice(words.clone()));
        Self { bits, wide, ranks: self.ranks.slice(words), stride: self.stride }
    }

    /// The first witness's wide variables.
    pub(crate) fn wide(&self) -> RankedBits {
        RankedBits { words: self.wide.ptr(), ranks: self.ranks.ptr() }
    }

    /// Fills the first witness's.
    pub(crate) fn upload<'a>(
        &self,
        uploader: &mut Uploader,
        stream: Stream,
        layout: impl Into<Layout<'a>>,
    ) -> Result<()> {
        let Layout { inputs, bits, wide } = layout.into();
        let aux = inputs.div_ceil(64);
        uploader.gpu().zero_on(stream, self.bits.first(aux))?;
        uploader.copy_on(stream, self.bits.skip(aux), bits.words())?;
        uploader.copy_on(stream, self.wide, all_set(inputs).words())?;
        uploader.copy_on(stream, self.wide.skip(aux), wide.bits().words())?;
        uploader.copy_on(stream, self.ranks, &Vec::from_iter((0..inputs as u32).step_by(64)))?;
        uploader.send(stream, self.ranks.skip(aux).first(bits.words().len()).bytes(), &|offset, out| {
            let ranks = &wide.ranks()[offset / size_of::<u32>()..];
            for (out, rank) in out.as_chunks_mut().0.iter_mut().zip(ranks) {
                *out = (rank + inputs as u32).to_ne_bytes();
            }
            Ok(())
        })
    }
}
