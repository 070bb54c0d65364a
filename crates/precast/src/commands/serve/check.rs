//! `precast serve --check`: what would keep a daemon with these settings from proving.

use anyhow::{Result, ensure};
use precast_engine::missing_posts;
use precast_filecoin::{CircuitId, ParamsDir};
use precast_server::Server;
use tracing::warn;

use super::choose_backend;
use super::settings::Settings;
use crate::backends::Choice;
use crate::options::Options;
use crate::output;

/// Prints the settings, and fails with every mistake in them. It opens no socket and no device, so it can
/// run beside the daemon.
pub(super) fn run(settings: &Settings) -> Result<()> {
    let Settings { config, options, .. } = settings;
    let in_force = config.to_json();
    output::print(options.json, &in_force, format_args!("{in_force:#}"))?;

    let mut mistakes = Vec::new();
    mistakes.extend(Server::check(config).err().map(|error| error.to_string()));
    mistakes.extend(backend(options).err().map(|error| error.to_string()));
    mistakes.extend(config.check_host_budget().err().map(|error| error.to_string()));
    mistakes.extend(parameters(&options.params_dir(), &config.engine.preload));
    ensure!(mistakes.is_empty(), "{}", mistakes.join(". Also: "));
    Ok(())
}

/// Unlike a daemon, which serves on the others, it also fails if one of the listed devices is absent.
fn backend(options: &Options) -> Result<()> {
    choose_backend(options)?;
    Choice::new(options.backend.as_deref(), &options.devices)?;
    Ok(())
}

fn parameters(params: &ParamsDir, preload: &[CircuitId]) -> Vec<String> {
    let folder = params.path().display();
    if let Err(error) = std::fs::read_dir(params.path()) {
        return vec![format!("cannot read the parameter folder {folder}: {error}; set srs.param_cache")];
    }
    let usable: Vec<_> = CircuitId::all().filter(|&circuit| params.check(circuit).is_ok()).collect();
    if usable.is_empty() {
        return vec![format!("the parameter folder {folder} has no usable circuit; run `precast doctor`")];
    }
    // Only a warning, because a daemon may be meant for sealing alone.
    for (_, problem) in missing_posts(&usable) {
        warn!("{problem}");
    }
    let unusable = preload.iter().filter_map(|&circuit| params.check(circuit).err());
    unusable.map(|error| format!("srs.preload: {error}")).collect()
}
