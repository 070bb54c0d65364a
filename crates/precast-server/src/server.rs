//! A daemon's life: listen, serve, drain, stop.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use precast_engine::{Engine, Observer, Readiness, host_memory};
use precast_filecoin::ParamsDir;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::service::Routes;
use tonic::transport::server::{Router, TcpIncoming};
use tonic_health::ServingStatus;
use tonic_health::server::{HealthReporter, health_reporter};

use crate::daemon::{Daemon, state_name};
use crate::error::root_cause;
use crate::listener::{Listener, is_exposed};
use crate::metrics::Metrics;
use crate::protocol::DESCRIPTORS;
use crate::protocol::pb::proving_engine_server::{ProvingEngineServer, SERVICE_NAME};
use crate::upload::Uploads;
use crate::{Address, Config, ServerError, agent, grpc, http, upload};

/// How often the engine's health is looked at.
const PULSE: Duration = Duration::from_millis(50);
/// How long the last answers get to leave. A health watch would otherwise keep the daemon for ever.
const GRACE: Duration = Duration::from_secs(5);
/// A client that has vanished is noticed, and its jobs cancelled, within twice this.
const KEEPALIVE: Duration = Duration::from_secs(30);
/// Sizes the rooms for uploads while no host budget is known.
const NOMINAL_BUDGET: u64 = 64 << 30;

/// A daemon whose sockets are open. Opening them before the engine starts lets a second daemon fail before
/// it touches a device.
pub struct Server {
    grpc: (Listener, Address),
    pages: Option<(Listener, Address)>,
    agent: Option<(TcpListener, Address)>,
    drain_delay: Duration,
    uploads: Uploads,
    shares_budget: bool,
    transport: tonic::transport::Server,
    metrics: Arc<Metrics>,
    stopper: Stopper,
    runtime: Runtime,
}

/// Asks a [`Server`] to finish its jobs and stop.
#[derive(Clone, Debug)]
pub struct Stopper(Arc<Notify>);

impl Stopper {
    /// Begins the drain and returns.
    pub fn stop(&self) {
        self.0.notify_one();
    }
}

impl Server {
    /// Reads the certificates and opens the sockets that `config` names.
    pub fn bind(config: &Config) -> Result<Self, ServerError> {
        let transport = transport(config)?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(4)
            .thread_name("server")
            .enable_all()
            .build()
            .map_err(ServerError::Runtime)?;
        let bind = |address| runtime.block_on(Listener::bind(address));
        let (grpc, pages) = (bind(&config.listen)?, config.status_listen.as_ref().map(bind).transpose()?);
        for warning in exposure(&grpc.1, pages.as_ref().map(|(_, address)| address), config) {
            tracing::warn!("{warning}");
        }
        let agent = config.agent_listen.as_ref().map(|address| runtime.block_on(bind_agent(address)));
        Ok(Self {
            grpc,
            pages,
            drain_delay: if agent.is_some() { config.drain_delay } else { Duration::ZERO },
            agent: agent.transpose()?,
            uploads: Uploads::new(config.max_message_bytes, NOMINAL_BUDGET),
            shares_budget: false,
            transport,
            metrics: Arc::new(Metrics::new()),
            stopper: Stopper(Arc::default()),
            runtime,
        })
    }

    /// Where gRPC is served, with the port that the system chose in place of 0.
    pub fn address(&self) -> &Address {
        &self.grpc.1
    }

    /// Where the status pages are served, likewise.
    pub fn status_address(&self) -> Option<&Address> {
        self.pages.as_ref().map(|(_, address)| address)
    }

    /// Where HAProxy's `agent-check` is answered, likewise.
    pub fn agent_address(&self) -> Option<&Address> {
        self.agent.as_ref().map(|(_, address)| address)
    }

    /// Takes an eighth of `engine`'s host budget for the requests that are being read and decoded, and
    /// returns its size. Call it once, before the engine starts; without it they take memory beyond the budget.
    pub fn share_budget(&mut self, engine: &mut precast_engine::Config) -> u64 {
        let Some(budget) = engine.host_budget.or_else(|| Some(host_memory()? / 10 * 9)) else { return 0 };
        (self.uploads, self.shares_budget) = (Uploads::new(self.uploads.max_message, budget), true);
        let share = self.uploads.rooms.size();
        engine.host_budget = Some(budget - share);
        share
    }

