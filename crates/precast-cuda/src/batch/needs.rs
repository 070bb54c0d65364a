//! How much working memory a key's batches need, and how much more they can use.

use blstrs::{G1Projective as G1, G2Projective as G2};
use precast_groth16::{KeyClass, MAX_BATCH};
use precast_srs::Query;

use super::h_sum::HSum;
use super::quotient::Quotient;
use super::results::Results;
use super::witness_sum::{Load, Memory, Witnesses};
use crate::gpu::Arena;
use crate::kernels::Fr;
use crate::key::LoadedKey;
use crate::residency::MemoryNeeds;

const WITNESS_QUERIES: [Query; 4] = [Query::L, Query::A, Query::B1, Query::B2];

/// The needs of `key` on a device of `limit` bytes.
pub(crate) fn memory_needs(key: &LoadedKey, limit: u64) -> MemoryNeeds {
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
    for query in WITNESS_QUERIES {
        let load = Load::all_wide(key, query, 1);
        let sum =
            if query == Query::B2 { Memory::<G2>::most(key, load) } else { Memory::<G1>::most(key, load) };
        most = most.max((Witnesses::size(key, 1) + sum).min(ample));
    }
    for partitions in 1..=MAX_BATCH {
        least = least.max(least_for_witness_sums(key, partitions));
    }
    let parameters: usize = key.warm_chunks().map(|chunk| key.chunk_bytes(chunk)).sum();
    let streams = most + parameters > limit as usize;
    // Half of the card stays for the working memory of a PoSt that comes in between.
    let spare = key.class == KeyClass::Shared && streams && 2 * least <= limit as usize;
    let overlap = spare.then_some(limit as usize / 8);
    MemoryNeeds { least, most: most.max(least), results: Results::size(MAX_BATCH), overlap }
}

/// The least memory in which the witness sums of so many partitions run, if every value is wide.
pub(super) fn least_for_witness_sums(key: &LoadedKey, partitions: usize) -> usize {
    let least = |query| {
        let load = Load::all_wide(key, query, partitions);
        if query == Query::B2 { Memory::<G2>::least(key, load) } else { Memory::<G1>::least(key, load) }
    };
    Witnesses::size(key, partitions) + WITNESS_QUERIES.map(least).into_iter().fold(0, usize::max)
}
