//! The threads that carry out the scheduler's actions.
//!
//! There is no dispatcher. Whichever thread has an event takes the one lock, runs the scheduler and hands
//! out the resulting work, so a device that ends a batch has its next one before it lets go. Nothing under
//! that lock blocks, computes or calls a caller's code.

mod admission;
mod device;
mod host;
mod keys;
mod live;
mod monitor;
mod notifier;
mod refusals;
mod registry;
mod report;

use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use precast_filecoin::{CircuitId, Kind};
use precast_groth16::Backend;

use self::device::{Command, Link};
use self::host::Pools;
use self::keys::Loaded;
use self::live::Live;
use self::monitor::Heartbeat;
use self::notifier::Note;
use self::refusals::Refusals;
use self::registry::Registry;
use crate::scheduler::{Action, Event, JobNo, Lane, Scheduler};
use crate::self_test::SelfTest;
use crate::source::Source;
use crate::timeline::Timeline;
use crate::{Answer, Config, EngineError, Fault, Readiness, host_memory};

/// The most problems that health remembers.
const MAX_PROBLEMS: usize = 16;

pub(crate) struct Core {
    config: Config,
    source: Box<dyn Source>,
    started: Instant,
    /// What the backends had pinned at the start: the part of the host budget that the scheduler lacks.
    pinned: u64,
    pools: Pools,
    devices: Vec<Link>,
    notes: Sender<Note>,
    timeline: Mutex<Timeline>,
    refusals: Mutex<Refusals>,
    heartbeat: Heartbeat,
    /// One for each lane; see [`Core::lock_in_turn`].
    turnstiles: [Mutex<()>; Lane::ALL.len()],
    state: Mutex<State>,
    changed: Condvar,
}

pub(crate) struct State {
    scheduler: Scheduler,
    jobs: BTreeMap<JobNo, Live>,
    next_job: JobNo,
    registry: Registry,
    keys: BTreeMap<CircuitId, Arc<Loaded>>,
    counters: BTreeMap<Kind, Counters>,
    faults: Vec<u64>,
    problems: VecDeque<String>,
    /// Answers that the notifier has yet to deliver.
    undelivered: usize,
    /// When the notifier expects to tick the scheduler.
    alarm: Option<Duration>,
    preloading: bool,
    intake: Intake,
    stopped: bool,
}

/// The new work that is admitted. It only ever narrows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Intake {
    Nothing,
    PostOnly,
    Everything,
}

#[derive(Clone, Copy, Default)]
struct Counters {
    completed: u64,
    failed: u64,
    cancelled: u64,
}

/// The receiving ends of a core's channels, until its threads take them.
pub(crate) struct Inboxes {
    devices: Vec<Receiver<Command>>,
    notes: Receiver<Note>,
}

/// Locks a mutex even if a holder panicked: answering jobs matters more then than ever.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, EngineError> {
    let thread = std::thread::Builder::new().name(name.into()).stack_size(host::STACK_BYTES).spawn(work);
    thread.map_err(|error| EngineError::Internal(format!("cannot start the thread {name}: {error}")))
}

impl Core {
    pub(crate) fn new(
        source: Box<dyn Source>,
        config: Config,
        backends: &[Box<dyn Backend>],
    ) -> Result<(Arc<Self>, Inboxes), EngineError> {
        if backends.is_empty() {
            return Err(EngineError::Unavailable("the engine needs at least one device".into()));
        }
        let budget = config.host_budget.or_else(|| Some(host_memory()? / 10 * 9)).ok_or_else(|| {
            EngineError::Unavailable("cannot tell how much memory this host has; set a host budget".into())
        })?;
        let pinned = backends.iter().map(|backend| backend.device().pinned_bytes).sum();
        let (devices, commands) = backends.iter().map(|backend| Link::new(backend.device())).unzip();
        let (notes, notes_inbox) = channel();
        let state = State {
            scheduler: Scheduler::new(&config, budget.saturating_sub(pinned), backends.len()),
            jobs: BTreeMap::new(),
            next_job: 1,
            registry: Registry::new(&config),
            keys: BTreeMap::new(),
            counters: BTreeMap::new(),
            faults: vec![0; backends.len()],
            problems: VecDeque::new(),
            undelivered: 0,
            alarm: None,
            preloading: config.preload_winning || !config.preload.is_empty(),
            intake: Intake::Everything,
            stopped: false,
        };
        let core = Self {
            pools: Pools::new(config.thread_count())?,
            config,
            source,
            started: Instant::now(),
            pinned,
            devices,
            notes,
            timeline: Mutex::default(),
            refusals: Mutex::default(),
            heartbeat: Heartbeat::default(),
            turnstiles: Default::default(),
            state: Mutex::new(state),
            changed: Condvar::new(),
        };
        Ok((Arc::new(core), Inboxes { devices: commands, notes: notes_inbox }))
    }

