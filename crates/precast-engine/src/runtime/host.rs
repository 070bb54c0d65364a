//! The host's share of a proof: witnesses before the device, verification and diagnosis after it.

use std::sync::Arc;
use std::time::Duration;

use blstrs::Scalar;
use ff::Field;
use precast_groth16::{Assignment, Blinding, Sums};
use precast_pce::Matrix;
use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::keys::Loaded;
use super::live::Activity;
use super::{Core, State, lock, spawn};
use crate::EngineError;
use crate::error::guarded;
use crate::job::Ticket;
use crate::scheduler::{Event, JobNo, Lane, PartId, Verdict};
use crate::source::{ProofBytes, Task};

/// As much as a main thread has: a pool's thread stacks the tasks that it takes on while it waits.
pub(super) const STACK_BYTES: usize = 8 << 20;

/// The host's thread pools. None is rayon's global one, whose threads may be waiting for jobs. No task in them
/// waits for another, so one thread each is enough to make progress.
pub(super) struct Pools {
    /// All of WinningPoSt's host work.
    winning: ThreadPool,
    /// The other kinds' long work: witnesses and diagnosis.
    witnesses: ThreadPool,
    /// WindowPoSt's short work: parsing, verification and joining proofs.
    window_checks: ThreadPool,
    /// The same for sealing, whose requests may arrive by the thousand.
    sealing_checks: ThreadPool,
}

pub(super) fn pool(name: &'static str, threads: usize) -> Result<ThreadPool, EngineError> {
    build(
        name,
        ThreadPoolBuilder::new().num_threads(threads).thread_name(move |index| format!("{name}-{index}")),
    )
}

/// The pool in which a device's backend runs, as large as the one that it would otherwise use. Any of its
/// threads may be the one that drives the backend, so all have the name of the device's track.
pub(super) fn device_pool(device: usize) -> Result<ThreadPool, EngineError> {
    let builder = ThreadPoolBuilder::new().num_threads(rayon::current_num_threads());
    build("device", builder.thread_name(move |_| format!("device-{device}")))
}

fn build(name: &str, builder: ThreadPoolBuilder) -> Result<ThreadPool, EngineError> {
    let pool = builder.stack_size(STACK_BYTES).build();
    pool.map_err(|error| EngineError::Internal(format!("cannot start the {name} threads: {error}")))
}

impl Pools {
    pub(super) fn new(threads: usize) -> Result<Self, EngineError> {
        Ok(Self {
            winning: pool("winning", threads.min(16))?,
            witnesses: pool("witness", threads)?,
            // Parsing takes memory beyond the request's own, so few run at once.
            window_checks: pool("window-check", threads.min(8))?,
            sealing_checks: pool("check", threads.min(8))?,
        })
    }

    fn for_witnesses(&self, lane: Lane) -> &ThreadPool {
        if lane == Lane::Winning { &self.winning } else { &self.witnesses }
    }

    pub(super) fn for_checks(&self, lane: Lane) -> &ThreadPool {
        match lane {
            Lane::Winning => &self.winning,
            Lane::Window => &self.window_checks,
            Lane::Sealing => &self.sealing_checks,
        }
    }
}

/// What a host thread needs to work on one partition.
struct Errand {
    core: Arc<Core>,
    part: PartId,
    ticket: Arc<Ticket>,
    task: Arc<dyn Task>,
    loaded: Arc<Loaded>,
}

impl Core {
    fn errand(self: &Arc<Self>, state: &State, part: PartId) -> Errand {
        let live = &state.jobs[&part.job];
        let loaded = state.keys[&live.ticket.circuit].clone();
        Errand { core: self.clone(), part, ticket: live.ticket.clone(), task: live.task(), loaded }
    }

    pub(super) fn spawn_witness(self: &Arc<Self>, state: &State, part: PartId) {
        let errand = self.errand(state, part);
        self.pools.for_witnesses(errand.lane()).spawn(move || errand.witness());
    }

    pub(super) fn spawn_check(self: &Arc<Self>, state: &mut State, part: PartId, audit: bool) {
        let errand = self.errand(state, part);
        let data = state.jobs.get_mut(&part.job).map(|live| &mut live.parts[part.index]);
        let (assignment, sums) = (data.and_then(|data| data.assignment.take().zip(data.sums.take())))
            .expect("a partition is checked after its batch");
        self.pools.for_checks(errand.lane()).spawn(move || errand.check(assignment, &sums, audit));
    }

    /// If no thread can start, returns the event that says so.
    pub(super) fn spawn_finish(self: &Arc<Self>, state: &State, no: JobNo) -> Result<(), Event> {
        let (core, live) = (self.clone(), &state.jobs[&no]);
        let ticket = live.ticket.clone();
        let Some(task) = live.task.clone() else {
            let key = state.keys[&ticket.circuit].clone();
            let thread = spawn("warm", move || core.warm(no, &key));
            return thread.map(drop).map_err(|error| Event::Finished(no, Err(error)));
        };
        let proofs: Vec<_> = live.parts.iter().filter_map(|part| part.proof).collect();
        self.pools.for_checks(Lane::of(ticket.circuit.kind())).spawn(move || {
            let finish = || guarded("joining proofs", || task.finish(&proofs));
            let (output, span) = core.timed("finish", &ticket.id, finish);
            let mut state = lock(&core.state);
            let result = output.map(|output| {
                if let Some(live) = state.jobs.get_mut(&no) {
                    live.record(Activity::Verify, span);
                    live.output = output;
                }
            });
            core.apply(&mut state, Event::Finished(no, result));
        });
        Ok(())
    }
}

impl Errand {
    fn lane(&self) -> Lane {
        Lane::of(self.ticket.circuit.kind())
    }

