//! A batch under way.
//!
//! It runs in sections: one for each partition's quotient and sum over H, then one for all witnesses'
//! sums. Outlines have such a section each, which holds all of their wide values. A section holds the working
//! memory and lays it out afresh; between two sections the batch holds none of it.
//!
//! Where the witness sums' parameters must stream, their section gets memory of its own, and takes turns with the
//! partitions' steps that upload nothing.

mod h_sum;
mod held;
mod needs;
mod parameters;
mod quotient;
mod results;
mod section;
mod segment;
mod witness_sum;

use std::collections::{BTreeMap, VecDeque};

use held::HeldWitnesses;
pub(crate) use needs::memory_needs;
pub(crate) use parameters::Context;
use precast_groth16::residency::Claim;
use precast_groth16::{Assignment, KeyId, Outcome, Stage, Step};
use quotient::Quotient;
use results::Results;
use section::{Section, Work};

use crate::Result;
use crate::gpu::{Buffer, Event, Gpu, Stream};
use crate::outline::DeviceOutline;
use crate::range::pieces;

/// The steps that the host may be ahead of the device: enough that the device never waits for the host,
/// and few enough that urgent work does not wait long behind them.
const STEPS_IN_FLIGHT: usize = 2;

/// The most chunks of the witness sums that stream beside one step. Their feed has two buffers.
const MOST_CHUNKS_BESIDE_A_STEP: usize = 2;

/// A part of a section. A step only queues work on the device.
trait Phase: Send {
    fn is_done(&self) -> bool;
    fn step(&mut self, context: &mut Context) -> Result<Stage>;

    /// The steps that may be in flight once its last step is queued.
    fn steps_in_flight(&self) -> usize {
        STEPS_IN_FLIGHT
    }

    /// Whether its next step starts on another chunk of parameters.
    fn fetches_next(&self) -> bool {
        false
    }

    /// Whether its next step is one of a few brief ones that do not count as in flight. The host then gets far
    /// enough ahead to stream their parameters while the device is busy.
    fn runs_ahead(&self) -> bool {
        false
    }

    /// Once it is done: whether it has found that the partition can have no valid proof.
    fn is_hopeless(&self, _: &Gpu) -> Result<bool> {
        Ok(false)
    }
}

pub(crate) struct CudaBatch {
    pub(crate) key: KeyId,
    assignments: Vec<Assignment>,
    /// The sections that have not begun.
    pending: VecDeque<Work>,
    section: Option<Section>,
    /// The witness sums, while they run beside the partitions.
    overlapped: Option<Section>,
    /// The witnesses, if they stay on the device from their rows to their sums.
    held: Option<HeldWitnesses>,
    results: Results,
    _results_memory: Buffer,
    /// The stage, start and end of each step of a phase.
    times: Vec<(Stage, Event, Event)>,
    /// The ends of the batch's latest steps.
    in_flight: VecDeque<Event>,
}

impl CudaBatch {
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
            overlapped: None,
            held: None,
            times: Vec::new(),
            in_flight: VecDeque::new(),
        })
    }

    pub(crate) fn step(&mut self, context: &mut Context) -> Result<Step> {
        let mut section = match self.section.take() {
            Some(section) => section,
            None => match self.next_section(context)? {
                Some(section) => section,
                None => return self.finish(context).map(Step::Done),
            },
        };
        let runs_ahead = section.phases[0].runs_ahead();
        let stage = self.step_section(context, &mut section)?;
        if let (Some(held), Work::Partition(partition), Stage::MsmH) = (&mut self.held, &section.work, stage)
        {
            held.send_next(context.uploader, *partition)?;
        }

        let phase = section.phases.front();
        let most_in_flight = phase.map_or(STEPS_IN_FLIGHT, |phase| phase.steps_in_flight());
        let leaves_link_idle =
            matches!(stage, Stage::Ntt | Stage::MsmH) && !phase.is_some_and(|phase| phase.fetches_next());
        self.section = Some(section).filter(|section| !section.phases.is_empty());
        if !runs_ahead {
            self.in_flight.push_back(context.gpu.record(Stream::Compute)?);
        }
        while self.in_flight.len() > most_in_flight {
            self.in_flight.pop_front().as_ref().map_or(Ok(()), Event::wait)?;
        }
        if leaves_link_idle {
            self.stream_while_ahead(context, stage)?;
        }
        Ok(Step::Running { stage, switchable: self.section.is_none() })
    }

    fn step_section(&mut self, context: &mut Context, section: &mut Section) -> Result<Stage> {
        let start = context.gpu.record(Stream::Compute)?;
        let stage = section.phases[0].step(context)?;
        self.times.push((stage, start, context.gpu.record(Stream::Compute)?));
        if let Some(phase) = section.phases.pop_front_if(|phase| phase.is_done())
            && let Work::Partition(partition) = section.work
            && phase.is_hopeless(context.gpu)?
        {
            section.phases.clear();
            self.results.h[partition].windows = None;
            self.pending.retain(|work| *work != Work::Witnesses(partition..partition + 1));
        }
        Ok(stage)
    }

    /// Goes on with the overlapped witness sums while the device has work enough to hide their uploads.
    fn stream_while_ahead(&mut self, context: &mut Context, stage: Stage) -> Result<()> {
        // One step of the sum over H outlasts an upload, where it takes two passes of an NTT.
        let cover = if stage == Stage::MsmH { self.in_flight.len() - 1 } else { 0 };
        for _ in 0..MOST_CHUNKS_BESIDE_A_STEP {
            if self.overlapped.is_none() || self.in_flight[cover].is_reached()? {
                break;
            }
            self.step_overlapped(context)?;
        }
        Ok(())
    }

    /// Takes the overlapped witness sums through one chunk.
    fn step_overlapped(&mut self, context: &mut Context) -> Result<()> {
        let Some(mut section) = self.overlapped.take() else { return Ok(()) };
        while !section.phases.is_empty() {
            self.step_section(context, &mut section)?;
            if section.phases.front().is_some_and(|phase| phase.fetches_next()) {
                break;
            }
        }
        self.overlapped = Some(section);
        Ok(())
    }

    fn finish(&self, context: &mut Context) -> Result<Outcome> {
        context.check_points()?;
        let mut stages = BTreeMap::new();
        for (stage, start, end) in &self.times {
            *stages.entry(*stage).or_default() += end.since(start)?;
        }
        Ok(Outcome::new(
            self.results.read(context.gpu, Quotient::scale(&context.key))?,
            stages.into_iter().collect(),
        ))
    }
}
