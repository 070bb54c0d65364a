//! The MSM of the quotient over H, a few chunks at a time.

use std::collections::VecDeque;

use blstrs::G1Projective as G1;
use precast_groth16::Stage;
use precast_srs::Query;

use super::{Context, Phase};
use crate::Result;
use crate::gpu::{Arena, Feed, Span};
use crate::kernels::Fr;
use crate::key::{Chunk, LoadedKey};
use crate::msm::{Demand, Folded, Msm, Plan, Points};

fn feed(arena: &mut Arena, key: &LoadedKey) -> Feed {
    Feed::new(arena, key.chunk_points(Query::H) * Query::H.point_bytes())
}

/// A pass over several chunks gives each bucket more points every time that it is loaded.
fn demand(key: &LoadedKey) -> Demand {
    let terms = key.points(Query::H);
    let chunk = key.chunk_points(Query::H);
    let wanted = key.tuning.pass_points.min(terms.next_power_of_two()) / chunk;
    let chunks = if chunk.is_power_of_two() { wanted.clamp(1, Points::MOST_PIECES) } else { 1 };
    Demand { sums: 1, terms, fill: 1.0, least_pass: chunk, most_pass: chunks * chunk }
}

pub(super) struct HSum {
    feed: Feed,
    msm: Msm<G1>,
    scalars: Span<Fr>,
    out: Folded<G1>,
    /// The chunks that are still to be added; `None` before the buckets are cleared.
    chunks: Option<VecDeque<Chunk>>,
    is_done: bool,
}

impl HSum {
    /// The least memory that it needs beside the scalars.
    pub(super) fn least(key: &LoadedKey) -> usize {
        Arena::measure(|arena| feed(arena, key)) + Plan::least::<G1>(demand(key), &key.gpu, &key.tuning)
    }

    /// The memory past which it gets no faster.
    pub(super) fn most(key: &LoadedKey) -> usize {
        let plan = Plan::choose::<G1>(demand(key), &key.gpu, &key.tuning, usize::MAX);
        Arena::measure(|arena| feed(arena, key)) + plan.size::<G1>(&key.gpu, &key.tuning)
    }

    /// Plans the MSM, and notes its windows in `out`.
    pub(super) fn new(mut arena: Arena, key: &LoadedKey, scalars: Span<Fr>, out: &mut Folded<G1>) -> Self {
        let feed = feed(&mut arena, key);
        let plan = Plan::choose::<G1>(demand(key), &key.gpu, &key.tuning, arena.remaining());
        out.windows = Some(plan.windows);
        let msm = Msm::new(arena, plan, &key.gpu, &key.tuning);
        Self { feed, msm, scalars, out: *out, chunks: None, is_done: false }
    }
}

impl Phase for HSum {
    fn is_done(&self) -> bool {
        self.is_done
    }

    fn step(&mut self, context: &mut Context) -> Result<Stage> {
        let key = context.key.clone();
        let gpu = context.gpu;
        let Some(chunks) = &mut self.chunks else {
            self.chunks = Some(key.chunks(Query::H).collect());
            return self.msm.sum.clear(gpu).map(|()| Stage::MsmH);
        };
        let Some(&first) = chunks.front() else {
            self.is_done = self.msm.sum.reduce(gpu, self.out.points)?;
            if !self.is_done {
                self.msm.fall_back(gpu, &key.tuning);
                self.chunks = None;
            }
            return Ok(Stage::MsmH);
        };
        let mut held = Vec::new();
        while held.len() < self.msm.plan.pass / key.chunk_points(Query::H)
            && let Some(chunk) = chunks.pop_front()
        {
            held.push(context.points(chunk, &mut self.feed)?);
            // The feed holds one chunk for the kernels, so a chunk that streams ends the pass.
            if context.residency.chunk(context.id, chunk).is_none() {
                break;
            }
        }
        let pieces: Vec<_> = held.iter().map(|points| points.span.cast()).collect();
        let count = pieces.iter().map(|piece| piece.len()).sum();
        let scalars = self.scalars.skip(key.point_range(first).start).first(count);
        self.msm.sum.add(gpu, Points::in_pieces::<G1>(&pieces), scalars)?;
        Ok(Stage::MsmH)
    }
}
