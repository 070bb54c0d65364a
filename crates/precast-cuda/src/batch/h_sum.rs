//! The MSM of the quotient over H, a few chunks at a time.

use std::collections::VecDeque;

use blstrs::G1Projective as G1;
use precast_groth16::Stage;
use precast_srs::Query;

use super::{Context, Phase, STEPS_IN_FLIGHT};
use crate::Result;
use crate::gpu::{Arena, Feed, Span, Stream};
use crate::kernels::Fr;
use crate::key::{Chunk, LoadedKey};
use crate::msm::{Demand, Folded, Msm, Plan, Points};

/// About what share of a circuit's rows have a scalar other than zero, with a Lagrange key.
const LIVE_ROWS: f64 = 0.7;
/// The scalars from which a partition's own share is estimated.
const SAMPLE: usize = 1 << 13;
/// What decoding a point that streams takes, in XYZZ additions.
const DECODING_COST: f64 = 0.6;

/// What uploading a byte from a file in the page cache takes, in uploads from plain memory.
const READING_COST: f64 = 1.5;
/// About what share of uploads or of additions, whichever are shorter, the others do not hide.
const UNHIDDEN: f64 = 0.1;

/// Says whether a chunk stays on the device.
pub(super) type IsResident<'a> = &'a dyn Fn(Chunk) -> bool;

/// A way to run the MSM.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    plan: Plan,
    /// The chunks of one pass that may stream.
    streamed: usize,
    /// What it takes, uploads included, in nanoseconds.
    pub(super) time: f64,
}

impl Layout {
    /// The fastest that fits in `room` bytes, of which there must be [`HSum::least`].
    pub(super) fn choose(key: &LoadedKey, room: usize, is_resident: IsResident) -> Self {
        let chunk = key.chunk_points(Query::H);
        let rows = (key.tuning.pass_points as f64 / expected_fill(key)) as usize;
        let wanted = rows.min(key.points(Query::H)).next_power_of_two() / chunk;
        let most = if chunk.is_power_of_two() { wanted.clamp(1, Points::MOST_PIECES) } else { 1 };
        let layouts = (1..=most).filter(|chunks| chunks.is_power_of_two());
        let layouts = layouts.filter_map(|chunks| Self::with_passes_of(chunks, key, room, is_resident));
        layouts.min_by(|a, b| a.time.total_cmp(&b.time)).expect("passes of one chunk fit")
    }

    fn with_passes_of(chunks: usize, key: &LoadedKey, room: usize, is_resident: IsResident) -> Option<Self> {
        let all: Vec<_> = key.chunks(Query::H).collect();
        let count_streamed = |pass: &[Chunk]| pass.iter().filter(|&&chunk| !is_resident(chunk)).count();
        let passes: Vec<_> = all.chunks(chunks).map(count_streamed).collect();
        // Even a resident chunk may have to give way to another program.
        let streamed = passes.iter().copied().fold(1, usize::max);

        let room = room.checked_sub(feed_bytes(key, streamed))?;
        let demand = demand(key, chunks);
        if room < Plan::least::<G1>(demand, &key.gpu, &key.tuning) {
            return None;
        }
        let plan = Plan::choose::<G1>(demand, &key.gpu, &key.tuning, room);

        // A pass's chunks are uploaded while the pass before it is added.
        let costs = &key.tuning.costs;
        let adding = plan.time::<G1>(demand, &key.gpu, &key.tuning) / passes.len() as f64;
        let pass_time = |&streamed: &usize| {
            let points = (streamed * key.chunk_points(Query::H)) as f64;
            let uploading = points * Query::H.point_bytes() as f64 * READING_COST * costs.upload_byte;
            let computing = adding + points * DECODING_COST * costs.g1.xyzz.addition;
            uploading.max(computing) + UNHIDDEN * uploading.min(computing)
        };
        Some(Self { plan, streamed, time: passes.iter().map(pass_time).sum() })
    }

    /// The memory that it takes.
    pub(super) fn size(self, key: &LoadedKey) -> usize {
        feed_bytes(key, self.streamed) + self.plan.size::<G1>(&key.gpu, &key.tuning)
    }
}

fn feed(arena: &mut Arena, key: &LoadedKey, chunks: usize) -> Feed {
    Feed::new(arena, Stream::Copy, chunks * key.chunk_points(Query::H) * Query::H.point_bytes(), 1)
}

fn feed_bytes(key: &LoadedKey, chunks: usize) -> usize {
    Arena::measure(|arena| feed(arena, key, chunks))
}

/// About what share of the scalars are not zero.
fn expected_fill(key: &LoadedKey) -> f64 {
    let shape = key.shape();
    match key.proving.lagrange_key() {
        Some(_) => LIVE_ROWS * shape.rows() as f64 / shape.domain() as f64,
        None => 1.0,
    }
}

