//! `precast serve`: the daemon.

use std::env;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use indicatif::HumanBytes;
use precast_engine::host_memory;
use precast_filecoin::{CircuitId, Kind, ParamsDir, ParamsError, Provenance};
use precast_server::{Address, Config, Server};
use serde_json::{Value, json};
use tracing::{info, warn};

use crate::options::Options;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A TOML file of settings; cuzk's loads as it is
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where to serve gRPC: HOST:PORT or unix://PATH [default: 127.0.0.1:9820]
    #[arg(long, short, value_name = "ADDRESS")]
    listen: Option<Address>,
    /// Where to serve the live page, /status, /metrics and /timeline [default: nowhere]
    #[arg(long, value_name = "ADDRESS")]
    status_listen: Option<Address>,
    /// Where to answer HAProxy's agent-check: HOST:PORT [default: nowhere]
    #[arg(long, value_name = "ADDRESS")]
    agent_listen: Option<Address>,
    /// Print the settings and their warnings, and exit
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(args: Args, options: Options) -> Result<()> {
    let (mut config, mut warnings) =
        args.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
    warnings.extend(config.apply_environment(|name| env::var_os(name)));
    config.listen = args.listen.unwrap_or(config.listen);
    config.status_listen = args.status_listen.or(config.status_listen);
    config.agent_listen = args.agent_listen.or(config.agent_listen);
    let options = fill_in(options, &config);
    config.engine.cache_dir = options.cache_dir();
    config.engine.host_budget = host_budget(&config)?;

    let json_logs = options.json || config.log_json;
    start_logging(options.log_level.as_deref(), json_logs);
    warnings.iter().for_each(|warning| warn!("{warning}"));
    if args.check {
        let settings = settings(&config, &options);
        return output::print(options.json, &settings, format_args!("{settings:#}"));
    }
    // Whatever reads JSON logs would miss the plain line that follows a failure.
    serve(config, &options).inspect_err(|error| {
        if json_logs {
            tracing::error!("{error:#}");
        }
    })
}

fn serve(mut config: Config, options: &Options) -> Result<()> {
    let choice = options.choose_backend()?;
    if let Some(why) = choice.fallback() {
        bail!("{why}; pass `--backend cpu` to serve on the CPU");
    }
    let mut server = Server::bind(&config)?;
    server.stop_on_signals()?;
    config.engine.observer = Some(server.observer());
    let uploads = server.share_budget(&mut config.engine);
    let params = options.params_dir();
    log_params(&params);
    let engine = options.start_engine(&choice, config.engine)?;
    let status = engine.status();
    for (worker, device) in status.devices.iter().map(|status| &status.device).enumerate() {
        info!(worker, backend = device.backend, device = device.name, ordinal = device.ordinal, "started");
    }
    info!(budget = %HumanBytes(status.memory_budget + uploads), threads = status.threads, "host");
    Ok(server.run(engine, params)?)
}

/// The command line's options, with the file's where it gave none.
fn fill_in(options: Options, config: &Config) -> Options {
    Options {
        params: options.params.or(config.params.clone()),
        allow_unofficial_params: options.allow_unofficial_params || config.allow_unofficial_params,
        cache_dir: options.cache_dir.or(config.engine.cache_dir.clone()),
        backend: options.backend.or(config.backend.clone()),
        devices: if options.devices.is_empty() { config.devices.clone() } else { options.devices },
        device_memory: options.device_memory.or(config.device_memory),
        log_level: options.log_level.or(Some(config.log_level.clone())),
        ..options
    }
}

/// The budget that was given, or what the safety margin leaves; `None` lets the engine choose.
fn host_budget(config: &Config) -> Result<Option<u64>> {
    let (None, Some(margin), Some(memory)) = (config.engine.host_budget, config.safety_margin, host_memory())
    else {
        return Ok(config.engine.host_budget);
    };
    let budget = memory.checked_sub(margin).filter(|&budget| budget > 0).with_context(|| {
        format!("memory.safety_margin is {}, but this host has {}", HumanBytes(margin), HumanBytes(memory))
    })?;
    Ok(Some(budget))
}

fn start_logging(level: Option<&str>, json: bool) {
    let logger = tracing_subscriber::fmt().with_env_filter(output::log_filter(level)).with_writer(io::stderr);
    // A log that cannot be written, as on a full disk, must not cost a proof.
    let logger = logger.log_internal_errors(false);
    if json {
        logger.json().flatten_event(true).init();
    } else {
        logger.with_ansi(io::stderr().is_terminal()).with_target(false).init();
    }
}

/// Says which circuits can be proved, and which proofs the network would reject.
fn log_params(params: &ParamsDir) {
    let mut usable = Vec::new();
    for circuit in CircuitId::all() {
        match params.check(circuit) {
            Ok(provenance) => {
                if provenance != Provenance::Official {
                    warn!("{circuit} has {provenance} parameters: the network rejects its proofs");
                }
                usable.push(circuit);
            }
            Err(ParamsError::Missing { .. }) => {}
            Err(error) => warn!("{error}"),
        }
    }
    info!(folder = ?params.path(), circuits = ?usable, "parameters");
    if !usable.iter().any(|circuit| circuit.kind() == Kind::WinningPost) {
        warn!("there are no WinningPoSt parameters, so this daemon cannot prove a block");
    }
}

/// The settings in force, under the keys of the file. Null stands for automatic, never or none.
fn settings(config: &Config, options: &Options) -> Value {
    let Config { engine, tls, .. } = config;
    let path = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
    json!({
        "daemon.listen": config.listen.to_string(),
        "daemon.status_listen": config.status_listen.as_ref().map(Address::to_string),
        "daemon.agent_listen": config.agent_listen.as_ref().map(Address::to_string),
        "daemon.drain_delay": config.drain_delay.as_secs_f64(),
        "daemon.max_message_bytes": config.max_message_bytes,
        "tls.cert": path(&tls.cert),
        "tls.key": path(&tls.key),
        "tls.client_ca": path(&tls.ca),
        "memory.total_budget": engine.host_budget,
        "memory.evict_after": engine.idle_eviction.map(|idle| idle.as_secs_f64()),
        "gpus.backend": options.backend,
        "gpus.devices": options.devices,
        "gpus.memory_limit": options.device_memory,
        "scheduler.max_batch_size": engine.max_batch_size,
        "scheduler.max_batch_wait_ms": engine.max_batch_wait.as_millis() as u64,
        "scheduler.max_queue_jobs": engine.max_queue_jobs,
        "scheduler.max_queue_bytes": engine.max_queue_bytes,
        "scheduler.ageing": engine.ageing.as_secs_f64(),
        "scheduler.keep_results": engine.keep_results,
        "scheduler.keep_results_for": engine.keep_results_for.as_secs_f64(),
        "synthesis.threads": engine.threads,
        "synthesis.pce": engine.use_pce,
        "srs.param_cache": options.params_dir().path().to_string_lossy(),
        "srs.cache_dir": path(&engine.cache_dir),
        "srs.preload": engine.preload.iter().map(CircuitId::to_string).collect::<Value>(),
        "srs.allow_unofficial_params": options.allow_unofficial_params,
        "logging.level": options.log_level,
        "logging.format": if options.json || config.log_json { "json" } else { "text" },
    })
}
