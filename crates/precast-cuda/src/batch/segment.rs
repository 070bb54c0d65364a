//! The points that the witnesses' sums read: all of a query, or its first blocks and a row of tail sums.

use std::ops::Range;

use precast_srs::Query;

use crate::key::{Chunk, LoadedKey};
use crate::range::pieces;

/// At most a chunk of consecutive stored points, which stand for consecutive points of a query.
#[derive(Clone)]
pub(super) struct Segment {
    /// The chunk in which the query's points start.
    pub(super) chunk: Chunk,
    /// The query's points, which name the variables.
    pub(super) points: Range<usize>,
    /// If tail sums take their place: where the first lies among those.
    pub(super) first_tail_sum: Option<usize>,
}

impl Segment {
    /// All that the sums over `query` read, if the witnesses repeat from block `tail_start` on.
    pub(super) fn all(key: &LoadedKey, query: Query, tail_start: Option<usize>) -> Vec<Self> {
        let size = key.chunk_points(query);
        let segment = |points: Range<usize>, first_tail_sum| Self {
            chunk: Chunk { query, index: points.start / size },
            points,
            first_tail_sum,
        };
        let stored = |wanted: Range<usize>| {
            let within = key.chunks(query).map(|chunk| key.point_range(chunk));
            let within = within.map(move |chunk| chunk.start.max(wanted.start)..chunk.end.min(wanted.end));
            within.filter(|points| !points.is_empty()).map(|points| segment(points, None))
        };
        let row =
            key.tail().zip(tail_start).and_then(|(tail, start)| Some((tail, start, tail.row(query, start)?)));
        let Some((tail, start, row)) = row else { return stored(0..key.points(query)).collect() };

        let summed = |block: Range<usize>, first_sum: usize| {
            pieces(block.clone(), size).map(move |points| {
                let first_sum = first_sum + points.start - block.start;
                segment(points, Some(first_sum))
            })
        };
        let [head_inputs, head_aux] = tail.points(query, 0..start);
        let [inputs, aux] = tail.points(query, start..start + 1);
        let first_aux_sum = row.start + inputs.len();
        let head = stored(0..head_inputs.end).chain(stored(head_aux));
        head.chain(summed(inputs, row.start)).chain(summed(aux, first_aux_sum)).collect()
    }
}