    /// Starts the long-lived threads, and waits for the devices' known-answer tests.
    pub(crate) fn launch(
        self: &Arc<Self>,
        backends: Vec<Box<dyn Backend>>,
        inboxes: Inboxes,
        threads: &mut Vec<JoinHandle<()>>,
    ) -> Result<(), EngineError> {
        let core = self.clone();
        threads.push(spawn("notifier", move || core.notify(&inboxes.notes))?);
        let core = Arc::downgrade(self);
        spawn("monitor", move || monitor::run(&core))?;
        let test = Arc::new(self.pools.for_checks(Lane::Sealing).install(SelfTest::new)?);
        for (index, (backend, inbox)) in backends.into_iter().zip(inboxes.devices).enumerate() {
            let (core, test, pool) = (self.clone(), test.clone(), host::device_pool(index)?);
            let work = move || pool.install(move || device::serve(&core, index, backend, &test, &inbox));
            threads.push(spawn(&format!("device-{index}"), work)?);
        }
        self.sync_devices();
        let state = lock(&self.state);
        if let Some(reason) = state.scheduler.halted() {
            return Err(reason.clone());
        }
        if state.preloading {
            let core = self.clone();
            spawn("preload", move || core.preload_at_start())?;
        }
        Ok(())
    }

    fn now(&self) -> Duration {
        self.started.elapsed()
    }

    /// Runs `work` as a span of the timeline, and returns when it began and ended too.
    fn timed<T>(&self, name: &'static str, subject: &str, work: impl FnOnce() -> T) -> (T, [Duration; 2]) {
        let start = self.now();
        let result = work();
        let end = self.now();
        lock(&self.timeline).push(name, subject, start, end);
        (result, [start, end])
    }

    fn send(self: &Arc<Self>, event: Event) {
        self.apply(&mut lock(&self.state), event);
    }

    fn apply(self: &Arc<Self>, state: &mut State, event: Event) {
        let actions = state.scheduler.handle(self.now(), event);
        self.perform(state, actions);
    }

    fn perform(self: &Arc<Self>, state: &mut State, actions: Vec<Action>) {
        let mut unstarted = Vec::new();
        for action in actions {
            match action {
                Action::Load(circuit) => unstarted.extend(self.spawn_load(circuit).err()),
                Action::Evict(circuit) => {
                    self.discard(state.keys.remove(&circuit));
                    self.devices.iter().for_each(|device| device.send(Command::Unload(circuit)));
                }
                Action::Reload { device, circuit } => self.devices[device].send(Command::Unload(circuit)),
                Action::Witness(part) => self.spawn_witness(state, part),
                Action::Run { batch, device, circuit, parts } => {
                    self.devices[device].send(Command::Run(device::Batch::new(state, batch, circuit, parts)));
                }
                Action::Abort { batch, device } => self.devices[device].send(Command::Abort(batch)),
                Action::Check { part, audit } => self.spawn_check(state, part, audit),
                Action::Finish(job) => unstarted.extend(self.spawn_finish(state, job).err()),
                Action::Answer(job, result) => self.answer(state, job, result),
                Action::Report { device, fault, reason } => {
                    state.faults[device] += u64::from(matches!(fault, Fault::Error | Fault::InvalidProof));
                    self.note(Note::Fault { device, fault, reason });
                }
            }
        }
        if std::mem::replace(&mut state.alarm, state.scheduler.next_wake()) != state.alarm {
            self.note(Note::Alarm);
        }
        self.changed.notify_all();
        unstarted.into_iter().for_each(|failure| self.apply(state, failure));
    }

