//! The settings in force: the command line's, the file's and the environment's together.

use std::env;

use anyhow::Result;
use precast_server::Config;

use super::Args;
use crate::options::Options;
use crate::output;

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) config: Config,
    /// The common options, in agreement with `config`.
    pub(super) options: Options,
    /// One for each key or variable that has no effect.
    pub(super) warnings: Vec<String>,
}

impl Settings {
    /// The command line wins over the file.
    pub(super) fn read(args: &Args, options: &Options) -> Result<Self> {
        let file = args.config.as_deref().map(Config::load).transpose()?;
        let (mut config, mut warnings) = file.unwrap_or_default();
        warnings.extend(config.apply_environment(|name| env::var_os(name)));
        config.apply_safety_margin()?;
        config.listen = args.listen.clone().unwrap_or(config.listen);
        config.status_listen = args.status_listen.clone().or(config.status_listen);
        config.agent_listen = args.agent_listen.clone().or(config.agent_listen);
        let mut options = options.clone();
        merge(&mut options, &mut config)?;
        Ok(Self { config, options, warnings })
    }

    pub(super) fn log_filter(&self) -> String {
        output::log_filter(Some(&self.config.log_level))
    }
}

/// Gives both the value in force of each setting that is also a common option.
fn merge(options: &mut Options, config: &mut Config) -> Result<()> {
    options.params = options.params.take().or(config.params.take());
    config.params = Some(options.params_dir().path().to_owned());

    options.allow_unofficial_params |= config.allow_unofficial_params;
    config.allow_unofficial_params = options.allow_unofficial_params;

    options.cache_dir = options.cache_dir.take().or(config.engine.cache_dir.take());
    config.engine.cache_dir = options.cache_dir();

    options.backend = options.backend.take().or(config.backend.take());
    config.backend = options.backend.clone();

    if options.devices.is_empty() {
        options.devices = config.devices.clone();
    }
    config.devices = options.devices.clone();

    options.device_memory = options.device_memory.or(config.device_memory);
    config.device_memory = options.device_memory;

    let in_file = config.addition.as_deref().map(str::parse).transpose().map_err(anyhow::Error::msg)?;
    options.addition = options.addition.or(in_file);
    config.addition = options.addition.map(|addition| addition.to_string());

    config.keep_free = *options.keep_free.get_or_insert(config.keep_free);
    config.log_level = options.log_level.get_or_insert(config.log_level.clone()).clone();
    config.log_json |= options.json;
    Ok(())
}
