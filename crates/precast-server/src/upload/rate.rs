//! How fast a message must come.

use std::time::Duration;

/// A minimum rate, and how far a sender has fallen behind it.
///
/// Only the time for which the daemon waits for the sender counts. Being fast earns nothing for later.
#[derive(Clone, Copy)]
pub(super) struct MinimumRate {
    pub(super) bytes_per_second: u32,
    /// How far behind a sender may fall.
    pub(super) allowance: Duration,
    behind: Duration,
}

impl MinimumRate {
    /// For every message. At this rate a PoRep request would only just arrive within Curio's timeout.
    pub(super) const ALWAYS: Self = Self::new(32 << 10, Duration::from_secs(60));
    /// For a message that others wait for: another that needs its room, or a drain.
    pub(super) const CONTENDED: Self = Self::new(1 << 20, Duration::from_secs(5));

    pub(super) const fn new(bytes_per_second: u32, allowance: Duration) -> Self {
        Self { bytes_per_second, allowance, behind: Duration::ZERO }
    }

    /// How long the next bytes may take.
    pub(super) fn slack(&self) -> Duration {
        self.allowance - self.behind
    }

    /// Notes that `bytes` came after a wait.
    pub(super) fn record(&mut self, waited: Duration, bytes: usize) {
        let earned = Duration::from_secs(bytes as u64) / self.bytes_per_second;
        self.behind = (self.behind + waited).saturating_sub(earned).min(self.allowance);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_trickle_runs_out_of_slack_however_fast_it_began() {
        let mut rate = MinimumRate::new(100, 5 * SECOND);
        rate.record(SECOND, 1_000_000);
        assert_eq!(rate.slack(), 5 * SECOND);
        for slack in [4, 3, 2, 1, 0, 0] {
            rate.record(2 * SECOND, 100);
            assert_eq!(rate.slack(), slack * SECOND);
        }
        rate.record(SECOND, 400);
        assert_eq!(rate.slack(), 3 * SECOND);
    }
}
