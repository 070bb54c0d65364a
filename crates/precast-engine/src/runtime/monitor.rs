//! The thread that looks after the engine itself.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::Core;
use super::notifier::Note;

/// How often the monitor looks, and the longest that an idle device's thread sleeps.
pub(super) const TICK: Duration = Duration::from_millis(250);
/// The engine counts as dead once no heartbeat has come through for this long.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);

/// When a note from the monitor last got through the notifier and the scheduler's lock, as every answer must.
#[derive(Default)]
pub(super) struct Heartbeat {
    millis: AtomicU64,
}

impl Heartbeat {
    pub(super) fn beat(&self, now: Duration) {
        self.millis.store(now.as_millis() as u64, Ordering::Relaxed);
    }

    fn last(&self) -> Duration {
        Duration::from_millis(self.millis.load(Ordering::Relaxed))
    }
}

/// Calls `work` after each `period` for as long as the engine exists.
pub(super) fn repeat(core: &Weak<Core>, period: Duration, mut work: impl FnMut(&Arc<Core>)) {
    loop {
        std::thread::sleep(period);
        let Some(core) = core.upgrade() else { return };
        work(&core);
    }
}

pub(super) fn run(core: &Weak<Core>) {
    repeat(core, TICK, |core| {
        core.note(Note::Heartbeat);
        core.sum_up_refusals();
    });
}

impl Core {
    pub(crate) fn is_alive(&self) -> bool {
        self.now().saturating_sub(self.heartbeat.last()) < HEARTBEAT_TIMEOUT
    }
}
