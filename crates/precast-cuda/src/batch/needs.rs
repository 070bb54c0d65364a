//! How much working memory a key's batches need, and how much more they can use.

use blstrs::{G1Projective as G1, G2Projective as G2};
use precast_groth16::MAX_BATCH;
use precast_srs::Query;

use super::h_sum::HSum;
use super::quotient::Quotient;
use super::results::Results;
use super::witness_sum::{Load, Memory, Witnesses};
use crate::gpu::Arena;
use crate::kernels::Fr;
use crate::key::Key;
use crate::points::Curve;

/// Sizes in bytes, for any witness.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Needs {
    /// The working memory in which every batch runs.
    pub(crate) least: usize,
    /// The working memory past which one partition gets no faster.
    pub(crate) most: usize,
    /// What a full batch holds besides.
    pub(crate) results: usize,
}

impl Needs {
    /// The needs of `key` on a device of `limit` bytes.
    pub(crate) fn of(key: &Key, limit: u64) -> Self {
        let shape = key.shape();
        let h = Arena::measure(|arena| arena.take::<Fr>(shape.domain()));
        // Whether the witness is wide is not known yet, so its window gets only a small share of the card.
        let variables = shape.inputs() + shape.aux();
        let few = variables.min(key.tuning.upload_values.div_ceil(2));
        let many = (limit as usize / 16 / size_of::<Fr>()).clamp(few, variables);

        let mut least = h + Quotient::size(key, few).max(HSum::least(key));
        let mut most = h + Quotient::size(key, many).max(HSum::most(key));
        // Beyond this, the witnesses' sums would lose more by streaming parameters than they gain.
        let ample = most.max(limit as usize / 4);
        for query in [Query::L, Query::A, Query::B1, Query::B2] {
            let (small, large) =
                if query == Query::B2 { witness::<G2>(key, query) } else { witness::<G1>(key, query) };
            least = least.max(small);
            most = most.max(large.min(ample));
        }
        Self { least, most: most.max(least), results: Results::size(MAX_BATCH) }
    }
}

/// The least and the most for the sum over `query`, if every value is wide.
fn witness<C: Curve>(key: &Key, query: Query) -> (usize, usize) {
    let load = |partitions| Load { query, partitions, terms: key.points(query) };
    let shared = |partitions| Witnesses::size(key, partitions);
    let least =
        (1..=MAX_BATCH).map(|partitions| shared(partitions) + Memory::<C>::least(key, load(partitions)));
    (least.max().unwrap_or(0), shared(1) + Memory::<C>::most(key, load(1)))
}
