//! What needs the pipeline's insides, or a task that breaks its contract. The suite of `precast-engine` drives the
//! rest of the runtime, on scripted devices.

use std::error::Error;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use blstrs::Scalar;
use ff::Field;
use precast_groth16::{Assignment, CpuBackend};

use crate::self_test::{Powers, powers_key};
use crate::*;

/// Only a hang takes this long.
const HANG: Duration = Duration::from_secs(120);

type Name = &'static str;

/// Every circuit is [`Powers`], except that `missing` cannot be loaded.
struct Keys;

impl Source<Name> for Keys {
    fn lane(&self, circuit: Name) -> Lane {
        if circuit == "realtime" { Lane::Realtime } else { Lane::Bulk }
    }

    fn footprint(&self, _: Name) -> Footprint {
        Footprint::new(1 << 16, 1 << 12)
    }

    fn load(&self, circuit: Name) -> Result<CircuitKey, Failure> {
        if circuit == "missing" {
            return Err(Failure::new(EngineError::Parameters, std::io::Error::other("no such key")));
        }
        Ok(CircuitKey::new(powers_key(7)?, Provenance::Development))
    }
}

struct PowersOfThree {
    circuit: Name,
    partitions: usize,
    /// Its witnesses wait until this is set.
    release: Option<Arc<OnceLock<()>>>,
}

fn task(circuit: Name) -> PowersOfThree {
    PowersOfThree { circuit, partitions: 1, release: None }
}

impl Task<Name> for PowersOfThree {
    fn circuit(&self) -> Name {
        self.circuit
    }

    fn partitions(&self) -> usize {
        self.partitions
    }

    fn assignment(&self, _: usize) -> Result<Assignment, Box<dyn Error + Send + Sync>> {
        if let Some(release) = &self.release {
            release.wait();
        }
        Ok(Assignment::new(precast_witness::generate(Powers(3))?))
    }

    fn public_inputs(&self, _: usize) -> Vec<Scalar> {
        vec![Scalar::from(3), Scalar::from(3).pow_vartime([1 << 12])]
    }

    fn diagnose(&self) -> Result<(), Failure> {
        Ok(())
    }
}

fn start(config: Config<Name>) -> Pipeline<Name> {
    Pipeline::start(config, Arc::new(Keys), vec![Box::new(CpuBackend::new())]).unwrap()
}

fn submit(pipeline: &Pipeline<Name>, task: PowersOfThree) -> Result<Job<Name>, Failure> {
    pipeline.submit(Submission::new(Keys.lane(task.circuit)), move || Ok(Arc::new(task)))
}

/// The refusal, or else the job's failure.
fn failure(submitted: Result<Job<Name>, Failure>) -> Failure {
    submitted.and_then(|job| job.wait_timeout(HANG).expect("the job hangs").result.clone()).unwrap_err()
}

#[track_caller]
fn assert_unavailable(submitted: Result<Job<Name>, Failure>, text: &str) {
    let error = failure(submitted).error;
    assert!(matches!(&error, EngineError::Unavailable(message) if message.contains(text)), "{error:?}");
}

#[test]
fn a_panic_in_the_scheduler_on_any_thread_answers_every_job_and_fails_the_pipeline() {
    let caller = std::thread::current().name().unwrap().to_owned();
    for thread in [&caller, "load-bulk", "witness-0", "device-0", "check-0", "notifier"] {
        // The wait for batch mates sets the alarm on which the notifier runs the scheduler.
        let max_batch_wait = Duration::from_millis(if thread == "notifier" { 2000 } else { 0 });
        let pipeline = start(Config { threads: 1, max_batch_size: 2, max_batch_wait, ..Config::default() });
        let release = Arc::new(OnceLock::new());
        let waiting = submit(&pipeline, PowersOfThree { release: Some(release.clone()), ..task("realtime") });
        pipeline.core.panic_on(thread);
        assert_unavailable(submit(&pipeline, task("bulk")), "panicked: scripted");
        assert_unavailable(Ok(waiting.unwrap()), "must be restarted");
        assert!(matches!(pipeline.status().health.readiness, Readiness::Failed(_)), "{thread}");
        assert!(pipeline.wait_idle(HANG));
        assert_unavailable(submit(&pipeline, task("realtime")), "must be restarted");
        release.set(()).unwrap();
    }
}

#[test]
fn a_task_with_no_partitions_or_in_another_lane_is_refused_and_gives_its_place_back() {
    let pipeline = start(Config { max_queue_jobs: 1, ..Config::default() });
    let empty = failure(submit(&pipeline, PowersOfThree { partitions: 0, ..task("bulk") }));
    assert_eq!(empty.error, EngineError::BadInput("the bulk request has no partitions".into()));
    let misplaced = failure(pipeline.submit(Submission::new(Lane::Bulk), || Ok(Arc::new(task("realtime")))));
    assert_eq!(misplaced.to_string(), "realtime runs in the lane Realtime, but was submitted as Bulk");
    assert!(submit(&pipeline, task("bulk")).unwrap().wait().result.is_ok());
}

#[test]
fn a_failed_load_keeps_its_cause_and_a_source_needs_no_samples() {
    let pipeline = start(Config::default());
    let failure = failure(submit(&pipeline, task("missing")));
    assert_eq!(failure.error, EngineError::Parameters("no such key".into()));
    assert!(failure.cause.unwrap().is::<std::io::Error>());
    assert!(pipeline.preload("realtime").unwrap().pce.unwrap().bytes > 0);
}
