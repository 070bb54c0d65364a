//! How requests become jobs, and how callers leave them.

use std::sync::mpsc::channel;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use precast_filecoin::{CircuitId, Kind, Priority, Request, Statement};

use super::live::{Activity, Live};
use super::registry::Fingerprint;
use super::{Core, Intake, State, lock};
use crate::error::guarded;
use crate::job::Ticket;
use crate::scheduler::{Event, Lane, Spec};
use crate::source::{Source, Task};
use crate::{EngineError, Job, PartitionState, Refusal, SubmitOptions};

const MAX_ID_BYTES: usize = 1024;

/// A request's labels, which are no part of its identity, and its claim on the queue.
#[derive(Clone)]
struct Arrival {
    id: String,
    level: u32,
    lane: Lane,
    bytes: u64,
    submitted: Duration,
    fingerprint: Fingerprint,
    wait_for_room: bool,
}

/// Turns what was submitted into a task.
type Parse = Box<dyn FnOnce(&dyn Source) -> Result<Arc<dyn Task>, Refusal> + Send>;

impl Arrival {
    fn new(
        kind: Option<Kind>,
        options: SubmitOptions,
        bytes: usize,
        fingerprint: Fingerprint,
        submitted: Duration,
    ) -> Self {
        // Kinds are ranked by their lanes, so a default priority only has to match what Curio sends.
        let lane = kind.map_or(Lane::Sealing, Lane::of);
        let priority = options.priority.unwrap_or(match lane {
            Lane::Winning => Priority::Critical,
            Lane::Window => Priority::High,
            Lane::Sealing => Priority::Normal,
        });
        Self {
            id: options.request_id.unwrap_or_default(),
            level: priority as u32,
            lane,
            bytes: bytes as u64,
            submitted,
            fingerprint,
            wait_for_room: options.wait_for_room,
        }
    }
}

/// A request that has been parsed and checked.
enum Examined {
    /// It is valid, and has no job yet.
    Valid(Arc<dyn Task>),
    /// Its job was started beside the check, which gave this verdict.
    Started(Arc<Ticket>, Result<(), Refusal>),
}

impl Core {
    pub(crate) fn submit(
        self: &Arc<Self>,
        mut request: Request,
        mut options: SubmitOptions,
    ) -> Result<Job, Refusal> {
        let submitted = self.now();
        options.request_id.get_or_insert(std::mem::take(&mut request.request_id));
        options.priority = options.priority.or(request.priority.take());
        let kind = request.proof_kind;
        let arrival =
            Arrival::new(kind, options, request.payload_bytes(), Fingerprint::of(&request), submitted);
        self.submit_arrival(kind, &arrival, Box::new(move |source| source.parse(&request)))
    }

    pub(crate) fn submit_statement(
        self: &Arc<Self>,
        statement: Statement,
        bytes: usize,
        options: SubmitOptions,
    ) -> Result<Job, Refusal> {
        let kind = Some(statement.circuit().kind());
        let arrival = Arrival::new(kind, options, bytes, Fingerprint::unique(), self.now());
        self.submit_arrival(kind, &arrival, Box::new(move |source| source.adopt(statement)))
    }

    fn submit_arrival(
        self: &Arc<Self>,
        kind: Option<Kind>,
        arrival: &Arrival,
        parse: Parse,
    ) -> Result<Job, Refusal> {
        let admitted = self.supervise("admitting a request", || self.admit(arrival, parse));
        admitted.unwrap_or_else(|failure| Err(failure.into())).inspect_err(|Refusal { error, .. }| {
            if let EngineError::Internal(_) = error {
                lock(&self.state).problems.note_defect(error, self.now());
            }
            self.report_refusal(&arrival.id, kind, error);
        })
    }

