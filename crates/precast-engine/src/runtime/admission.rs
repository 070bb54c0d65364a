//! How requests become jobs, and how callers leave them.

use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use precast_filecoin::{CircuitId, Priority, Request};

use super::live::{Activity, Live};
use super::registry::Fingerprint;
use super::{Core, Intake, State, lock};
use crate::error::guarded;
use crate::job::Ticket;
use crate::scheduler::{Event, Lane, Spec};
use crate::source::Task;
use crate::{EngineError, Job, PartitionState, Refusal};

const MAX_ID_BYTES: usize = 1024;

/// A request's labels, which are no part of its identity, and its claim on the queue.
struct Arrival {
    id: String,
    level: u32,
    lane: Lane,
    bytes: u64,
    submitted: Duration,
    fingerprint: Fingerprint,
}

impl Core {
    pub(crate) fn submit(self: &Arc<Self>, mut request: Request) -> Result<Job, Refusal> {
        let id = std::mem::take(&mut request.request_id);
        let kind = request.proof_kind;
        self.admit(&id, request).inspect_err(|Refusal { error, .. }| {
            if let EngineError::Internal(_) = error {
                lock(&self.state).note_defect(error);
            }
            self.report_refusal(&id, kind, error);
        })
    }

    /// Locks the state for a caller. Only one caller of each lane waits at that lock, so a flood in one lane
    /// delays neither the other lanes nor the engine's own threads.
    fn lock_in_turn(&self, lane: Lane) -> MutexGuard<'_, State> {
        let _turn = lock(&self.turnstiles[lane as usize]);
        lock(&self.state)
    }

    fn admit(self: &Arc<Self>, id: &str, mut request: Request) -> Result<Job, Refusal> {
        let arrival = self.identify(id, &mut request)?;
        {
            let mut state = self.lock_in_turn(arrival.lane);
            if let Some(job) = self.share(&mut state, &arrival) {
                return Ok(job);
            }
            state.check_open(arrival.lane)?;
            state.scheduler.budget().reserve(arrival.lane, arrival.bytes)?;
        }
        let parsed = self
            .pools
            .for_checks(arrival.lane)
            .install(|| self.timed("parse", &arrival.id, || guarded("parsing", || self.parse(request))).0);

        let mut state = self.lock_in_turn(arrival.lane);
        // An equal request may have come in meanwhile.
        let twin = self.share(&mut state, &arrival);
        let shared = twin.is_some();
        let job = twin.map_or_else(|| Ok(self.enqueue_request(&mut state, &arrival, parsed?)?), Ok);
        if shared || job.is_err() {
            state.scheduler.budget().release(arrival.lane, arrival.bytes);
        }
        job
    }

    fn identify(&self, id: &str, request: &mut Request) -> Result<Arrival, EngineError> {
        let submitted = self.now();
        if id.len() > MAX_ID_BYTES {
            let length = id.len();
            return Err(EngineError::BadInput(format!("request_id has {length} bytes; the limit is 1 KiB")));
        }
        // Kinds are ranked by their lanes, so a default priority only has to match what Curio sends.
        let lane = request.proof_kind.map_or(Lane::Sealing, Lane::of);
        let priority = request.priority.take().unwrap_or(match lane {
            Lane::Winning => Priority::Critical,
            Lane::Window => Priority::High,
            Lane::Sealing => Priority::Normal,
        });
        let (bytes, fingerprint) = (request.payload_bytes() as u64, Fingerprint::of(request));
        Ok(Arrival { id: id.to_owned(), level: priority as u32, lane, bytes, submitted, fingerprint })
    }

    fn parse(&self, request: Request) -> Result<Arc<dyn Task>, Refusal> {
        let task = self.source.parse(&request)?;
        if !lock(&self.state).keys.contains_key(&task.circuit()) {
            self.source.check(task.circuit())?;
        }
        Ok(task)
    }

    /// Joins the unanswered job that has the same contents, if there is one.
    fn share(self: &Arc<Self>, state: &mut State, arrival: &Arrival) -> Option<Job> {
        let no = state.registry.twin(&arrival.fingerprint)?;
        let live = state.jobs.get_mut(&no)?;
        live.callers += 1;
        let ticket = live.ticket.clone();
        self.apply(state, Event::Promote(no, arrival.level));
        Some(Job::of_caller(self, ticket, state.scheduler.position(no)))
    }

    fn enqueue_request(
        self: &Arc<Self>,
        state: &mut State,
        arrival: &Arrival,
        task: Arc<dyn Task>,
    ) -> Result<Job, EngineError> {
        let circuit = task.circuit();
        let ticket = state.registry.ticket(state.next_job, &arrival.id, circuit, self.now());
        let mut live = Live::new(ticket, Some(task), arrival.submitted);
        live.fingerprint = Some(arrival.fingerprint.clone());
        live.record(Activity::Parse, [arrival.submitted, self.now()]);
        let spec = Spec { level: arrival.level, request_bytes: arrival.bytes, ..self.spec(&live) };
        self.enqueue(state, live, spec)
    }

    /// Queues work of the engine's own: a preload, or with a task a proof on one device.
    pub(super) fn submit_own(
        self: &Arc<Self>,
        circuit: CircuitId,
        proof: Option<(Arc<dyn Task>, usize)>,
    ) -> Result<Job, EngineError> {
        let ((task, only_on), lane) = (proof.unzip(), Lane::of(circuit.kind()));
        let mut state = lock(&self.state);
        state.scheduler.budget().reserve(lane, 0)?;
        let live =
            Live::new(Ticket::new(state.next_job, format!("preload {circuit}"), circuit), task, self.now());
        let spec = Spec { only_on, ..self.spec(&live) };
        self.enqueue(&mut state, live, spec).inspect_err(|_| state.scheduler.budget().release(lane, 0))
    }

    fn spec(&self, live: &Live) -> Spec {
        let circuit = live.ticket.circuit;
        Spec {
            circuit,
            level: Priority::Normal as u32,
            partitions: live.parts.len(),
            request_bytes: 0,
            footprint: self.source.footprint(circuit),
            only_on: None,
        }
    }

    fn enqueue(self: &Arc<Self>, state: &mut State, live: Live, spec: Spec) -> Result<Job, EngineError> {
        state.check_open(Lane::of(spec.circuit.kind()))?;
        let ticket = live.ticket.clone();
        let actions = state.scheduler.submit(self.now(), ticket.no, spec)?;
        state.next_job += 1;
        if let Some(fingerprint) = &live.fingerprint {
            state.registry.insert(fingerprint.clone(), ticket.clone());
        }
        state.jobs.insert(ticket.no, live);
        self.perform(state, actions);
        let position = state.scheduler.position(ticket.no);
        Ok(Job::of_caller(self, ticket, position))
    }

    pub(crate) fn find(self: &Arc<Self>, id: &str) -> Option<Job> {
        let mut state = lock(&self.state);
        let ticket = state.registry.find(id, self.now())?;
        let position = state.scheduler.position(ticket.no);
        Some(Job::of_watcher(self, ticket, position))
    }

    pub(crate) fn cancel(self: &Arc<Self>, id: &str) -> Option<bool> {
        let mut state = lock(&self.state);
        let ticket = state.registry.find(id, self.now())?;
        let begun = state.scheduler.parts(ticket.no).any(|part| part != PartitionState::Pending);
        let running = begun && !ticket.has_ended();
        self.apply(&mut state, Event::Cancel(ticket.no));
        Some(running)
    }

    pub(crate) fn withdraw(self: &Arc<Self>, ticket: &Ticket) {
        let no = ticket.no;
        let mut state = self.lock_in_turn(Lane::of(ticket.circuit.kind()));
        let Some(live) = state.jobs.get_mut(&no) else { return };
        live.callers -= 1;
        if live.callers == 0 {
            self.apply(&mut state, Event::Cancel(no));
        }
    }
}

impl State {
    fn check_open(&self, lane: Lane) -> Result<(), EngineError> {
        if let Some(reason) = self.scheduler.halted() {
            return Err(reason.clone());
        }
        let refused = match self.intake {
            Intake::Nothing => "work",
            Intake::PostOnly if lane == Lane::Sealing => "sealing work",
            _ => return Ok(()),
        };
        Err(EngineError::Unavailable(format!("the prover is draining and takes no new {refused}")))
    }
}
