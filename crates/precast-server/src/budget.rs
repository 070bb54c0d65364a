//! The host budget: how large it is, and how the uploads and the engine share it.

use precast_engine::host_memory;
use precast_io::Size;

use crate::upload::UploadMemory;
use crate::{Config, ConfigError};

impl Config {
    /// Turns a [safety margin](Self::safety_margin) into the host budget, unless a budget is set. With neither,
    /// the engine's default applies.
    pub fn apply_safety_margin(&mut self) -> Result<(), ConfigError> {
        let (None, Some(margin), Some(memory)) = (self.engine.host_budget, self.safety_margin, host_memory())
        else {
            return Ok(());
        };
        if margin >= memory {
            let message =
                format!("memory.safety_margin is {}, but this host has {}", Size(margin), Size(memory));
            return Err(ConfigError(message));
        }
        self.engine.host_budget = Some(memory - margin);
        Ok(())
    }

    /// Fails if the host has less memory than the budget. The daemon could then grow until the kernel kills it.
    pub fn check_host_budget(&self) -> Result<(), ConfigError> {
        match self.engine.host_budget.zip(host_memory()) {
            Some((budget, memory)) if budget > memory => Err(ConfigError(format!(
                "memory.total_budget is {}, but this host has {}; lower it",
                Size(budget),
                Size(memory)
            ))),
            _ => Ok(()),
        }
    }
}

/// Takes the uploads' part out of the engine's budget. `None` if the host's memory is not known.
pub(crate) fn take_upload_memory(engine: &mut precast_engine::Config) -> Option<UploadMemory> {
    let budget = engine.effective_host_budget()?;
    let uploads = UploadMemory::new(budget);
    engine.host_budget = Some(budget - uploads.size());
    Some(uploads)
}