    /// Runs a stage, unless the job has ended meanwhile.
    fn stage<T>(
        &self,
        name: &'static str,
        work: impl FnOnce() -> Result<T, EngineError>,
    ) -> (Result<T, EngineError>, [Duration; 2]) {
        if self.ticket.has_ended() {
            return (Err(EngineError::Cancelled), [Duration::ZERO; 2]);
        }
        self.core.timed(name, &self.ticket.id, || guarded(&format!("the {name} stage"), work))
    }

    fn witness(self) {
        let (mut made, span) = self.stage("witness", || {
            let assignment = self.task.assignment(self.part.index)?;
            // A backend would refuse the whole batch for one witness of the wrong size.
            let fits = self.loaded.key.proving.check(std::slice::from_ref(&assignment));
            fits.map_err(|error| EngineError::BadInput(format!("partition {}: {error}", self.part.index)))?;
            let is_seeded = self.core.config.blinding_seed.is_some();
            Ok(Some(if is_seeded { assignment } else { assignment.without_b1() }))
        });
        let bytes =
            made.as_ref().map(|made| made.as_ref().map_or(0, size_of_assignment)).map_err(Clone::clone);
        let mut state = lock(&self.core.state);
        if let (Some(live), Ok(assignment)) = (state.jobs.get_mut(&self.part.job), &mut made) {
            live.record(Activity::Witness, span);
            let data = &mut live.parts[self.part.index];
            (data.assignment, data.witness_time) = (assignment.take(), span[1] - span[0]);
        }
        self.core.apply(&mut state, Event::Witnessed(self.part, bytes));
    }

    fn check(self, assignment: Assignment, sums: &Sums, audit: bool) {
        let (proof, span) = self.stage("verify", || {
            let inputs = self.task.public_inputs(self.part.index);
            Ok(self.assemble(sums).filter(|proof| (self.loaded.key.verify)(&inputs, proof)))
        });
        if let Some(proof) = proof.transpose() {
            // The scheduler takes the witness's memory as free once it hears of this.
            drop(assignment);
            let verdict = proof.as_ref().map(|_| Verdict::Valid).map_err(Clone::clone);
            return self.report(proof.ok(), verdict, span);
        }
        // A digest of the parameters blocks for a minute, which no pool's thread may.
        let (core, part) = (self.core.clone(), self.part);
        let thread = spawn("diagnose", move || {
            let (verdict, span) = self.stage("diagnose", || self.diagnose(assignment, audit));
            self.report(None, verdict, span);
        });
        if let Err(error) = thread {
            core.send(Event::Checked(part, Err(error)));
        }
    }

    fn report(&self, proof: Option<ProofBytes>, verdict: Result<Verdict, EngineError>, span: [Duration; 2]) {
        let mut state = lock(&self.core.state);
        if let Some(live) = state.jobs.get_mut(&self.part.job) {
            live.record(Activity::Verify, span);
            live.parts[self.part.index].proof = proof;
        }
        self.core.apply(&mut state, Event::Checked(self.part, verdict));
    }

    /// Freshly drawn blinding needs no sum over B1. A seed's gives the bytes that bellperson would.
    fn assemble(&self, sums: &Sums) -> Option<ProofBytes> {
        let key = self.loaded.key.proving.srs().verifying_key();
        let Some(seed) = self.core.config.blinding_seed else {
            return precast_groth16::assemble_without_b1(key, sums).map(|proof| proof.to_bytes());
        };
        let mut rng = ChaCha20Rng::seed_from_u64(seed);
        rng.set_stream(self.part.index as u64);
        let blinding = Blinding { r: Scalar::random(&mut rng), s: Scalar::random(&mut rng) };
        Some(precast_groth16::assemble(key, sums, &blinding).to_bytes())
    }

    /// Finds whom to blame for an invalid proof: the input or the parameters (an error), or else the device.
    fn diagnose(&self, assignment: Assignment, audit: bool) -> Result<Verdict, EngineError> {
        let pool = self.core.pools.for_witnesses(self.lane());
        if let Some(fault) = pool.install(move || self.input_fault(&assignment)) {
            return Err(EngineError::BadInput(fault));
        }
        let Loaded { circuit, key, audit: result } = &*self.loaded;
        let sound = audit && result.get_or_init(|| self.core.source.audit(*circuit)).clone()?;
        // No published digest vouches for a Lagrange key.
        let all = key.proving.lagrange().unwrap_or(key.proving.srs()).name();
        let suspect = if sound { self.loaded.lagrange_key() } else { Some(all) };
        Ok(Verdict::Invalid { suspect_parameters: suspect.map(str::to_owned) })
    }

    fn input_fault(&self, assignment: &Assignment) -> Option<String> {
        let (index, witness) = (self.part.index, assignment.witness());
        let unsatisfied = || match assignment.rows() {
            Some(rows) => {
                let [a, b, c] = [Matrix::A, Matrix::B, Matrix::C].map(|matrix| rows.of(matrix));
                (0..a.len()).find(|&row| a[row] * b[row] != c[row])
            }
            None => self.loaded.key.proving.pce()?.first_unsatisfied(witness),
        };
        let symptom = if witness.inputs()[1..] != self.task.public_inputs(index) {
            "its vanilla proof is for other public inputs than the request implies".to_owned()
        } else {
            format!("its vanilla proof does not satisfy constraint {}", unsatisfied()?)
        };
        Some(self.task.diagnose().unwrap_or_else(|| format!("partition {index}: {symptom}")))
    }
}

fn size_of_assignment(assignment: &Assignment) -> u64 {
    let rows = assignment.rows().map_or(0, |rows| 3 * size_of_val(rows.of(Matrix::A)));
    (assignment.witness().size_in_bytes() + rows) as u64
}
