//! A whole batch's witnesses over one query. Each chunk of points serves every partition, for bits and
//! wide values alike, so a query that streams is read once a batch.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use precast_groth16::{Assignment, Stage};
use precast_srs::Query;

use super::parameters::Points;
use super::results::QueryResults;
use super::{Context, Phase};
use crate::Result;
use crate::gpu::{Arena, Feed, Span};
use crate::kernels::{self, BitKeys, Fr, WideKeys};
use crate::key::{Chunk, Key, Tables};
use crate::msm::{BitBuckets, DigitBuckets, Pass, Windows};
use crate::points::{Curve, scalars};
use crate::variables::{Bitmaps, WideValues};

/// Uploads the batch's bitmaps, which all four queries read.
pub(super) struct UploadBitmaps {
    pub(super) batch: Arc<[Assignment]>,
    pub(super) bitmaps: Bitmaps,
    pub(super) next: usize,
}

impl Phase for UploadBitmaps {
    fn is_done(&self) -> bool {
        self.next == self.batch.len()
    }

    fn step(&mut self, context: &mut Context) -> Result<Stage> {
        self.bitmaps.upload(context.uploader, self.next, self.batch[self.next].witness())?;
        self.next += 1;
        Ok(Stage::MsmBits)
    }
}

/// The sizes on which a sum's memory depends.
#[derive(Clone, Copy)]
pub(super) struct Load {
    pub(super) query: Query,
    pub(super) partitions: usize,
    /// The most wide values that a partition has.
    pub(super) wide: usize,
}

struct Memory<C: Curve> {
    bits: BitBuckets<C>,
    digits: DigitBuckets<C>,
    pass: Pass<C>,
    /// The point of each wide value in a pass.
    point_of: Span<u32>,
    points: Feed,
    values: Feed,
}

impl<C: Curve> Memory<C> {
    fn new(arena: &mut Arena, key: &Key, load: Load, windows: Windows) -> Self {
        let points = key.chunk_points(load.query);
        let values = points.min(load.partitions * load.wide);
        let bits = BitBuckets::new(arena, load.partitions, key.points(load.query));
        let digits = DigitBuckets::new(arena, windows, load.partitions);
        let (keys, buckets) =
            (points.max(values * windows.count()), bits.buckets.len().max(digits.buckets.len()));
        Self {
            bits,
            digits,
            pass: Pass::new(arena, keys, buckets, key.threads(C::ACCUMULATE)),
            point_of: arena.take(values),
            points: Feed::new(arena, points * load.query.point_bytes()),
            values: Feed::new(arena, values * size_of::<Fr>()),
        }
    }
}

/// Some of one partition's wide values.
struct Run {
    partition: usize,
    values: Range<usize>,
}

enum Op {
    Clear,
    /// Also fetches the chunk's points, for the passes over wide values that follow.
    Bits(Chunk),
    Wide(Chunk, Vec<Run>),
    ReduceBits,
    ReduceWide,
}

/// What the sums over all four queries share.
#[derive(Clone)]
pub(super) struct Witnesses {
    pub(super) batch: Arc<[Assignment]>,
    pub(super) bitmaps: Bitmaps,
    pub(super) tables: Arc<Tables>,
}

pub(super) struct WitnessSum<C: Curve> {
    witnesses: Witnesses,
    memory: Memory<C>,
    out: QueryResults<C>,
    points: Option<Points>,
    ops: VecDeque<Op>,
}

impl<C: Curve> WitnessSum<C> {
    /// The memory that it needs beside the bitmaps.
    pub(super) fn size(key: &Key, load: Load, windows: Windows) -> usize {
        Arena::measure(|arena| Memory::<C>::new(arena, key, load, windows))
    }

    /// The best windows for `room` bytes.
    pub(super) fn windows(key: &Key, load: Load, room: usize) -> Windows {
        Windows::choose(load.wide.min(key.points(load.query)), |windows| {
            Self::size(key, load, windows) <= room
        })
    }

    /// Plans the sum, and notes its windows in `out`.
    pub(super) fn new(
        mut arena: Arena,
        key: &Key,
        query: Query,
        witnesses: Witnesses,
        out: &mut QueryResults<C>,
    ) -> Self {
        let wide = witnesses.batch.iter().map(|a| WideValues(a.witness()).len()).max().unwrap_or(0);
        let load = Load { query, partitions: witnesses.batch.len(), wide };
        let windows = *out.windows.insert(Self::windows(key, load, arena.remaining()));
        let memory = Memory::new(&mut arena, key, load, windows);

        let mut ops = VecDeque::from([Op::Clear]);
        for chunk in key.chunks(query) {
            ops.push_back(Op::Bits(chunk));
            let passes = plan_passes(&witnesses.batch, key.variable_range(chunk), memory.point_of.len());
            ops.extend(passes.into_iter().map(|runs| Op::Wide(chunk, runs)));
        }
        ops.extend([Op::ReduceBits, Op::ReduceWide]);
        Self { witnesses, memory, out: *out, points: None, ops }
    }

