//! The process's engine. The stock signatures have no place for a handle, so this one is a static.

use std::sync::{Arc, Mutex, PoisonError};
use std::{env, thread};

use anyhow::Result;
use storage_proofs_core::parameter_cache::parameter_cache_dir;

use super::StorageProofsError;
use crate::backends::{Choice, OpenOptions};
use crate::{Config, Engine, EngineError, ParamsDir, Request, RequestError, default_cache_dir};

/// The stock prover's way to ask for the CPU.
const NO_GPU: &str = "BELLMAN_NO_GPU";

/// Empty until a start succeeds, so that one failure does not last for ever.
static STARTED: Mutex<Option<Arc<(Choice, Engine)>>> = Mutex::new(None);

fn started() -> Result<Arc<(Choice, Engine)>> {
    let mut slot = STARTED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(started) = &*slot {
        return Ok(started.clone());
    }
    let wants_cpu = env::var_os(NO_GPU).is_some_and(|value| value != "0");
    let choice = Choice::new(wants_cpu.then_some("cpu"), &[])?;
    let mut config = Config::default();
    config.cache_dir = default_cache_dir();
    config.use_lagrange = choice.uses_lagrange();
    let devices = choice.open_with(&OpenOptions::default())?;
    let engine = devices.start_engine(config, ParamsDir::new(parameter_cache_dir()))?;
    Ok(slot.insert(Arc::new((choice, engine))).clone())
}

pub(super) fn prove(request: Request) -> Result<Vec<u8>> {
    let (choice, engine) = &*off_the_pool(started)?;
    if choice.fallback().is_some() {
        let circuit = request.circuit()?;
        let remedy = format!("set {NO_GPU}=1 to run {circuit} on the CPU");
        choice.refuse_fallback(circuit.size().is_production(), remedy)?;
    }
    off_the_pool(|| {
        let job =
            engine.submit_detailed(request).map_err(|refusal| failure(refusal.error, refusal.bad_request))?;
        let answer = job.wait();
        answer.result.clone().map_err(|error| failure(error, answer.bad_request.clone()))
    })
}

/// An error that downcasts to [`EngineError`], and to the stock `FaultySectors` if it names any sectors.
fn failure(error: EngineError, cause: Option<RequestError>) -> anyhow::Error {
    match cause.as_ref().map_or(&[][..], RequestError::bad_sectors) {
        [] => error.into(),
        sectors => {
            let faulty =
                StorageProofsError::FaultySectors(sectors.iter().map(|&sector| sector.into()).collect());
            anyhow::Error::new(faulty).context(error)
        }
    }
}

/// Runs `work` on a plain thread. A thread of rayon's takes on other tasks while it waits for another pool,
/// and one of them could be a call that needs this one's lock, or outlasts it.
fn off_the_pool<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        let worker = thread::Builder::new().spawn_scoped(scope, work)?;
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
