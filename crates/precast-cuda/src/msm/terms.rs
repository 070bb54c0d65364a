//! Gathers wide values and their points, and groups the equal values. `cuda/msm/terms.cuh` explains it.

use std::ops::Range;

use crate::Result;
use crate::gpu::{Arena, Gpu, Span};
use crate::kernels::{
    self, Fr, GroupTerms, MOST_TERMS, MergeGroups, ORDERED_RUN, OrderGroups, QueryChunk, RankedBits,
    StageTerms, TermGroups,
};
use crate::points::{Affine, Curve};

/// Room for the interleaved terms of several sums.
pub(crate) struct Terms<C: Curve> {
    sums: usize,
    pub(crate) scalars: Span<Fr>,
    pub(crate) points: Span<Affine<C>>,
    /// Each sum's terms so far, then the number of leaders.
    counts: Span<u32>,
    /// For each term: two slots of the hash table, its followers, and its link.
    grouping: Span<u32>,
    leaders: Span<u32>,
}

impl<C: Curve> Terms<C> {
    /// Room for `each` terms of each of `sums` sums.
    pub(crate) fn new(arena: &mut Arena, sums: usize, each: usize) -> Self {
        let terms = sums * each;
        assert!(terms <= MOST_TERMS);
        Self {
            sums,
            scalars: arena.take(terms),
            points: arena.take(terms),
            counts: arena.take(sums + 1),
            grouping: arena.take(4 * terms),
            leaders: arena.take(terms / 2),
        }
    }

    /// Empties the room for the first `terms` terms.
    pub(crate) fn clear(&self, gpu: &Gpu, terms: usize) -> Result<()> {
        gpu.zero(self.counts)?;
        gpu.zero(self.scalars.first(terms))
    }

    /// Appends to sum `sum` the terms of `values`. They are the wide values of the ranks `ranks`, whose variables
    /// lie in `chunk`, before `end_variable`.
    pub(crate) fn stage(
        &self,
        gpu: &Gpu,
        sum: usize,
        (wide, ranks, values): (RankedBits, Range<usize>, Span<Fr>),
        (chunk, end_variable, chunk_points): (QueryChunk, usize, Span<Affine<C>>),
    ) -> Result<()> {
        let arguments = StageTerms {
            chunk,
            wide,
            values: values.first(ranks.len()).ptr(),
            chunk_points: chunk_points.ptr(),
            scalars: self.scalars.ptr(),
            points: self.points.ptr(),
            count: self.counts.skip(sum).ptr(),
            first_value: ranks.start as u32,
            end_variable: end_variable as u32,
            sum: sum as u32,
            sums: self.sums as u32,
        };
        gpu.launch(C::STAGE_TERMS, ranks.len(), arguments)
    }

    /// Replaces those of the first `terms` terms that have equal scalars by one.
    pub(crate) fn group(&self, gpu: &Gpu, terms: usize) -> Result<()> {
        let grouping = self.grouping.first(4 * terms);
        gpu.zero(grouping)?;
        let groups = TermGroups {
            links: grouping.skip(3 * terms).ptr(),
            followers: grouping.skip(2 * terms).ptr(),
            leaders: self.leaders.ptr(),
            leader_count: self.counts.skip(self.sums).ptr(),
        };
        let arguments = GroupTerms {
            groups,
            scalars: self.scalars.ptr(),
            table: grouping.ptr(),
            slots: 2 * terms as u32,
            sums: self.sums as u32,
        };
        gpu.launch(kernels::GROUP_TERMS, terms, arguments)?;
        gpu.launch(kernels::ORDER_GROUPS, (terms / 2).div_ceil(ORDERED_RUN), OrderGroups { groups })?;
        let arguments = MergeGroups { groups, scalars: self.scalars.ptr(), points: self.points.ptr() };
        gpu.launch(C::MERGE_GROUPS, terms / 2, arguments)
    }
}
