//! A batch under way.
//!
//! It runs in sections: one for each partition's quotient and sum over H, then one for all witnesses'
//! sums. Outlines have such a section each, which holds all of their wide values. A section holds the working memory and lays it out afresh; between two the batch holds none.

mod h_sum;
mod needs;
mod parameters;
mod quotient;
mod results;
mod witness_sum;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use h_sum::HSum;
pub(crate) use needs::Needs;
pub(crate) use parameters::Context;
use precast_groth16::{Assignment, KeyId, Outcome, ProverError, Stage, Step};
use precast_srs::Query;
use quotient::Quotient;
use results::Results;
use witness_sum::{WitnessSum, Witnesses};

use crate::Result;
use crate::gpu::{Arena, Buffer, Gpu, Lane, Mark};
use crate::key::{Key, Tables};
use crate::outline::DeviceOutline;
use crate::residency::Claim;

/// The steps that the host may be ahead of the device: enough that the device never waits for the host,
/// and few enough that urgent work does not wait long behind them.
const STEPS_AHEAD: usize = 2;

/// A part of a section. A step only queues work on the device.
trait Phase: Send {
    fn is_done(&self) -> bool;
    fn step(&mut self, context: &mut Context) -> Result<Stage>;

    /// Once it is done: whether it has found that the partition can have no valid proof.
    fn is_hopeless(&self, _: &Gpu) -> Result<bool> {
        Ok(false)
    }
}

/// What a section does, and for which partitions.
#[derive(PartialEq)]
enum Work {
    Partition(usize),
    Witnesses(Range<usize>),
}

struct Section {
    work: Work,
    phases: VecDeque<Box<dyn Phase>>,
    _workspace: Arc<Buffer>,
}

pub(crate) struct Batch {
    pub(crate) key: KeyId,
    assignments: Vec<Assignment>,
    /// The sections that have not begun.
    pending: VecDeque<Work>,
    section: Option<Section>,
    results: Results,
    _results_memory: Buffer,
    /// Each step's stage, start and end.
    steps: Vec<(Stage, Mark, Mark)>,
}

impl Batch {
    pub(crate) fn new(context: &mut Context, assignments: Vec<Assignment>) -> Result<Self> {
        context.key.proving.check(&assignments)?;
        let memory =
            context.residency.allocate(context.id, Results::size(assignments.len()), Claim::Anything)?;
        let count = assignments.len();
        let has_outline = assignments.iter().any(|one| DeviceOutline::wanted(&context.key, one).is_some());
        let together = if has_outline { 1 } else { count };
        Ok(Self {
            key: context.id,
            results: Results::new(&mut memory.arena(), count, together),
            _results_memory: memory,
            assignments,
            pending: (0..count)
                .map(Work::Partition)
                .chain(pieces(0..count, together).map(Work::Witnesses))
                .collect(),
            section: None,
            steps: Vec::new(),
        })
    }

    pub(crate) fn step(&mut self, context: &mut Context) -> Result<Step> {
        let mut section = match self.section.take() {
            Some(section) => section,
            None => match self.pending.pop_front() {
                Some(work) => self.plan_section(context, work)?,
                None => return self.finish(context).map(Step::Done),
            },
        };
        let start = context.gpu.mark(Lane::Compute)?;
        let stage = section.phases[0].step(context)?;
        self.steps.push((stage, start, context.gpu.mark(Lane::Compute)?));
        if let Some(phase) = section.phases.pop_front_if(|phase| phase.is_done())
            && let Work::Partition(partition) = section.work
            && phase.is_hopeless(context.gpu)?
        {
            section.phases.clear();
            self.results.h[partition].windows = None;
            self.pending.retain(|work| *work != Work::Witnesses(partition..partition + 1));
        }
        self.section = Some(section).filter(|section| !section.phases.is_empty());
        if let Some((_, _, end)) = self.steps.iter().nth_back(STEPS_AHEAD) {
            end.wait()?;
        }
        Ok(Step::Running { stage, switchable: self.section.is_none() })
    }

    fn plan_section(&mut self, context: &mut Context, work: Work) -> Result<Section> {
        let tables = context.residency.tables(self.key, context.uploader)?;
        let busy = ProverError::Misuse("another batch holds the working memory");
        let workspace = context.residency.workspace(self.key)?.ok_or(busy)?;
        let (arena, key) = (workspace.arena(), &context.key);
        let phases = match &work {
            Work::Partition(partition) => self.plan_partition(arena, key, &tables, *partition),
            Work::Witnesses(partitions) => self.plan_witness_sums(arena, key, tables, partitions.clone()),
        };
        Ok(Section { work, phases: phases.into(), _workspace: workspace })
    }

    fn plan_partition(
        &mut self,
        mut arena: Arena,
        key: &Key,
        tables: &Arc<Tables>,
        partition: usize,
    ) -> Vec<Box<dyn Phase>> {
        let h = arena.take(key.shape().domain());
        vec![
            Box::new(Quotient::new(arena, key, tables, &self.assignments[partition], h)),
            Box::new(HSum::new(arena, key, h, &mut self.results.h[partition])),
        ]
    }

    fn plan_witness_sums(
        &mut self,
        mut arena: Arena,
        key: &Key,
        tables: Arc<Tables>,
        partitions: Range<usize>,
    ) -> Vec<Box<dyn Phase>> {
        let results = &mut self.results.witnesses[partitions.start / partitions.len()];
        let batch = &self.assignments[partitions];
        let (witnesses, upload) = Witnesses::new(&mut arena, key, tables, batch);
        let needs_b1 = batch.iter().any(Assignment::needs_b1);
        let queries = [Query::L, Query::A].into_iter().chain(needs_b1.then_some(Query::B1));
        let mut phases = vec![upload];
        for (query, out) in queries.zip(&mut results.g1) {
            phases.push(Box::new(WitnessSum::new(arena, key, query, witnesses.clone(), out)));
        }
        phases.push(Box::new(WitnessSum::new(arena, key, Query::B2, witnesses, &mut results.b2)));
        phases
    }

    fn finish(&self, context: &mut Context) -> Result<Outcome> {
        context.check_points()?;
        let mut stages = BTreeMap::new();
        for (stage, start, end) in &self.steps {
            *stages.entry(*stage).or_default() += end.since(start)?;
        }
        Ok(Outcome::new(
            self.results.read(context.gpu, Quotient::scale(&context.key))?,
            stages.into_iter().collect(),
        ))
    }
}

/// Cuts `range` into pieces of at most `size`.
fn pieces(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}
