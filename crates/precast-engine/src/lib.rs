//! The queue, scheduler, memory budget and device workers of the precast prover.
//!
//! An [`Engine`] takes Filecoin requests and returns verified proofs. It runs on plain threads: wait for a
//! [`Job`], or give it a callback.
//!
//! ```no_run
//! # fn prove(params: precast_filecoin::ParamsDir, request: precast_filecoin::Request)
//! # -> Result<Vec<u8>, precast_engine::EngineError> {
//! use precast_engine::{Config, Engine};
//! use precast_groth16::CpuBackend;
//!
//! let engine = Engine::start(Config::default(), params, vec![Box::new(CpuBackend::new())])?;
//! let answer = engine.submit(request)?.wait();
//! answer.result.clone()
//! # }
//! ```

mod answer;
mod config;
mod engine;
mod error;
mod filecoin;
mod host_memory;
mod job;
mod lagrange;
mod runtime;
mod scheduler;
mod self_test;
mod source;
mod stamp;
mod status;
mod submission;
#[cfg(test)]
mod tests;
mod timeline;

pub use answer::{Answer, Fault, Observer, PceLoad, Preloaded, Timings};
pub use config::Config;
pub use engine::Engine;
pub use error::{EngineError, Refusal};
pub use filecoin::missing_posts;
pub use host_memory::host_memory;
pub use job::Job;
pub use status::{
    CircuitStatus, DeviceStatus, DeviceWork, Health, JobStatus, KindStatus, ParameterStatus, PartitionState,
    PartitionStatus, Phase, Readiness, Status,
};
pub use submission::SubmitOptions;
pub use timeline::{Span, chrome_trace};
