//! Gives `precast soak` and `precast peers` the options and services that all commands share.

use std::fmt;

use anyhow::Result;
use precast_engine::Config;
use precast_filecoin::{CircuitId, ParamsDir, Request};
use precast_pce::Pce;
use serde_json::Value;

use crate::backends::{Choice, OpenOptions};
use crate::commands::{bench, demo, params};
use crate::options::Options;
use crate::output::{self, Stages};
use crate::stock;

impl precast_lab::Cli for Options {
    fn params_dir(&self) -> ParamsDir {
        Options::params_dir(self)
    }

    fn choose_backend(&self) -> Result<Choice> {
        Options::choose_backend(self)
    }

    fn open_options(&self) -> OpenOptions {
        Options::open_options(self)
    }

    fn engine_config(&self) -> Config {
        Options::engine_config(self)
    }

    fn compile(&self, circuit: CircuitId) -> Result<Pce> {
        params::compile(circuit, self)
    }

    fn generate_if_missing(&self, circuit: CircuitId, choice: &Choice) -> Result<()> {
        demo::generate_if_missing(circuit, self, choice, &mut Stages::default())
    }

    fn verify_with_stock(&self, request: &Request, proof: &[u8]) -> Result<()> {
        stock::verify(&self.params_dir(), request, proof)?.accepted()
    }

    fn resident_bytes(&self) -> Option<u64> {
        bench::memory::status_bytes("RssAnon")
    }

    fn print(&self, json: &Value, text: fmt::Arguments<'_>) -> Result<()> {
        output::print(self.json, json, text)
    }
}