    /// Feeds the metrics: put it in the engine's configuration.
    pub fn observer(&self) -> Arc<dyn Observer> {
        self.metrics.clone()
    }

    /// A way to stop [`run`](Self::run) from another thread.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Makes SIGTERM and SIGINT drain the daemon, and a second signal end the process with status 1.
    pub fn stop_on_signals(&self) -> Result<(), ServerError> {
        let _context = self.runtime.enter();
        let listen = |kind| signal(kind).map_err(ServerError::Runtime);
        let (mut terminate, mut interrupt) =
            (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
        let stopper = self.stopper();
        self.runtime.spawn(async move {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            tracing::info!("finishing the queued jobs; a second signal exits at once");
            stopper.stop();
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            tracing::warn!("exiting without finishing");
            std::process::exit(1);
        });
        Ok(())
    }

    /// Serves `engine`, which reads `params`, until it has drained or failed. Either way every job has been
    /// answered by then.
    pub fn run(self, engine: Engine, params: ParamsDir) -> Result<(), ServerError> {
        let Self { grpc, pages, agent, mut transport, metrics, shares_budget, stopper, runtime, .. } = self;
        let (uploads, leaving) = (Arc::new(self.uploads), false.into());
        let daemon = Arc::new(Daemon { engine, params, metrics, uploads, shares_budget, leaving });
        let ended = runtime.block_on(async {
            let (health, routes) = routes(&daemon).await;
            let (closing, mut servers) = (watch::Sender::new(()), JoinSet::new());
            tracing::info!(address = %grpc.1, "listening for gRPC");
            servers.spawn(serve_grpc(transport.add_routes(routes), grpc.0, closed(&closing)));
            if let Some((listener, address)) = pages {
                tracing::info!(%address, "listening for HTTP");
                servers.spawn(serve_pages(http::router(daemon.clone()), listener, closed(&closing)));
            }
            if let Some((listener, address)) = agent {
                tracing::info!(%address, "listening for agent checks");
                servers.spawn(agent::serve(daemon.clone(), listener, closed(&closing)));
            }
            let ended = tokio::select! {
                ended = supervise(&daemon, &health) => ended,
                never = drain_when_told(&daemon, &stopper, self.drain_delay) => match never {},
                Some(served) = servers.join_next() => Err(format!("a listener has ended: {served:?}")),
            };
            drop(closing);
            let _ = tokio::time::timeout(GRACE, servers.join_all()).await;
            ended
        });
        // A failed device may never come back from its last call, so its thread is not waited for.
        if ended.is_ok() {
            daemon.engine.shutdown();
        } else {
            std::thread::spawn(move || daemon.engine.shutdown());
        }
        runtime.shutdown_timeout(GRACE);
        ended.map_err(ServerError::Failed)
    }
}

async fn bind_agent(address: &Address) -> Result<(TcpListener, Address), ServerError> {
    if let Address::Tcp(_) = address
        && let (Listener::Tcp(listener), bound) = Listener::bind(address).await?
    {
        return Ok((listener, bound));
    }
    let cause = io::Error::other("HAProxy reaches an agent only by a host and a port");
    Err(ServerError::Listen { address: address.clone(), cause })
}

fn transport(config: &Config) -> Result<tonic::transport::Server, ServerError> {
    let plain = tonic::transport::Server::builder()
        .initial_stream_window_size(upload::STREAM_WINDOW)
        .initial_connection_window_size(upload::CONNECTION_WINDOW)
        .max_concurrent_streams(upload::MAX_STREAMS)
        .http2_keepalive_interval(Some(KEEPALIVE))
        .http2_keepalive_timeout(Some(KEEPALIVE));
    let Some(tls) = config.tls.server()? else { return Ok(plain) };
    plain.tls_config(tls).map_err(|error| config.tls.unusable(&error))
}

/// What an operator should know about sockets that other machines can reach.
fn exposure(grpc: &Address, pages: Option<&Address>, config: &Config) -> Vec<String> {
    let mut warnings = Vec::new();
    if is_exposed(grpc) && config.tls.ca.is_none() {
        let lack = if config.tls.is_off() { "TLS" } else { "client certificates" };
        warnings.push(format!(
            "{grpc} is open to the network without {lack}: anyone there can submit and cancel jobs"
        ));
    }
    if let Some(pages) = pages.filter(|pages| is_exposed(pages)) {
        warnings.push(format!("{pages} is open to the network without TLS: anyone there can read the queue"));
    }
    warnings
}

async fn routes(daemon: &Arc<Daemon>) -> (HealthReporter, Routes) {
    let (health, health_service) = health_reporter();
    report(&health, &daemon.engine.health().readiness).await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    // Admission has enforced the limit by then.
    let proving =
        ProvingEngineServer::new(grpc::Service(daemon.clone())).max_decoding_message_size(usize::MAX);
    let admission = axum::middleware::from_fn_with_state(daemon.uploads.clone(), upload::admit);
    let routes = Routes::from(Routes::new(proving).into_axum_router().route_layer(admission))
        .add_service(health_service)
        .add_service(reflection().build_v1().expect("the descriptors are built in"))
        .add_service(reflection().build_v1alpha().expect("the descriptors are built in"));
    (health, routes)
}

async fn report(health: &HealthReporter, readiness: &Readiness) {
    let status =
        if *readiness == Readiness::Ready { ServingStatus::Serving } else { ServingStatus::NotServing };
    for service in ["", SERVICE_NAME] {
        health.set_service_status(service, status).await;
    }
}

/// Keeps the health service true, and returns once the engine takes no more work and has answered all of it.
async fn supervise(daemon: &Daemon, health: &HealthReporter) -> Result<(), String> {
    let (engine, mut reported) = (&daemon.engine, None);
    loop {
        let readiness = engine.health().readiness;
        let closed = matches!(readiness, Readiness::Draining | Readiness::Failed(_));
        let readiness = daemon.announced(readiness);
        if reported.as_ref() != Some(&readiness) {
            report(health, &readiness).await;
            tracing::info!("{}", state_name(&readiness));
            reported = Some(readiness);
        }
        if closed && engine.wait_idle(Duration::ZERO) {
            // A failure may be what ended the drain.
            return if let Readiness::Failed(reason) = engine.health().readiness {
                Err(reason)
            } else {
                Ok(())
            };
        }
        tokio::time::sleep(PULSE).await;
    }
}

/// Announces the drain first, and closes the engine only after the calls that were sent in ignorance of it:
/// a balancer cannot send a refused request again.
async fn drain_when_told(daemon: &Daemon, stopper: &Stopper, delay: Duration) -> Infallible {
    stopper.0.notified().await;
    daemon.leaving.store(true, Ordering::Relaxed);
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    daemon.uploads.settle().await;
    daemon.engine.drain();
    std::future::pending().await
}

/// Ends when `closing` is dropped.
fn closed(closing: &watch::Sender<()>) -> impl Future<Output = ()> + use<> {
    let mut receiver = closing.subscribe();
    async move { drop(receiver.changed().await) }
}

async fn serve_grpc(
    router: Router,
    listener: Listener,
    closed: impl Future<Output = ()>,
) -> Result<(), String> {
    match listener {
        Listener::Tcp(listener) => {
            router
                .serve_with_incoming_shutdown(TcpIncoming::from(listener).with_nodelay(Some(true)), closed)
                .await
        }
        Listener::Unix(listener, _file) => {
            router.serve_with_incoming_shutdown(UnixListenerStream::new(listener), closed).await
        }
    }
    .map_err(|error| root_cause(&error))
}

async fn serve_pages(
    router: axum::Router,
    listener: Listener,
    closed: impl Future<Output = ()> + Send + 'static,
) -> Result<(), String> {
    match listener {
        Listener::Tcp(listener) => axum::serve(listener, router).with_graceful_shutdown(closed).await,
        Listener::Unix(listener, _file) => axum::serve(listener, router).with_graceful_shutdown(closed).await,
    }
    .map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_the_network_can_reach_gets_a_warning_unless_clients_are_checked() {
        let (private, open) = (Address::default(), "0.0.0.0:9820".parse().unwrap());
        let mut config = Config::default();
        assert!(exposure(&private, Some(&private), &config).is_empty());
        assert!(
            exposure(&open, None, &config)[0].contains("0.0.0.0:9820 is open to the network without TLS")
        );
        (config.tls.cert, config.tls.key) = (Some("cert".into()), Some("key".into()));
        assert!(exposure(&open, None, &config)[0].contains("without client certificates"));
        config.tls.ca = Some("ca".into());
        assert!(exposure(&open, None, &config).is_empty());
        assert!(exposure(&open, Some(&open), &config)[0].contains("can read the queue"));
    }
}
