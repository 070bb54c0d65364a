//! A fast Groth16 prover for Filecoin.
//!
//! An [`Engine`] takes a [`Request`] and returns a verified proof. The `precast` command is behind the
//! default feature `cli`, and its daemon behind the default feature `server`.

pub use precast_engine::{Config, Engine, EngineError};
pub use precast_filecoin::{CircuitId, Kind, ParamsDir, Request, SectorSize};
pub use precast_groth16::{Backend, CpuBackend};