    fn answer(&self, state: &mut State, no: JobNo, result: Result<(), EngineError>) {
        let mut live = state.jobs.remove(&no).expect("a job is answered once");
        let ticket = live.ticket.clone();
        ticket.end();
        if let Some(fingerprint) = &live.fingerprint {
            let counters = state.counters.entry(ticket.circuit.kind()).or_default();
            match &result {
                Ok(()) => counters.completed += 1,
                Err(EngineError::Cancelled) => counters.cancelled += 1,
                Err(_) => counters.failed += 1,
            }
            state.registry.finish(fingerprint, &ticket.id, self.now());
        }
        if let Err(error) = &result {
            state.note_defect(error);
        }
        let answer = Answer {
            job_id: ticket.id.clone(),
            circuit: ticket.circuit,
            result: result.map(|()| std::mem::take(&mut live.output)),
            bad_request: None,
            timings: live.timings(self.now()),
        };
        state.undelivered += 1;
        self.note(Note::Answer { ticket, answer: Arc::new(answer), public: live.fingerprint.is_some() });
        self.discard(live);
    }

    /// Frees something large away from the lock and the device threads.
    fn discard(&self, garbage: impl Send + 'static) {
        self.pools.for_checks(Lane::Sealing).spawn(move || drop(garbage));
    }

    fn note(&self, note: Note) {
        // The notifier outlives the last answer.
        let _ = self.notes.send(note);
    }

    /// Waits until each device has taken in the commands that were sent to it so far.
    fn sync_devices(&self) {
        let (reply, replies) = channel::<()>();
        self.devices.iter().for_each(|device| device.send(Command::Sync(reply.clone())));
        drop(reply);
        replies.into_iter().count();
    }

    pub(crate) fn wait_until(&self, timeout: Duration, done: impl Fn(&State) -> bool) -> bool {
        let waited = self.changed.wait_timeout_while(lock(&self.state), timeout, |state| !done(state));
        done(&waited.unwrap_or_else(PoisonError::into_inner).0)
    }

    pub(crate) fn drain(&self, intake: Intake) {
        let mut state = lock(&self.state);
        state.intake = state.intake.min(intake);
        self.changed.notify_all();
    }

    pub(crate) fn stop(self: &Arc<Self>) {
        let mut state = lock(&self.state);
        state.stopped |= state.scheduler.halted().is_none();
        self.apply(&mut state, Event::Halt(EngineError::Unavailable("the prover has shut down".into())));
        self.devices.iter().for_each(|device| device.send(Command::Stop));
        self.note(Note::Stop);
    }
}

impl State {
    pub(crate) fn readiness(&self) -> Readiness {
        match self.scheduler.halted() {
            Some(reason) if !self.stopped => Readiness::Failed(reason.to_string()),
            _ if self.intake != Intake::Everything || self.stopped => Readiness::Draining,
            _ if self.preloading => Readiness::Starting,
            _ => Readiness::Ready,
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.undelivered == 0 && self.jobs.values().all(|job| job.fingerprint.is_none())
    }

    pub(crate) fn is_sealing_idle(&self) -> bool {
        let mut public = self.jobs.values().filter(|job| job.fingerprint.is_some());
        public.all(|job| Lane::of(job.ticket.circuit.kind()) != Lane::Sealing)
    }

    /// Shows an error in health if it is the prover's own defect.
    fn note_defect(&mut self, error: &EngineError) {
        if let EngineError::Internal(message) = error {
            self.add_problem(message.clone());
        }
    }

    fn add_problem(&mut self, problem: String) {
        self.problems.retain(|known| *known != problem);
        if self.problems.len() == MAX_PROBLEMS {
            self.problems.pop_front();
        }
        self.problems.push_back(problem);
    }
}
