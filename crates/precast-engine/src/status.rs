//! Snapshots of a running engine.

use std::time::Duration;

use precast_filecoin::{CircuitId, Kind, Provenance};
use precast_groth16::{Device, Stage};

use crate::PceLoad;

/// The whole engine at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The time since it started.
    pub uptime: Duration,
    /// Whether it serves.
    pub health: Health,
    /// The host budget in bytes, the backends' pinned memory included.
    pub memory_budget: u64,
    /// The part of it that is in use or reserved.
    pub memory_used: u64,
    /// The threads that make witnesses.
    pub threads: usize,
    /// Its devices, in the order of its backends.
    pub devices: Vec<DeviceStatus>,
    /// Why each card that has no backend could not be opened.
    pub unopened_devices: Vec<String>,
    /// The loaded circuits.
    pub circuits: Vec<CircuitStatus>,
    /// The circuits that are loaded or in a [watched](crate::Config::watch_params) folder.
    pub parameters: Vec<ParameterStatus>,
    /// The queue and the counters of each kind, in the order of [`Kind::ALL`].
    pub kinds: Vec<KindStatus>,
    /// The jobs that failed and the requests that were refused, other than as busy, of any kind or none.
    pub failed: u64,
    /// The requests that were refused as busy.
    pub refused_as_busy: u64,
    /// The unanswered jobs, oldest first.
    pub jobs: Vec<JobStatus>,
}

/// Whether an engine serves, and what an operator should know.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Health {
    /// Whether it takes work.
    pub readiness: Readiness,
    /// What is wrong with its devices and circuits now, and its own defects of the last hour.
    pub problems: Vec<String>,
}

/// Whether an engine takes work.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Readiness {
    /// It takes work, but is still preloading.
    Starting,
    /// It takes work.
    Ready,
    /// It takes work, but can prove nothing at present, for this reason. This ends when its cause does.
    Unable(String),
    /// It is draining or has shut down: it takes no new work, or [only PoSts](crate::Engine::drain_sealing).
    Draining,
    /// It can prove nothing more, for this reason, and has answered every job. Restart the process.
    Failed(String),
}

impl Readiness {
    /// The state's name in status reports.
    pub const fn name(&self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Ready => "serving",
            Self::Unable(_) => "unable",
            Self::Draining => "draining",
            Self::Failed(_) => "failed",
        }
    }
}

/// One backend.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceStatus {
    /// The hardware and its memory.
    pub device: Device,
    /// What it works on.
    pub work: Option<DeviceWork>,
    /// The time that it has spent in the steps of batches.
    pub busy: Duration,
    /// Its errors and invalid proofs.
    pub faults: u64,
    /// Whether it is in service and has not stalled in a step.
    pub responsive: bool,
    /// Why it gets no work, if so.
    pub out_of_service: Option<String>,
}

/// The batch that a device is stepping.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceWork {
    /// The job of the partition that it has reached.
    pub job_id: String,
    /// The circuit.
    pub circuit: CircuitId,
    /// That partition.
    pub partition: usize,
    /// The stage of its last step.
    pub stage: Stage,
    /// The time that the device has spent on the batch.
    pub busy: Duration,
}

/// A loaded circuit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CircuitStatus {
    /// Which one.
    pub circuit: CircuitId,
    /// The size of its parameters.
    pub srs_bytes: u64,
    /// The name of its Lagrange key, if it has one.
    pub lagrange_key: Option<String>,
    /// Why a Lagrange key that was made for it is not in use.
    pub lagrange_fault: Option<String>,
    /// The memory that it holds on all devices together.
    pub resident_bytes: u64,
    /// The size of its PCE on the host; zero with the PCE off.
    pub pce_bytes: u64,
    /// How it got its PCE; `None` with the PCE off.
    pub pce: Option<PceLoad>,
    /// The jobs that use it. With none it can be evicted.
    pub users: usize,
    /// The time since it was last used.
    pub idle: Duration,
}

/// A circuit's parameters: those of its key if it is loaded, and else those in the folder.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ParameterStatus {
    /// The circuit.
    pub circuit: CircuitId,
    /// Whether it is loaded.
    pub loaded: bool,
    /// Whether a request for it can be expected to give a proof.
    pub provable: bool,
    /// Where they come from; `None` if they cannot be used.
    pub provenance: Option<Provenance>,
    /// Whether it proves with a Lagrange key.
    pub has_lagrange_key: bool,
}

/// The jobs of one kind.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KindStatus {
    /// The kind.
    pub kind: Kind,
    /// Those on which no work has begun.
    pub pending: usize,
    /// The other unanswered ones.
    pub in_progress: usize,
    /// Those that gave a proof.
    pub completed: u64,
    /// Those that failed, and the requests that were refused other than as busy.
    pub failed: u64,
    /// Those that were cancelled.
    pub cancelled: u64,
}

/// An unanswered job.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JobStatus {
    /// Its id.
    pub id: String,
    /// Its circuit.
    pub circuit: CircuitId,
    /// The time since its submission.
    pub age: Duration,
    /// What it is waiting for.
    pub phase: Phase,
    /// A rough share of its work that is done, from 0 to 1.
    pub fraction: f64,
    /// Its partitions.
    pub partitions: Vec<PartitionStatus>,
}

/// What a job is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Its turn.
    Queued,
    /// Its circuit, which takes minutes if the PCE must be recorded.
    Loading,
    /// Its witnesses.
    Witness,
    /// A device.
    Proving,
    /// Verification.
    Verifying,
}

impl Phase {
    /// The phase in a few words, for a progress bar.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Loading => "loading the circuit",
            Self::Witness => "making witnesses",
            Self::Proving => "proving",
            Self::Verifying => "verifying",
        }
    }
}

/// One partition of a job.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct PartitionStatus {
    /// Where it stands.
    pub state: PartitionState,
    /// The time that its witness took.
    pub witness: Duration,
    /// Its share of its batch's time, once that has ended.
    pub device: Duration,
}

/// Where a partition stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PartitionState {
    /// It has no witness yet.
    #[default]
    Pending,
    /// Its witness is being made.
    Making,
    /// Its witness waits for a device.
    Ready,
    /// It is in a device's batch.
    Running,
    /// Its proof is being verified.
    Checking,
    /// Its proof is valid.
    Done,
}
