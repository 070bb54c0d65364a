//! A running worker, and what its threads share.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::http::uri::Authority;
use precast_server::{PatientClient, Report};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use crate::auth::Tokens;
use crate::miner::{Actor, Miner, MinerError};
use crate::registration::Registrations;
use crate::store::{self, Store};
use crate::waiting::Trouble;
use crate::{ApiInfo, Config, LotusError, Role, rpc, sealing};

/// A worker that serves one miner. Dropping it stops it, and leaves its unanswered calls for the next one.
pub struct Worker {
    shared: Arc<Shared>,
    address: SocketAddr,
    registrar: JoinHandle<Result<(), LotusError>>,
    runtime: Runtime,
}

pub(crate) struct Shared {
    pub(crate) config: Config,
    /// The `HOST:PORT` that the miner dials.
    pub(crate) advertised: String,
    pub(crate) miner: Miner,
    pub(crate) actor: Actor,
    pub(crate) daemon: PatientClient,
    /// What the daemon last said of itself.
    pub(crate) daemon_status: Mutex<Option<Report>>,
    /// `None` without the sealing role.
    pub(crate) store: Option<Arc<Store>>,
    pub(crate) tokens: Tokens,
    pub(crate) registrations: Registrations,
    stopping: AtomicBool,
}

impl Shared {
    pub(crate) fn is_running(&self) -> bool {
        !self.stopping.load(Ordering::Relaxed)
    }
}

/// No update under any of the worker's locks can be left half done.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Worker {
    /// Waits until the miner answers, and then serves it in the background. The daemon need not run yet.
    ///
    /// It turns off the `log` crate's trace level, at which the HTTP client would log the token.
    pub fn start(config: Config, api: ApiInfo, daemon: PatientClient) -> Result<Self, LotusError> {
        let cannot_listen = |cause| LotusError::Listen { address: config.listen.clone(), cause };
        let listener = TcpListener::bind(&config.listen).map_err(cannot_listen)?;
        listener.set_nonblocking(true).map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let advertised = advertised(&config, address)?;
        let state_dir =
            config.roles.contains(&Role::Sealing).then(|| prepare_state_dir(&config)).transpose()?;

        let miner = Miner::new(api);
        let actor = wait_for_miner(&miner, &config)?;
        // Another miner would take these calls' answers without complaint, and they would be lost.
        let store = state_dir.map(|folder| Store::open(folder.join(&actor.address))).transpose()?;
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime = runtime.map_err(LotusError::Runtime)?;
        let handle = runtime.handle().clone();
        let _inside = handle.enter();
        let listener = tokio::net::TcpListener::from_std(listener).map_err(cannot_listen)?;
        tracing::info!(%address, miner = %actor.address, roles = ?config.roles, "listening");

        let shared = Arc::new(Shared {
            config,
            advertised,
            miner,
            actor,
            daemon,
            daemon_status: Mutex::default(),
            store: store.map(Arc::new),
            tokens: Tokens::new(),
            registrations: Registrations::default(),
            stopping: AtomicBool::new(false),
        });
        sealing::resume(&shared)?;
        runtime.spawn(axum::serve(listener, rpc::router(shared.clone())).into_future());
        let watcher = shared.clone();
        runtime.spawn_blocking(move || watcher.watch_daemon());
        let registrar = shared.clone();
        let registrar = runtime.spawn_blocking(move || registrar.stay_registered());
        Ok(Self { shared, address, registrar, runtime })
    }

    /// The address that the worker listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until the miner refuses the token, or another miner takes its place.
    pub fn wait(mut self) -> Result<(), LotusError> {
        self.runtime.block_on(&mut self.registrar).map_err(|panic| LotusError::Runtime(panic.into()))?
    }
}

impl Drop for Worker {
    /// Dropping the runtime then waits for the threads, each of which watches this flag.
    fn drop(&mut self) {
        self.shared.stopping.store(true, Ordering::Relaxed);
    }
}

fn advertised(config: &Config, bound: SocketAddr) -> Result<String, LotusError> {
    match &config.advertise {
        Some(address) if address.parse::<Authority>().is_ok_and(|parsed| parsed.port().is_some()) => {
            Ok(address.clone())
        }
        Some(address) => Err(LotusError::Setting(format!("--advertise {address:?} is not HOST:PORT"))),
        None if bound.ip().is_unspecified() => Err(LotusError::Setting(format!(
            "the miner cannot dial {bound}; listen on this host's own address, or give it with --advertise"
        ))),
        None => Ok(bound.to_string()),
    }
}

fn prepare_state_dir(config: &Config) -> Result<PathBuf, LotusError> {
    let missing = || LotusError::Setting("sealing needs a folder for its calls; give --state-dir".into());
    let folder = config.state_dir.clone().ok_or_else(missing)?;
    store::create_folder(&folder)?;
    Ok(folder)
}

fn wait_for_miner(miner: &Miner, config: &Config) -> Result<Actor, LotusError> {
    let mut trouble = Trouble::default();
    loop {
        match miner.greet() {
            Ok(actor) => return Ok(actor),
            Err(MinerError::Unsuitable(reason)) => return Err(LotusError::Miner(reason)),
            Err(error) => trouble.report("waiting for the miner", error),
        }
        std::thread::sleep(config.short_pause());
    }
}