/// A pass over several `chunks` gives each bucket more points every time that it is loaded.
fn demand(key: &LoadedKey, chunks: usize) -> Demand {
    let fill = expected_fill(key);
    let pass = chunks * key.chunk_points(Query::H);
    Demand { sums: 1, terms: key.points(Query::H), fill, least_pass: pass, most_pass: pass }
}

pub(super) struct HSum {
    feed: Feed,
    msm: Msm<G1>,
    scalars: Span<Fr>,
    out: Folded<G1>,
    /// The chunks that are still to be added; `None` before the buckets are cleared.
    chunks: Option<VecDeque<Chunk>>,
    chunks_in_a_pass: usize,
    has_streamed: bool,
    is_done: bool,
}

impl HSum {
    /// The least memory that it needs beside the scalars.
    pub(super) fn least(key: &LoadedKey) -> usize {
        feed_bytes(key, 1) + Plan::least::<G1>(demand(key, 1), &key.gpu, &key.tuning)
    }

    /// The memory past which it gets no faster, whatever streams.
    pub(super) fn most(key: &LoadedKey) -> usize {
        Layout { streamed: Points::MOST_PIECES, ..Layout::choose(key, usize::MAX, &|_| true) }.size(key)
    }

    /// Plans the MSM, and notes its windows in `out`.
    pub(super) fn new(
        mut arena: Arena,
        key: &LoadedKey,
        is_resident: IsResident,
        scalars: Span<Fr>,
        out: &mut Folded<G1>,
    ) -> Self {
        let Layout { plan, streamed, .. } = Layout::choose(key, arena.remaining(), is_resident);
        let feed = feed(&mut arena, key, streamed);
        out.windows = Some(plan.windows);
        let msm = Msm::new(arena, plan, &key.gpu, &key.tuning);
        Self {
            feed,
            msm,
            scalars,
            out: *out,
            chunks: None,
            chunks_in_a_pass: 0,
            has_streamed: false,
            is_done: false,
        }
    }

    /// As many as the plan has room for, unless their scalars that are not zero would overfill a pass.
    fn choose_chunks_in_a_pass(&self, key: &LoadedKey) -> Result<usize> {
        let (chunk, full_pass) = (key.chunk_points(Query::H), key.tuning.pass_points);
        let most = self.msm.plan.pass / chunk;
        if self.msm.plan.pass <= full_pass {
            return Ok(most);
        }
        // The scalars are in bit-reversed order, so the first ones are spread evenly over the rows.
        let sample = key.gpu.download(self.scalars.first(SAMPLE.min(self.scalars.len())))?;
        let live = sample.iter().filter(|&&scalar| scalar != Fr::default()).count();
        let live_in_a_chunk = (chunk * live / sample.len()).max(1);
        Ok(((full_pass + full_pass / 32) / live_in_a_chunk).clamp(1, most))
    }
}

impl Phase for HSum {
    fn is_done(&self) -> bool {
        self.is_done
    }

    /// A pass is long enough by itself, unless the next must be read meanwhile.
    fn steps_in_flight(&self) -> usize {
        if self.has_streamed { STEPS_IN_FLIGHT } else { 1 }
    }

    fn fetches_next(&self) -> bool {
        self.chunks.as_ref().is_some_and(|chunks| !chunks.is_empty())
    }

    fn step(&mut self, context: &mut Context) -> Result<Stage> {
        let key = context.key.clone();
        let gpu = context.gpu;
        if self.chunks.is_none() {
            self.chunks_in_a_pass = self.choose_chunks_in_a_pass(&key)?;
            self.msm.sum.clear(gpu)?;
        }
        let chunks = self.chunks.get_or_insert_with(|| key.chunks(Query::H).collect());
        let Some(&first) = chunks.front() else {
            self.is_done = self.msm.sum.reduce(gpu, self.out.points)?;
            if !self.is_done {
                self.msm.fall_back(gpu, &key.tuning);
                self.chunks = None;
            }
            return Ok(Stage::MsmH);
        };
        let mut room = self.feed.next_buffer(gpu)?;
        let mut held = Vec::new();
        while held.len() < self.chunks_in_a_pass
            && let Some(&chunk) = chunks.front()
        {
            let points = match context.resident_points(chunk)? {
                Some(points) => points,
                None if room.len() < key.chunk_bytes(chunk) => break,
                None => {
                    self.has_streamed = true;
                    context.streamed_points(chunk, &mut room)?
                }
            };
            held.push(points);
            chunks.pop_front();
        }
        let pieces: Vec<_> = held.iter().map(|points| points.span.cast()).collect();
        let count = pieces.iter().map(|piece| piece.len()).sum();
        let scalars = self.scalars.skip(key.point_range(first).start).first(count);
        self.msm.sum.add(gpu, Points::in_pieces::<G1>(&pieces), scalars)?;
        Ok(Stage::MsmH)
    }
}
