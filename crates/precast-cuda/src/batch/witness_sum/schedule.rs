//! The order of work in the witnesses' sums over one query.

use std::collections::VecDeque;
use std::ops::Range;

use precast_groth16::Assignment;

use crate::batch::segment::Segment;
use crate::key::LoadedKey;
use crate::range::pieces;
use crate::variables::Layout;

pub(super) enum Op {
    Clear,
    /// Also fetches the segment's points, for the staging that follows.
    Bits(Segment),
    /// Empties the room for this many terms.
    ClearTerms(usize),
    /// Stages every partition's wide values among these variables of the segment.
    Stage(Segment, Range<usize>),
    /// Groups this many terms.
    Group(usize),
    /// Adds these terms to their buckets.
    Add(Range<usize>),
    ReduceBits,
    ReduceWide,
}

/// What the memory holds at once.
#[derive(Clone, Copy)]
pub(super) struct Capacity {
    /// Wide values on their way to being staged, of all partitions together.
    pub(super) values: usize,
    /// Staged terms of each partition.
    pub(super) terms: usize,
    /// Terms in a pass, of all partitions together.
    pub(super) pass: usize,
}

/// The ranks of each partition's wide values among `variables`.
pub(super) fn ranks(batch: &[Assignment], variables: &Range<usize>) -> Vec<Range<usize>> {
    let of = |layout: Layout| layout.rank(variables.start)..layout.rank(variables.end);
    batch.iter().map(Layout::of).map(of).collect()
}

pub(super) struct Scheduler<'a> {
    key: &'a LoadedKey,
    batch: &'a [Assignment],
    capacity: Capacity,
    ops: VecDeque<Op>,
    /// The place of the last `ClearTerms`, and the most terms that a partition can have staged since.
    staging: Option<(usize, usize)>,
}

impl<'a> Scheduler<'a> {
    pub(super) fn plan(
        key: &'a LoadedKey,
        segments: &[Segment],
        batch: &'a [Assignment],
        capacity: Capacity,
    ) -> VecDeque<Op> {
        let mut scheduler = Self { key, batch, capacity, ops: [Op::Clear].into(), staging: None };
        for segment in segments {
            scheduler.ops.push_back(Op::Bits(segment.clone()));
            scheduler.stage(segment, key.variable_range(segment.chunk.query, &segment.points));
        }
        scheduler.add_staged();
        scheduler.ops.extend([Op::ReduceBits, Op::ReduceWide]);
        scheduler.ops
    }

    /// Halves `variables` until their values and their terms fit. Those of a single variable always do.
    fn stage(&mut self, segment: &Segment, variables: Range<usize>) {
        let counts: Vec<_> = ranks(self.batch, &variables).iter().map(Range::len).collect();
        let points = self.key.points_among(segment.chunk.query, &variables).len();
        let terms = counts.iter().copied().max().unwrap_or(0).min(points);
        if terms == 0 {
            return;
        }
        let free = self.capacity.terms - self.staging.map_or(0, |(_, staged)| staged);
        // What is staged is added once it fills most of the room: passes that are not full waste time.
        if terms > free && free <= self.capacity.terms / 16 {
            self.add_staged();
            return self.stage(segment, variables);
        }
        if terms > free || counts.iter().sum::<usize>() > self.capacity.values {
            let middle = variables.start.midpoint(variables.end);
            self.stage(segment, variables.start..middle);
            return self.stage(segment, middle..variables.end);
        }
        let (_, staged) = self.staging.get_or_insert_with(|| {
            self.ops.push_back(Op::ClearTerms(0));
            (self.ops.len() - 1, 0)
        });
        *staged += terms;
        self.ops.push_back(Op::Stage(segment.clone(), variables));
    }

    fn add_staged(&mut self) {
        let Some((place, each)) = self.staging.take() else { return };
        let terms = each * self.batch.len();
        self.ops[place] = Op::ClearTerms(terms);
        self.ops.push_back(Op::Group(terms));
        self.ops.extend(pieces(0..terms, self.capacity.pass).map(Op::Add));
    }
}
