//! The soak test of precast, and the helpers of its benchmark against other provers.
//!
//! They run as the commands `precast soak` and `precast peers`, in builds with the features `equivalence`
//! and `peers`. This crate is no API for other programs.

#[cfg(feature = "peers")]
pub mod peers;
#[cfg(feature = "soak")]
pub mod soak;

use std::fmt;

use anyhow::Result;
use precast_backends::{Choice, OpenOptions};
use precast_engine::Config;
use precast_filecoin::{CircuitId, ParamsDir, Request};
use precast_pce::Pce;
use serde_json::Value;

/// What these tools need from the `precast` command that runs them.
pub trait Cli: Sync {
    /// The parameter folder.
    fn params_dir(&self) -> ParamsDir;
    /// The backend and devices that the command line asks for.
    fn choose_backend(&self) -> Result<Choice>;
    /// How to open those devices.
    fn open_options(&self) -> OpenOptions;
    /// The engine's settings, with its cache folder.
    fn engine_config(&self) -> Config;
    /// The circuit's compiled form, through the cache if there is one.
    fn compile(&self, circuit: CircuitId) -> Result<Pce>;
    /// Writes development parameters for `circuit`, unless the folder has parameters for it.
    fn generate_if_missing(&self, circuit: CircuitId, choice: &Choice) -> Result<()>;
    /// Fails unless the stock verifier accepts `proof`.
    fn verify_with_stock(&self, request: &Request, proof: &[u8]) -> Result<()>;
    /// The anonymous memory that this process has resident, in bytes, if the system says.
    fn resident_bytes(&self) -> Option<u64>;
    /// Prints a result as `json` or as `text`, whichever the command line asks for.
    fn print(&self, json: &Value, text: fmt::Arguments<'_>) -> Result<()>;
}
