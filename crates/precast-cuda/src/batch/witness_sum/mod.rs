//! A whole batch's witnesses over one query. Each chunk of points serves every partition, for bits and
//! wide values alike, so a query that streams is read once a batch.

mod memory;
mod schedule;
mod witnesses;

use std::collections::VecDeque;
use std::ops::Range;

pub(super) use memory::{Load, Memory};
use precast_groth16::Stage;
use precast_srs::Query;
use schedule::{Capacity, Op, Scheduler};
pub(super) use witnesses::Witnesses;

use super::results::QueryResults;
use super::segment::Segment;
use super::{Context, Phase, parameters};
use crate::Result;
use crate::gpu::Arena;
use crate::kernels::{self, BitKeys, Fr};
use crate::key::LoadedKey;
use crate::msm::Points;
use crate::points::{Curve, scalars};
use crate::variables::{Layout, WideValues};

pub(super) struct WitnessSum<C: Curve> {
    segments: Vec<Segment>,
    witnesses: Witnesses,
    memory: Memory<C>,
    out: QueryResults<C>,
    points: Option<parameters::Points>,
    ops: VecDeque<Op>,
}

impl<C: Curve> WitnessSum<C> {
    /// Plans the sum, and notes its windows in `out`.
    pub(super) fn new(
        arena: Arena,
        key: &LoadedKey,
        query: Query,
        witnesses: Witnesses,
        out: &mut QueryResults<C>,
    ) -> Self {
        let segments = Segment::all(key, query, witnesses.tail_start);
        let points = segments.iter().map(|segment| segment.points.len()).sum::<usize>();
        let wide = witnesses.batch.iter().map(|assignment| Layout::of(assignment).wide_values()).max();
        let load =
            Load { query, partitions: witnesses.batch.len(), points, terms: wide.unwrap_or(0).min(points) };
        let memory = Memory::new(arena, key, load);
        out.wide.windows = Some(memory.msm.plan.windows);
        let mut sum = Self { segments, witnesses, memory, out: *out, points: None, ops: VecDeque::new() };
        sum.schedule(key);
        sum
    }

    fn schedule(&mut self, key: &LoadedKey) {
        let batch = &self.witnesses.batch;
        let memory = &self.memory;
        let capacity = Capacity {
            values: if self.witnesses.values.is_some() { usize::MAX } else { memory.buffers.value_capacity },
            terms: memory.terms.scalars.len() / batch.len(),
            pass: memory.msm.plan.pass,
        };
        self.ops = Scheduler::plan(key, &self.segments, batch, capacity);
    }

    fn add_bits(&mut self, context: &mut Context, segment: &Segment) -> Result<()> {
        let query = segment.chunk.query;
        let (Witnesses { batch, bitmaps, tables, .. }, buffers) = (&self.witnesses, &mut self.memory.buffers);
        let points = self.points.insert(context.segment(segment, &mut buffers.points)?).span.cast();
        let keys = BitKeys {
            chunk: tables.query_chunk(&context.key, query, &segment.points),
            bits: bitmaps.bits.ptr(),
            keys: buffers.bits_pass.keys.ptr(),
            stride: bitmaps.stride as u32,
            partitions: batch.len() as u32,
            buckets: buffers.bits.buckets.len() as u32,
            padding: 0,
        };
        context.gpu.launch(
            kernels::BIT_KEYS,
            context.key.variable_range(query, &segment.points).len(),
            keys,
        )?;
        buffers.bits_pass.sort(context.gpu, points.len(), points.len(), buffers.bits.buckets.len())?;
        buffers.bits_pass.accumulate(context.gpu, points.len(), Points::of::<C>(points), buffers.bits.buckets)
    }

    fn stage(&mut self, context: &mut Context, segment: &Segment, variables: Range<usize>) -> Result<()> {
        let Witnesses { batch, bitmaps, tables, .. } = &self.witnesses;
        let ranks = schedule::ranks(batch, &variables);
        let values: Vec<_> = if let Some(all) = &self.witnesses.values {
            all.iter().zip(&ranks).map(|(all, ranks)| all.slice(ranks.clone())).collect()
        } else {
            let runs =
                batch.iter().zip(&ranks).flat_map(|(a, ranks)| WideValues(a.witness()).runs(ranks.clone()));
            let bytes = ranks.iter().map(Range::len).sum::<usize>() * size_of::<Fr>();
            let feed = &mut self.memory.buffers.values;
            let mut rest = feed.push(context.uploader, bytes, &scalars(&Vec::from_iter(runs)))?.cast();
            let next = |ranks: &Range<usize>| {
                let values = rest.first(ranks.len());
                rest = rest.skip(ranks.len());
                values
            };
            ranks.iter().map(next).collect()
        };
        let points = self.points.as_ref().expect("a segment's bits come first").span.cast();
        let chunk =
            (tables.query_chunk(&context.key, segment.chunk.query, &segment.points), variables.end, points);
        for (partition, (ranks, values)) in ranks.into_iter().zip(values).enumerate() {
            let wide = (bitmaps.of(partition).wide(), ranks, values);
            self.memory.terms.stage(context.gpu, partition, wide, chunk)?;
        }
        Ok(())
    }
}

impl<C: Curve> Phase for WitnessSum<C> {
    fn is_done(&self) -> bool {
        self.ops.is_empty()
    }

    fn fetches_next(&self) -> bool {
        matches!(self.ops.front(), Some(Op::Bits(_)))
    }

    fn runs_ahead(&self) -> bool {
        let only_stages = matches!(self.ops.front(), Some(Op::Bits(_) | Op::ClearTerms(_) | Op::Stage(..)));
        only_stages && self.memory.buffers.points.ahead() > 1
    }

    fn step(&mut self, context: &mut Context) -> Result<Stage> {
        let (Memory { buffers, terms, msm }, gpu) = (&mut self.memory, context.gpu);
        let op = self.ops.pop_front().expect("a finished phase is not stepped");
        let stage = if matches!(op, Op::Bits(_) | Op::ReduceBits) { Stage::MsmBits } else { Stage::MsmWide };
        match op {
            Op::Clear => {
                gpu.zero(buffers.bits.buckets)?;
                msm.sum.clear(gpu)?;
            }
            Op::Bits(segment) => self.add_bits(context, &segment)?,
            Op::ClearTerms(count) => terms.clear(gpu, count)?,
            Op::Stage(segment, variables) => self.stage(context, &segment, variables)?,
            Op::Group(count) => {
                terms.group(gpu, count)?;
                msm.sum.await_scalars();
            }
            Op::Add(range) => msm.sum.add(
                gpu,
                Points::of::<C>(terms.points.slice(range.clone())),
                terms.scalars.slice(range),
            )?,
            Op::ReduceBits => buffers.bits.reduce(gpu, self.out.bits)?,
            Op::ReduceWide if msm.sum.reduce(gpu, self.out.wide.points)? => {}
            Op::ReduceWide => {
                msm.fall_back(gpu, &context.key.tuning);
                self.schedule(&context.key);
            }
        }
        if self.fetches_next() {
            self.memory.buffers.points.release(context.gpu)?;
            self.memory.buffers.values.release(context.gpu)?;
        }
        Ok(stage)
    }
}
