//! A batch's sections: which comes next, which memory it gets, and what its phases are.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use precast_groth16::{Assignment, ProverError, Stage};
use precast_srs::Query;

use super::h_sum::HSum;
use super::held::HeldWitnesses;
use super::quotient::Quotient;
use super::witness_sum::{WitnessSum, Witnesses};
use super::{Context, CudaBatch, Phase, needs};
use crate::Result;
use crate::gpu::{Arena, Buffer};
use crate::key::{LoadedKey, Tables};

/// The fewest partitions whose NTTs can hide much of the witness sums' streaming.
const LEAST_TO_OVERLAP: usize = 4;

/// What a section does, and for which partitions.
#[derive(PartialEq)]
pub(super) enum Work {
    Partition(usize),
    Witnesses(Range<usize>),
}

pub(super) struct Section {
    pub(super) work: Work,
    pub(super) phases: VecDeque<Box<dyn Phase>>,
    _memory: Arc<Buffer>,
}

impl CudaBatch {
    /// `None` once all are done.
    pub(super) fn next_section(&mut self, context: &mut Context) -> Result<Option<Section>> {
        let Some(work) = self.pending.pop_front() else {
            return Ok(self.overlapped.take_if(|section| !section.phases.is_empty()));
        };
        let busy = ProverError::Misuse("another batch holds the working memory");
        let tables = context.residency.tables(self.key, context.uploader)?;
        let workspace = context.residency.workspace(self.key)?.ok_or(busy)?;
        let shares_sums = self.pending.back() == Some(&Work::Witnesses(0..self.assignments.len()));
        if work == Work::Partition(0) && shares_sums {
            self.overlap(context, &tables)?;
            if self.overlapped.is_none() {
                self.held = HeldWitnesses::new(context, &tables, &self.assignments)?;
            }
        }
        Ok(Some(self.plan_section(work, workspace, context, &tables)))
    }

    /// Moves the witness sums beside the partitions, if there is memory for it. They must share one section.
    fn overlap(&mut self, context: &mut Context, tables: &Arc<Tables>) -> Result<()> {
        let count = self.assignments.len();
        if count < LEAST_TO_OVERLAP {
            return Ok(());
        }
        let least = needs::least_for_witness_sums(&context.key, count);
        if let Some(memory) = context.residency.room_for_overlap(self.key, least)?
            && let Some(work) = self.pending.pop_back()
        {
            self.overlapped = Some(self.plan_section(work, Arc::new(memory), context, tables));
        }
        Ok(())
    }

    fn plan_section(
        &mut self,
        work: Work,
        memory: Arc<Buffer>,
        context: &Context,
        tables: &Arc<Tables>,
    ) -> Section {
        let phases = match &work {
            Work::Partition(partition) => self.plan_partition(memory.arena(), context, tables, *partition),
            Work::Witnesses(partitions) => {
                self.plan_witness_sums(memory.arena(), &context.key, tables.clone(), partitions.clone())
            }
        };
        Section { work, phases: phases.into(), _memory: memory }
    }

    fn plan_partition(
        &mut self,
        mut arena: Arena,
        context: &Context,
        tables: &Arc<Tables>,
        partition: usize,
    ) -> Vec<Box<dyn Phase>> {
        let key = &context.key;
        let is_resident = |chunk| context.residency.chunk(context.id, chunk).is_some();
        let mut phases =
            Vec::from_iter(self.held.as_mut().and_then(|held| held.arrival(arena, key, partition)));
        let held = self.held.as_ref().and_then(|held| held.witnesses.of(partition));
        let h = arena.take(key.shape().domain());
        phases.push(Box::new(Quotient::new(arena, key, tables, &self.assignments[partition], held, h)));
        phases.push(Box::new(HSum::new(arena, key, &is_resident, h, &mut self.results.h[partition])));
        phases
    }

    fn plan_witness_sums(
        &mut self,
        mut arena: Arena,
        key: &LoadedKey,
        tables: Arc<Tables>,
        partitions: Range<usize>,
    ) -> Vec<Box<dyn Phase>> {
        let results = &mut self.results.witnesses[partitions.start / partitions.len()];
        let batch = &self.assignments[partitions];
        let mut phases = Vec::new();
        let witnesses = self.held.as_ref().map(|held| held.witnesses.clone()).unwrap_or_else(|| {
            let witnesses = Witnesses::for_sums(&mut arena, key, tables, batch);
            phases.extend((0..batch.len()).map(|index| witnesses.arrival(arena, key, index, Stage::MsmWide)));
            witnesses
        });
        let needs_b1 = batch.iter().any(Assignment::needs_b1);
        let queries = [Query::L, Query::A].into_iter().chain(needs_b1.then_some(Query::B1));
        for (query, out) in queries.zip(&mut results.g1) {
            phases.push(Box::new(WitnessSum::new(arena, key, query, witnesses.clone(), out)));
        }
        phases.push(Box::new(WitnessSum::new(arena, key, Query::B2, witnesses, &mut results.b2)));
        phases
    }
}
