//! Counts and logs the requests that never became jobs.

use std::collections::BTreeMap;
use std::time::Duration;

use precast_filecoin::Kind;

use super::{Core, lock};
use crate::EngineError;

/// Each kind has its own allowance of lines, so that a flood of bad sealing requests hides no refused PoSt.
const LINES_PER_WINDOW: u32 = 10;
const WINDOW: Duration = Duration::from_secs(10);
/// The most characters of a request's id that are logged.
const MAX_ID_CHARS: usize = 128;

/// The refusals of each kind. `None` stands for requests whose kind is unknown.
pub(super) type Refusals = BTreeMap<Option<Kind>, Tally>;

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    /// The refusals for any cause but a full queue.
    pub(super) failed: u64,
    pub(super) busy: u64,
    window_start: Duration,
    /// The lines of the current window.
    logged: u32,
    /// The refusals that were left out of the log and not yet summed up in it.
    unlogged: u64,
}

impl Tally {
    /// Counts a refusal, and returns whether to log it.
    fn count(&mut self, error: &EngineError, now: Duration) -> bool {
        match error {
            EngineError::Busy(_) => self.busy += 1,
            _ => self.failed += 1,
        }
        if self.logged == 0 {
            self.window_start = now;
        }
        let is_logged = self.logged < LINES_PER_WINDOW;
        if is_logged {
            self.logged += 1;
        } else {
            self.unlogged += 1;
        }
        is_logged
    }

    /// Ends the window if its time is up, and returns the refusals that it left out.
    fn end_window(&mut self, now: Duration) -> u64 {
        if now < self.window_start + WINDOW {
            return 0;
        }
        self.logged = 0;
        std::mem::take(&mut self.unlogged)
    }
}

fn kind_name(kind: Option<Kind>) -> &'static str {
    kind.map_or("unknown", Kind::name)
}

impl Core {
    pub(crate) fn report_refusal(&self, request_id: &str, kind: Option<Kind>, error: &EngineError) {
        let is_logged = lock(&self.refusals).entry(kind).or_default().count(error, self.now());
        if is_logged {
            let job: String = request_id.chars().take(MAX_ID_CHARS).collect();
            tracing::warn!(?job, kind = kind_name(kind), error = ?error.to_string(), "refused");
        }
        self.observe(|observer| observer.refused(kind, error));
    }

    /// Logs how many refusals each window that has ended left out.
    pub(super) fn sum_up_refusals(&self) {
        let now = self.now();
        let left_out: Vec<_> =
            lock(&self.refusals).iter_mut().map(|(&kind, tally)| (kind, tally.end_window(now))).collect();
        for (kind, count) in left_out.into_iter().filter(|&(_, count)| count > 0) {
            tracing::warn!(kind = kind_name(kind), count, "refused more requests than are logged");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_refusals_is_counted_whole_and_logged_in_part() {
        let mut tally = Tally::default();
        let bad = EngineError::BadInput("bad".into());
        let start = Duration::from_secs(100);
        assert_eq!((0..25).filter(|_| tally.count(&bad, start)).count(), 10);
        assert_eq!(tally.end_window(start + WINDOW / 2), 0);
        assert!(!tally.count(&bad, start + WINDOW / 2));
        assert_eq!(tally.end_window(start + WINDOW), 16);
        assert!(tally.count(&EngineError::Busy("full".into()), start + WINDOW));
        assert_eq!((tally.failed, tally.busy), (26, 1));
    }
}