    fn add_bits(&mut self, context: &mut Context, chunk: Chunk) -> Result<()> {
        let (Witnesses { batch, bitmaps, tables }, memory) = (&self.witnesses, &mut self.memory);
        let points = self.points.insert(context.points(chunk, &mut memory.points)?).span.cast();
        let keys = BitKeys {
            chunk: tables.query_chunk(&context.key, chunk),
            bits: bitmaps.bits.ptr(),
            keys: memory.pass.keys.ptr(),
            stride: bitmaps.stride as u32,
            partitions: batch.len() as u32,
            buckets: memory.bits.buckets.len() as u32,
            padding: 0,
        };
        context.gpu.launch(kernels::BIT_KEYS, context.key.variable_range(chunk).len(), keys)?;
        memory.pass.run(context.gpu, (1, points.len()), (points, None), memory.bits.buckets)
    }

    fn add_wide(&mut self, context: &mut Context, chunk: Chunk, runs: &[Run]) -> Result<()> {
        let (Witnesses { batch, bitmaps, tables }, memory) = (&self.witnesses, &mut self.memory);
        let (windows, count) =
            (memory.digits.windows, runs.iter().map(|run| run.values.len()).sum::<usize>());
        let slices: Vec<_> = runs
            .iter()
            .flat_map(|run| WideValues(batch[run.partition].witness()).runs(run.values.clone()))
            .collect();
        let values =
            memory.values.push(context.uploader, count * size_of::<Fr>(), &scalars(&slices))?.cast::<Fr>();
        let mut first = 0;
        for run in runs {
            let keys = WideKeys {
                digits: windows.digits(memory.pass.keys.skip(first), count, run.partition),
                chunk: tables.query_chunk(&context.key, chunk),
                wide: bitmaps.wide(run.partition),
                values: values.skip(first).ptr(),
                points: memory.point_of.skip(first).ptr(),
                first_value: run.values.start as u32,
                end_value: run.values.end as u32,
            };
            context.gpu.launch(kernels::WIDE_KEYS, context.key.variable_range(chunk).len(), keys)?;
            first += run.values.len();
        }
        let points = self.points.as_ref().expect("a chunk's bits come first").span.cast();
        memory.pass.run(
            context.gpu,
            (windows.count(), count),
            (points, Some(memory.point_of)),
            memory.digits.buckets,
        )
    }
}

impl<C: Curve> Phase for WitnessSum<C> {
    fn is_done(&self) -> bool {
        self.ops.is_empty()
    }

    fn step(&mut self, context: &mut Context) -> Result<Stage> {
        let Memory { bits, digits, .. } = &self.memory;
        let op = self.ops.pop_front().expect("a finished phase is not stepped");
        let stage = if matches!(op, Op::Bits(_) | Op::ReduceBits) { Stage::MsmBits } else { Stage::MsmWide };
        match op {
            Op::Clear => [bits.buckets, digits.buckets]
                .into_iter()
                .try_for_each(|buckets| context.gpu.zero(buckets))?,
            Op::Bits(chunk) => self.add_bits(context, chunk)?,
            Op::Wide(chunk, runs) => self.add_wide(context, chunk, &runs)?,
            Op::ReduceBits => bits.reduce(context.gpu, self.out.bits)?,
            Op::ReduceWide => digits.reduce(context.gpu, self.out.wide)?,
        }
        Ok(stage)
    }
}

/// Deals the batch's wide values among `variables` into the fewest passes of `capacity`, of equal size.
fn plan_passes(batch: &[Assignment], variables: Range<usize>, capacity: usize) -> Vec<Vec<Run>> {
    let range = |values: WideValues| values.rank(variables.start)..values.rank(variables.end);
    let ranges: Vec<_> = batch.iter().map(|assignment| range(WideValues(assignment.witness()))).collect();
    let total: usize = ranges.iter().map(Range::len).sum();
    let mut passes: Vec<Vec<Run>> = (0..total.div_ceil(capacity)).map(|_| Vec::new()).collect();
    let (size, mut dealt) = (total.div_ceil(passes.len().max(1)), 0);
    for (partition, mut rest) in ranges.into_iter().enumerate() {
        while !rest.is_empty() {
            let len = rest.len().min(size - dealt % size);
            passes[dealt / size].push(Run { partition, values: rest.start..rest.start + len });
            rest.start += len;
            dealt += len;
        }
    }
    passes
}