    /// Locks the state for a caller. Only one caller of each lane waits at that lock, so a flood in one lane
    /// delays neither the other lanes nor the engine's own threads.
    fn lock_in_turn(&self, lane: Lane) -> MutexGuard<'_, State> {
        let _turn = lock(&self.turnstiles[lane as usize]);
        lock(&self.state)
    }

    fn admit(self: &Arc<Self>, arrival: &Arrival, parse: Parse) -> Result<Job, Refusal> {
        let length = arrival.id.len();
        if length > MAX_ID_BYTES {
            return Err(
                EngineError::BadInput(format!("request_id has {length} bytes; the limit is 1 KiB")).into()
            );
        }
        if let Some(shared) = self.share_or_reserve(arrival)? {
            return Ok(shared);
        }
        let examined = self.examine_in_pool(arrival, parse);

        let mut state = self.lock_in_turn(arrival.lane);
        let release = |state: &mut State| {
            state.scheduler.budget().release(arrival.lane, arrival.bytes);
            self.changed.notify_all();
        };
        let ticket = match examined.inspect_err(|_| release(&mut state))? {
            Examined::Started(ticket, verdict) => {
                self.settle(&mut state, &ticket, verdict)?;
                ticket
            }
            Examined::Valid(task) => {
                // An equal request may have come in meanwhile.
                if let Some(twin) = state.twin(arrival) {
                    release(&mut state);
                    return Ok(self.share(&mut state, twin, arrival.level));
                }
                self.enqueue_request(&mut state, arrival, task, false).inspect_err(|_| release(&mut state))?
            }
        };
        Ok(self.handle(&state, ticket))
    }

    /// Joins the job of an equal request, or else takes a place in the queue.
    fn share_or_reserve(self: &Arc<Self>, arrival: &Arrival) -> Result<Option<Job>, EngineError> {
        let lane = arrival.lane;
        // Only the first in line wakes at each change of the state, however many wait.
        let _first_in_line = arrival.wait_for_room.then(|| lock(&self.waiting_lines[lane as usize]));
        let mut state = self.lock_in_turn(lane);
        loop {
            // A twin whose check is still running does not vouch for this request.
            if let Some(twin) = state.twin(arrival).filter(|twin| !state.jobs[&twin.no].unchecked) {
                return Ok(Some(self.share(&mut state, twin, arrival.level)));
            }
            state.check_open(lane)?;
            let budget = state.scheduler.budget();
            match budget.reserve(lane, arrival.bytes) {
                Err(EngineError::Busy(_)) if arrival.wait_for_room && budget.has_queued(lane) => {}
                reserved => return reserved.map(|()| None),
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// The caller blocks on a channel. In `ThreadPool::install`, a rayon thread would take on other callers' tasks
    /// meanwhile, and one of those might wait for the very place that it holds.
    fn examine_in_pool(self: &Arc<Self>, arrival: &Arrival, parse: Parse) -> Result<Examined, Refusal> {
        let (sender, examined) = channel();
        let core = self.clone();
        let arrival = arrival.clone();
        self.pools.for_checks(arrival.lane).spawn(move || {
            let result = core.supervise("admitting a request", || core.examine(&arrival, parse));
            drop(sender.send(result));
        });
        examined.recv().expect("a supervised task always replies")?
    }

    fn examine(self: &Arc<Self>, arrival: &Arrival, parse: Parse) -> Result<Examined, Refusal> {
        let parse = move || guarded("parsing", || parse(&*self.source));
        let task = self.timed("parse", &arrival.id, parse).0?;
        if task.needs_check() {
            let started = self.start_unchecked(arrival, &task);
            let (verdict, _) = self.timed("check", &arrival.id, || guarded("checking", || task.diagnose()));
            if let Some(ticket) = started {
                return Ok(Examined::Started(ticket, verdict));
            }
            verdict?;
        }
        if !lock(&self.state).keys.contains_key(&task.circuit()) {
            guarded("looking for parameters", || self.source.check(task.circuit()))?;
        }
        Ok(Examined::Valid(task))
    }

    /// Starts a job before its request is checked, if its circuit is loaded: a load takes too long, and
    /// evicts too much, to risk on bad input. Whatever refuses the job now does so again after the check.
    fn start_unchecked(self: &Arc<Self>, arrival: &Arrival, task: &Arc<dyn Task>) -> Option<Arc<Ticket>> {
        let mut state = self.lock_in_turn(arrival.lane);
        if !state.keys.contains_key(&task.circuit()) || state.twin(arrival).is_some() {
            return None;
        }
        self.enqueue_request(&mut state, arrival, task.clone(), true).ok()
    }

    /// Gives a job that was started unchecked its verdict. A bad one ends as if it had never been a job.
    fn settle(
        self: &Arc<Self>,
        state: &mut State,
        ticket: &Ticket,
        verdict: Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        if verdict.is_err() {
            self.apply(state, Event::Cancel(ticket.no));
        }
        // A shutdown answers it without waiting for the verdict.
        let Some(live) = state.jobs.get_mut(&ticket.no) else { return verdict };
        live.unchecked = false;
        live.record(Activity::Parse, [live.submitted, self.now()]);
        let mut answer = live.held_answer.take();
        if let Err(refusal) = &verdict {
            answer = Some(Err(refusal.error.clone()));
            live.bad_request = refusal.bad_request.clone();
            if let Some(fingerprint) = live.fingerprint.take() {
                state.registry.forget(&fingerprint, &ticket.id);
            }
        }
        if let Some(answer) = answer {
            self.conclude(state, ticket.no, answer);
            self.changed.notify_all();
        }
        verdict
    }

    /// Adds a caller to an unanswered job.
    fn share(self: &Arc<Self>, state: &mut State, ticket: Arc<Ticket>, level: u32) -> Job {
        state.jobs.entry(ticket.no).and_modify(|live| live.callers += 1);
        self.apply(state, Event::Promote(ticket.no, level));
        self.handle(state, ticket)
    }

    /// A caller's handle. Dropping it takes the state's lock, so it is the last thing made under that lock.
    fn handle(self: &Arc<Self>, state: &State, ticket: Arc<Ticket>) -> Job {
        let position = state.scheduler.position(ticket.no);
        Job::of_caller(self, ticket, position)
    }

    fn enqueue_request(
        self: &Arc<Self>,
        state: &mut State,
        arrival: &Arrival,
        task: Arc<dyn Task>,
        unchecked: bool,
    ) -> Result<Arc<Ticket>, EngineError> {
        let circuit = task.circuit();
        let ticket = state.registry.ticket(state.next_job, &arrival.id, circuit, self.now());
        let mut live = Live::new(ticket, Some(task), arrival.submitted);
        live.fingerprint = Some(arrival.fingerprint.clone());
        live.unchecked = unchecked;
        live.record(Activity::Parse, [arrival.submitted, self.now()]);
        let spec = Spec { level: arrival.level, request_bytes: arrival.bytes, ..self.spec(&live) };
        self.enqueue(state, live, spec)
            .inspect_err(|error| state.problems.note_job(circuit, &Err(error.clone())))
    }

    /// Queues work of the engine's own: a preload, or with a task a proof, perhaps on one device only.
    pub(super) fn submit_own(
        self: &Arc<Self>,
        circuit: CircuitId,
        task: Option<Arc<dyn Task>>,
        only_on: Option<usize>,
    ) -> Result<Job, EngineError> {
        let lane = Lane::of(circuit.kind());
        self.supervise("queueing a preload", || {
            let mut state = lock(&self.state);
            state.scheduler.budget().reserve(lane, 0)?;
            let ticket = Ticket::new(state.next_job, format!("preload {circuit}"), circuit);
            let live = Live::new(ticket, task, self.now());
            let spec = Spec { only_on, ..self.spec(&live) };
            let queued = self.enqueue(&mut state, live, spec);
            let ticket = queued.inspect_err(|_| state.scheduler.budget().release(lane, 0))?;
            Ok(self.handle(&state, ticket))
        })?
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

    fn enqueue(
        self: &Arc<Self>,
        state: &mut State,
        live: Live,
        spec: Spec,
    ) -> Result<Arc<Ticket>, EngineError> {
        state.check_open(Lane::of(spec.circuit.kind()))?;
        let ticket = live.ticket.clone();
        let actions = state.scheduler.submit(self.now(), ticket.no, spec)?;
        state.next_job += 1;
        if let Some(fingerprint) = &live.fingerprint {
            state.registry.insert(fingerprint.clone(), ticket.clone());
        }
        state.jobs.insert(ticket.no, live);
        self.perform(state, actions);
        Ok(ticket)
    }

    pub(crate) fn find(self: &Arc<Self>, id: &str) -> Option<Job> {
        let mut state = lock(&self.state);
        let ticket = state.registry.find(id, self.now())?;
        let position = state.scheduler.position(ticket.no);
        Some(Job::of_watcher(self, ticket, position))
    }

    pub(crate) fn cancel(self: &Arc<Self>, id: &str) -> Option<bool> {
        let cancel = || {
            let mut state = lock(&self.state);
            let ticket = state.registry.find(id, self.now())?;
            let begun = state.scheduler.parts(ticket.no).any(|part| part != PartitionState::Pending);
            let running = begun && !ticket.has_ended();
            self.apply(&mut state, Event::Cancel(ticket.no));
            Some(running)
        };
        self.supervise("cancelling a job", cancel).unwrap_or(Some(false))
    }

    pub(crate) fn withdraw(self: &Arc<Self>, ticket: &Ticket) {
        let _ = self.supervise("withdrawing a job", || {
            let mut state = self.lock_in_turn(Lane::of(ticket.circuit.kind()));
            let Some(live) = state.jobs.get_mut(&ticket.no) else { return };
            live.callers -= 1;
            if live.callers == 0 {
                self.apply(&mut state, Event::Cancel(ticket.no));
            }
        });
    }
}

impl State {
    /// The unanswered job that has the same contents.
    fn twin(&self, arrival: &Arrival) -> Option<Arc<Ticket>> {
        Some(self.jobs.get(&self.registry.twin(&arrival.fingerprint)?)?.ticket.clone())
    }

    fn check_open(&self, lane: Lane) -> Result<(), EngineError> {
        if let Some(reason) = self.halted() {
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
