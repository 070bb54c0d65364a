//! A batch under way.
//!
//! It runs in sections: one for each partition's quotient and sum over H, then one for all witnesses'
//! sums. A section holds the working memory and lays it out afresh; between two the batch holds none.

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
use witness_sum::{UploadBitmaps, WitnessSum, Witnesses};

use crate::Result;
use crate::gpu::{Arena, Buffer, Lane, Mark};
use crate::key::{Key, Tables};
use crate::residency::Claim;
use crate::variables::Bitmaps;

/// The steps that the host may be ahead of the device: enough that the device never waits for the host,
/// and few enough that urgent work does not wait long behind them.
const STEPS_AHEAD: usize = 2;

/// A part of a section. A step only queues work on the device.
trait Phase: Send {
    fn is_done(&self) -> bool;
    fn step(&mut self, context: &mut Context) -> Result<Stage>;
}

struct Section {
    phases: VecDeque<Box<dyn Phase>>,
    _workspace: Arc<Buffer>,
}

pub(crate) struct Batch {
    pub(crate) key: KeyId,
    assignments: Arc<[Assignment]>,
    /// The sections that have been planned.
    planned: usize,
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
        Ok(Self {
            key: context.id,
            results: Results::new(&mut memory.arena(), assignments.len()),
            _results_memory: memory,
            assignments: assignments.into(),
            planned: 0,
            section: None,
            steps: Vec::new(),
        })
    }

    pub(crate) fn step(&mut self, context: &mut Context) -> Result<Step> {
        let mut section = match self.section.take() {
            Some(section) => section,
            None if self.planned > self.assignments.len() => return self.finish(context).map(Step::Done),
            None => self.plan_section(context)?,
        };
        let start = context.gpu.mark(Lane::Compute)?;
        let stage = section.phases[0].step(context)?;
        self.steps.push((stage, start, context.gpu.mark(Lane::Compute)?));
        section.phases.pop_front_if(|phase| phase.is_done());
        self.section = Some(section).filter(|section| !section.phases.is_empty());
        if let Some((_, _, end)) = self.steps.iter().nth_back(STEPS_AHEAD) {
            end.wait()?;
        }
        Ok(Step::Running { stage, switchable: self.section.is_none() })
    }

    fn plan_section(&mut self, context: &mut Context) -> Result<Section> {
        let tables = context.residency.tables(self.key, context.uploader)?;
        let busy = ProverError::Misuse("another batch holds the working memory");
        let workspace = context.residency.workspace(self.key)?.ok_or(busy)?;
        let phases = if self.planned < self.assignments.len() {
            self.plan_partition(workspace.arena(), &context.key, &tables)
        } else {
            self.plan_witness_sums(workspace.arena(), &context.key, tables)
        };
        self.planned += 1;
        Ok(Section { phases: phases.into(), _workspace: workspace })
    }

    fn plan_partition(&mut self, mut arena: Arena, key: &Key, tables: &Arc<Tables>) -> Vec<Box<dyn Phase>> {
        let h = arena.take(key.shape().domain());
        vec![
            Box::new(Quotient::new(arena, key, tables, &self.assignments[self.planned], h)),
            Box::new(HSum::new(arena, key, h, &mut self.results.h[self.planned])),
        ]
    }

    fn plan_witness_sums(&mut self, mut arena: Arena, key: &Key, tables: Arc<Tables>) -> Vec<Box<dyn Phase>> {
        let (batch, bitmaps) =
            (self.assignments.clone(), Bitmaps::new(&mut arena, key.shape(), self.assignments.len()));
        let witnesses = Witnesses { batch: batch.clone(), bitmaps, tables };
        let mut phases: Vec<Box<dyn Phase>> = vec![Box::new(UploadBitmaps { batch, bitmaps, next: 0 })];
        let needs_b1 = self.assignments.iter().any(Assignment::needs_b1);
        let queries = [Query::L, Query::A].into_iter().chain(needs_b1.then_some(Query::B1));
        for (query, out) in queries.zip(&mut self.results.g1) {
            phases.push(Box::new(WitnessSum::new(arena, key, query, witnesses.clone(), out)));
        }
        phases.push(Box::new(WitnessSum::new(arena, key, Query::B2, witnesses, &mut self.results.b2)));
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
