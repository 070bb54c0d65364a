//! The settings in force: the command line's, the file's and the environment's together.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use precast_engine::host_memory;
use precast_filecoin::CircuitId;
use precast_io::Size;
use precast_server::{Address, Config};
use serde_json::{Value, json};

use super::Args;
use crate::options::Options;
use crate::output;

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) config: Config,
    pub(super) options: Options,
    /// One for each key or variable that has no effect.
    pub(super) warnings: Vec<String>,
}

impl Settings {
    pub(super) fn read(args: &Args, options: &Options) -> Result<Self> {
        let (mut config, mut warnings) =
            args.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
        warnings.extend(config.apply_environment(|name| env::var_os(name)));
        config.listen = args.listen.clone().unwrap_or(config.listen);
        config.status_listen = args.status_listen.clone().or(config.status_listen);
        config.agent_listen = args.agent_listen.clone().or(config.agent_listen);
        let options = fill_in(options.clone(), &config)?;
        config.engine.cache_dir = options.cache_dir();
        config.engine.host_budget = host_budget(&config)?;
        Ok(Self { config, options, warnings })
    }

    pub(super) fn log_filter(&self) -> String {
        output::log_filter(self.options.log_level.as_deref())
    }

    pub(super) fn logs_json(&self) -> bool {
        self.options.json || self.config.log_json
    }

    /// An object with the keys of the file. Null stands for automatic, never or none.
    pub(super) fn to_json(&self) -> Value {
        let Self { config, options, .. } = self;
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
            "gpus.keep_free": options.open_options().keep_free,
            "gpus.timeout": engine.device_timeout.as_secs_f64(),
            "gpus.addition": options.open_options().addition.to_string(),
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
            "logging.format": if self.logs_json() { "json" } else { "text" },
        })
    }
}

/// The command line's options, with the file's where it gave none.
fn fill_in(options: Options, config: &Config) -> Result<Options> {
    let addition = config.addition.as_deref().map(str::parse).transpose().map_err(anyhow::Error::msg)?;
    Ok(Options {
        params: options.params.or(config.params.clone()),
        allow_unofficial_params: options.allow_unofficial_params || config.allow_unofficial_params,
        cache_dir: options.cache_dir.or(config.engine.cache_dir.clone()),
        backend: options.backend.or(config.backend.clone()),
        devices: if options.devices.is_empty() { config.devices.clone() } else { options.devices },
        device_memory: options.device_memory.or(config.device_memory),
        keep_free: options.keep_free.or(Some(config.keep_free)),
        addition: options.addition.or(addition),
        log_level: options.log_level.or(Some(config.log_level.clone())),
        ..options
    })
}

/// The budget that was given, or what the safety margin leaves; `None` lets the engine choose.
fn host_budget(config: &Config) -> Result<Option<u64>> {
    let (None, Some(margin), Some(memory)) = (config.engine.host_budget, config.safety_margin, host_memory())
    else {
        return Ok(config.engine.host_budget);
    };
    let budget = memory.checked_sub(margin).filter(|&budget| budget > 0).with_context(|| {
        format!("memory.safety_margin is {}, but this host has {}", Size(margin), Size(memory))
    })?;
    Ok(Some(budget))
}
