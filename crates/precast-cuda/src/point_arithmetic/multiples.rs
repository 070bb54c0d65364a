//! Adds multiples of some points to a vector's. One thread of the device takes all terms of a sum.

use std::cmp::Reverse;

use blstrs::G1Projective as G1;
use precast_groth16::Multiples;

use super::digits::ALIGNED;
use super::vector::Vector;
use super::{BYTES_PER_POINT, CAPACITY, TOO_LARGE, Worker};
use crate::Result;
use crate::gpu::{Arena, Span, Stream};
use crate::kernels::{
    self, AddMultiples, IndexedTerm, SplitScalar, TABLE_BYTES, TabulateMultiples, TermRange,
};
use crate::points::{Affine, Xyzz};

/// A call's memory, but for its points.
struct Spans {
    tables: Span<[u8; TABLE_BYTES]>,
    scalars: Span<SplitScalar>,
    terms: Span<IndexedTerm>,
    ranges: Span<TermRange>,
}

// The largest call fits beside the largest vector.
const _: () = assert!(
    Multiples::MOST_FACTORS * (size_of::<Affine<G1>>() + TABLE_BYTES + size_of::<SplitScalar>())
        + Multiples::MOST_TERMS * size_of::<IndexedTerm>()
        + CAPACITY * (size_of::<TermRange>() + size_of::<Xyzz<G1>>())
        < CAPACITY * BYTES_PER_POINT
);

pub(super) fn add(vector: &mut Vector<G1>, multiples: Multiples) -> Result<()> {
    multiples.check(vector.points.len())?;
    let scalars = Vec::from_iter(multiples.coefficients.iter().map(|scalar| ALIGNED.split(scalar)));
    find_ranges(multiples, &scalars, &mut vector.worker.ranges);

    let mut scratch = vector.scratch;
    if multiples.points.len() > scratch.remaining() / 2 {
        return Err(TOO_LARGE);
    }
    let points = vector.worker.upload::<G1>(&mut scratch, multiples.points)?;
    let Worker { uploader, beta, ranges, .. } = &mut *vector.worker;
    let lay_out = |arena: &mut Arena| Spans {
        tables: arena.take(points.len()),
        scalars: arena.take(scalars.len()),
        terms: arena.take(multiples.terms.len()),
        ranges: arena.take(ranges.len()),
    };
    if Arena::measure(lay_out) > scratch.remaining() {
        return Err(TOO_LARGE);
    }
    let spans = lay_out(&mut scratch);

    uploader.copy(spans.scalars, &scalars)?;
    uploader.copy(spans.ranges, ranges)?;
    uploader.send(Stream::Compute, spans.terms.bytes(), &|offset, out| {
        let terms = &multiples.terms[offset / size_of::<IndexedTerm>()..];
        for (out, term) in out.chunks_exact_mut(size_of::<IndexedTerm>()).zip(terms) {
            out.copy_from_slice(bytemuck::bytes_of(&IndexedTerm {
                table: term.point,
                scalar: term.coefficient,
            }));
        }
        Ok(())
    })?;
    let tables = spans.tables.ptr();
    let arguments =
        TabulateMultiples { beta: *beta, points: points.ptr(), tables, walk: ALIGNED.walk, padding: 0 };
    uploader.gpu().launch(kernels::TABULATE_MULTIPLES, points.len(), arguments)?;
    let arguments = AddMultiples {
        tables,
        scalars: spans.scalars.ptr(),
        terms: spans.terms.ptr(),
        ranges: spans.ranges.ptr(),
        sums: vector.points.ptr(),
    };
    uploader.gpu().launch(kernels::ADD_MULTIPLES, ranges.len(), arguments)
}

/// Makes `ranges` those of the sums that have terms. The costliest come first, and a warp's have about equal work.
fn find_ranges(multiples: Multiples, scalars: &[SplitScalar], ranges: &mut Vec<TermRange>) {
    ranges.clear();
    let mut start = 0;
    for terms in multiples.terms.chunk_by(|a, b| a.sum == b.sum) {
        let digits = terms.iter().map(|term| scalars[term.coefficient as usize].length).fold(0, u32::max);
        let end = start + terms.len() as u32;
        ranges.push(TermRange { sum: terms[0].sum, start, end, digits });
        start = end;
    }
    // Among equals, neighbours stay together, since they read the same tables.
    ranges.sort_by_key(|range| Reverse(range.digits * (range.end - range.start)));
}
