//! Adds up the points of a circuit's last blocks, for a key's [`Tail`](crate::Tail).

use precast_srs::Query;
use rayon::prelude::*;

use super::lists::List;
use crate::key::Blocks;
use crate::{PointArithmetic, PointSums, ProverError};

/// The points that one thread reads at a time.
const CHUNK: usize = 1 << 13;

/// The queries that have tail sums.
pub(super) const SUMMED: [Query; 3] = [Query::L, Query::A, Query::B2];

/// All rows of sums over the points of `query`, which are in `list`, as a file has them.
pub(super) fn tail_sums(
    blocks: &Blocks,
    query: Query,
    list: &List,
    arithmetic: &dyn PointArithmetic,
) -> Result<Vec<u8>, ProverError> {
    let size = query.point_bytes();
    let mut rows = vec![0; blocks.stored_sums(query) * size];
    let mut bytes = Vec::new();
    let mut offset = 0;
    // A row has the sums of the inputs, and then those of the auxiliary variables.
    for (part, len) in blocks.points(query, 0..1).map(|points| points.len()).into_iter().enumerate() {
        let mut sums: Box<dyn PointSums> = match query {
            Query::B2 => arithmetic.g2_sums(len)?,
            _ => arithmetic.g1_vector(len)?,
        };
        for (some, row) in blocks.backwards() {
            let points = blocks.points(query, some)[part].clone();
            bytes.resize(points.len() * size, 0);
            let chunks = bytes.par_chunks_mut(CHUNK * size).enumerate();
            chunks.try_for_each(|(chunk, out)| list.read(points.start + chunk * CHUNK, out))?;
            sums.add(&bytes).map_err(|error| list.explain(error, points))?;
            if let Some(row) = row {
                let start = row * blocks.row_len(query) + offset;
                sums.store(&mut rows[start * size..][..len * size])?;
            }
        }
        offset += len;
    }
    Ok(rows)
}
