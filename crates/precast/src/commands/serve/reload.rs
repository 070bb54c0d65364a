//! What SIGHUP does with the configuration file.

use precast_server::{Log, Tls};
use serde_json::Value;
use tracing::{error, info, warn};

use super::Args;
use super::settings::Settings;
use crate::options::Options;

/// The keys that take effect without a restart.
const RELOADED: [&str; 4] = ["logging.level", "tls.cert", "tls.key", "tls.client_ca"];

pub(super) struct Reloader {
    args: Args,
    options: Options,
    at_start: Value,
    /// The TLS files that the configuration named when it was last read.
    tls: Tls,
    log: Log,
}

impl Reloader {
    /// `args` and `options` are the command line's, which still win over the file.
    pub(super) fn new(args: Args, options: Options, at_start: &Settings, log: Log) -> Self {
        Self { args, options, at_start: at_start.config.to_json(), tls: at_start.config.tls.clone(), log }
    }

    /// Reads the file again and applies its log level. Returns the TLS files to read, also if the file has
    /// a mistake: that must not keep a renewed certificate out.
    pub(super) fn reload(&mut self) -> Tls {
        match Settings::read(&self.args, &self.options) {
            Ok(settings) => self.apply(settings),
            Err(error) => error!("the settings stay as they were: {error:#}"),
        }
        self.tls.clone()
    }

    fn apply(&mut self, settings: Settings) {
        let filter = settings.log_filter();
        self.log.set_filter(&filter);
        settings.warnings.iter().for_each(|warning| warn!("{warning}"));
        for (key, value) in settings.config.to_json().as_object().into_iter().flatten() {
            let in_force = &self.at_start[key];
            if value != in_force && !RELOADED.contains(&key.as_str()) {
                warn!("{key} has changed to {value}, which needs a restart; it is still {in_force}");
            }
        }
        self.tls = settings.config.tls;
        info!(log_filter = filter, "reloaded the settings");
    }
}
