//! A fast Groth16 prover for Filecoin, and for any bellpepper-core circuit over BLS12-381.
//!
//! | To prove | Use |
//! |---|---|
//! | Your own circuit | [`CompiledCircuit`], [`Parameters`] and a [`Prover`] |
//! | Filecoin's, in place of `filecoin-proofs-api` | The module [`filecoin`] |
//! | Filecoin's, with a queue and settings of your own | An [`Engine`] on the devices of a [`backends::Choice`] |
//!
//! Every proof is verified before it is returned.
//!
//! The features `cuda-supraseal` and `cuda` each add a GPU backend, and need nvcc. The default features are
//! the `precast` command and its daemon: a library turns them off with `default-features = false`.

pub mod backends;
mod circuit;
mod environment;
mod error;
pub mod filecoin;
mod parameters;
mod prover;

pub use bellpepper_core;
pub use blstrs::Scalar;
pub use circuit::{CompiledCircuit, default_cache_dir, witness};
pub use error::Error;
pub use parameters::Parameters;
pub use precast_engine::{Config, Engine, EngineError};
pub use precast_filecoin::{CircuitId, Kind, ParamsDir, Request, RequestError, SectorSize};
pub use precast_groth16::{Blinding, Proof};
pub use precast_witness::Witness;
pub use prover::Prover;
