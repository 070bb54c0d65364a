//! A daemon, processors that call it, and the stock verifier.

use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};
use vc_processors::core::ext::{BoxedFinalizeHook, BoxedPrepareHook, ProducerBuilder};
use vc_processors::core::{Processor, Task};

/// Damocles's default limit on the ready line.
const READY_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Rig {
    precast: PathBuf,
    params: PathBuf,
    cache: PathBuf,
    /// What the example `seal_sectors` wrote.
    sectors: PathBuf,
    scratch: TempDir,
}

/// A daemon that is killed when it is dropped.
pub struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Rig {
    pub fn from_env() -> Result<Self> {
        let setting = |name| {
            let value = env::var_os(name).map(PathBuf::from);
            value.with_context(|| format!("{name} is not set; run this with `cargo xtask interop`"))
        };
        Ok(Self {
            precast: setting("PRECAST_BIN")?,
            params: setting("PRECAST_INTEROP_PARAMS")?,
            cache: setting("PRECAST_INTEROP_CACHE")?,
            sectors: setting("PRECAST_INTEROP_SECTORS")?,
            scratch: TempDir::new()?,
        })
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let path = self.sectors.join(format!("{name}.json"));
        Ok(serde_json::from_slice(&fs::read(&path).with_context(|| format!("{path:?}"))?)?)
    }

    pub fn start_daemon(&self) -> Result<Daemon> {
        let mut command = self.command("serve");
        command.args(["--backend", "cpu", "--log-level", "warn", "--listen", &self.address()]);
        Ok(Daemon(command.spawn()?))
    }

    /// Has Damocles's producer start the processor of `T`'s stage.
    pub fn processor<T: Task>(&self, options: &[&str]) -> Result<impl Processor<T> + use<T>> {
        let address = self.address();
        let words = ["processor", T::STAGE, "--addr", &address];
        let arguments = words.iter().chain(options).map(|word| word.to_string()).collect();
        ProducerBuilder::<BoxedPrepareHook<T>, BoxedFinalizeHook<T>>::new(self.precast.clone(), arguments)
            .stable_timeout(READY_TIMEOUT)
            .spawn::<T>()
    }

    /// Fails unless the stock verifier accepts `proof` for `request`.
    pub fn verify(&self, request: &Value, proof: &[u8]) -> Result<()> {
        let (request_file, proof_file) = (NamedTempFile::new()?, NamedTempFile::new()?);
        fs::write(&request_file, request.to_string())?;
        fs::write(&proof_file, proof)?;
        let status = self.command("verify").arg(request_file.path()).arg(proof_file.path()).status()?;
        ensure!(status.success(), "the stock verifier does not accept the proof of {}", request["requestId"]);
        Ok(())
    }

    fn address(&self) -> String {
        format!("unix://{}/socket", self.scratch().display())
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(&self.precast);
        command.arg(name).arg("--params").arg(&self.params).arg("--cache-dir").arg(&self.cache);
        command
    }
}
