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

/// A request that has been parsed and checked.
enum Examined {
    /// It is valid, and has no job yet.
    Valid(Arc<dyn Task>),
    /// Its job was started beside the check, which gave this verdict.
    Started(Arc<Ticket>, Result<(), Refusal>),
}

impl Core {
    pub(crate) fn submit(self: &Arc<Self>, mut request: Request) -> Result<Job, Refusal> {
        let id = std::mem::take(&mut request.request_id);
        let kind = request.proof_kind;
        let admitted = self.supervise("admitting a request", || self.admit(&id, request));
        admitted.unwrap_or_else(|failure| Err(failure.into())).inspect_err(|Refusal { error, .. }| {
            if let EngineError::Internal(_) = error {
                lock(&self.state).problems.note_defect(error, self.now());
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
            // A twin whose check is still running does not vouch for this request.
            if let Some(twin) = state.twin(&arrival).filter(|twin| !state.jobs[&twin.no].unchecked) {
                return Ok(self.share(&mut state, twin, arrival.level));
            }
            state.check_open(arrival.lane)?;
            state.scheduler.budget().reserve(arrival.lane, arrival.bytes)?;
        }
        let examined = self.pools.for_checks(arrival.lane).install(|| self.examine(&arrival, request));

        let mut state = self.lock_in_turn(arrival.lane);
        let release = |state: &mut State| state.scheduler.budget().release(arrival.lane, arrival.bytes);
        let ticket = match examined.inspect_err(|_| release(&mut state))? {
            Examined::Started(ticket, verdict) => {
                self.settle(&mut state, &ticket, verdict)?;
                ticket
            }
            Examined::Valid(task) => {
                // An equal request may have come in meanwhile.
                if let Some(twin) = state.twin(&arrival) {
                    release(&mut state);
                    return Ok(self.share(&mut state, twin, arrival.level));
                }
                self.enqueue_request(&mut state, &arrival, task, false)
                    .inspect_err(|_| release(&mut state))?
            }
        };
        Ok(self.handle(&state, ticket))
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

    fn examine(self: &Arc<Self>, arrival: &Arrival, request: Request) -> Result<Examined, Refusal> {
        let parse = move || guarded("parsing", || self.source.parse(&request));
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
