//! The released items that are defined in `precast-pipeline`, where cargo-semver-checks does not follow them. This
//! file compiles only while they keep their released traits, fields, variants and signatures.

use std::error::Error;
use std::fmt::Debug;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use precast_filecoin::CircuitId;
use precast_groth16::{Device, Stage};

use crate::*;

/// The named traits, and every auto trait.
macro_rules! has_traits {
    ($type:ty: $($bounds:tt)+) => {{
        const fn check<T: $($bounds)+ + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
        check::<$type>();
    }};
}

macro_rules! has_fields {
    ($type:ident { $($field:ident: $field_type:ty),+ }) => {
        let _ = |$type { $($field),+, .. }: $type| -> ($($field_type),+) { ($($field),+) };
    };
}

const _: fn() = || {
    has_traits!(Timings: Clone + Debug + Default);
    has_traits!(Preloaded: Clone + Debug);
    has_traits!(PceLoad: Clone + Copy + Debug);
    has_traits!(Fault: Clone + Copy + Debug + PartialEq + Eq + Hash + PartialOrd + Ord);
    has_traits!(EngineError: Clone + Debug + PartialEq + Eq + Error);
    has_traits!(Health: Clone + Debug + PartialEq + Eq);
    has_traits!(Readiness: Clone + Debug + PartialEq + Eq);
    has_traits!(DeviceStatus: Clone + Debug);
    has_traits!(DeviceWork: Clone + Debug);
    has_traits!(CircuitStatus: Clone + Debug);
    has_traits!(JobStatus: Clone + Debug);
    has_traits!(Phase: Clone + Copy + Debug + PartialEq + Eq);
    has_traits!(PartitionStatus: Clone + Copy + Debug + Default);
    has_traits!(PartitionState: Clone + Copy + Debug + Default + PartialEq + Eq);
    has_traits!(Span: Clone + Debug);

    has_fields!(Timings { parse: Duration, queue_wait: Duration, key_load: Duration, witness: Duration, device: Duration, device_stages: Vec<(Stage, Duration)>, verify: Duration, total: Duration });
    has_fields!(Preloaded { already_loaded: bool, elapsed: Duration, warming: Duration, pce: Option<PceLoad> });
    has_fields!(PceLoad { recorded: bool, elapsed: Duration, bytes: u64 });
    has_fields!(Health { readiness: Readiness, problems: Vec<String> });
    has_fields!(DeviceStatus { device: Device, work: Option<DeviceWork>, busy: Duration, faults: u64, out_of_service: Option<String> });
    has_fields!(DeviceWork {
        job_id: String,
        circuit: CircuitId,
        partition: usize,
        stage: Stage,
        busy: Duration
    });
    has_fields!(CircuitStatus { circuit: CircuitId, srs_bytes: u64, lagrange_key: Option<String>, resident_bytes: u64, pce_bytes: u64, pce: Option<PceLoad>, users: usize, idle: Duration });
    has_fields!(JobStatus { id: String, circuit: CircuitId, age: Duration, phase: Phase, fraction: f64, partitions: Vec<PartitionStatus> });
    has_fields!(PartitionStatus { state: PartitionState, witness: Duration, device: Duration });
    has_fields!(Span { track: String, name: &'static str, subject: String, start: Duration, duration: Duration });

    let _: [Fault; _] = [Fault::Error, Fault::InvalidProof, Fault::OutOfMemory, Fault::OutOfService];
    let _: [EngineError; _] = [
        EngineError::BadInput(String::new()),
        EngineError::Parameters(String::new()),
        EngineError::Busy(String::new()),
        EngineError::TooLarge(String::new()),
        EngineError::Device(String::new()),
        EngineError::Unavailable(String::new()),
        EngineError::Cancelled,
        EngineError::Internal(String::new()),
    ];
    let _: [Readiness; _] =
        [Readiness::Starting, Readiness::Ready, Readiness::Draining, Readiness::Failed(String::new())];
    let _: [Phase; _] = [Phase::Queued, Phase::Loading, Phase::Witness, Phase::Proving, Phase::Verifying];
    let _: [PartitionState; _] = [
        PartitionState::Pending,
        PartitionState::Making,
        PartitionState::Ready,
        PartitionState::Running,
        PartitionState::Checking,
        PartitionState::Done,
    ];

    let _: fn() -> Option<u64> = host_memory;
    let _: fn(&[Span]) -> String = chrome_trace;
};

const _: [&str; 2] = [Fault::Error.name(), Phase::Queued.name()];
