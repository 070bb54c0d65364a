//! Which of a device's batches takes the next step.

use std::time::Duration;

use super::Lane;

/// A batch that is passed over for this long gets a turn, however much urgent work there is.
const STARVATION_LIMIT: Duration = Duration::from_secs(30);

/// A batch that a device holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Contender {
    pub(crate) lane: Lane,
    /// Whether it holds no working memory.
    pub(crate) switchable: bool,
    /// The time since its last step, or since it arrived.
    pub(crate) waited: Duration,
}

/// The lane whose batch goes next: the most urgent one that the backend's rule allows.
pub(crate) fn next_turn(batches: impl Iterator<Item = Contender> + Clone) -> Option<Lane> {
    let shared = batches.clone().filter(|batch| batch.lane != Lane::Realtime);
    let shared = shared.min_by_key(|batch| (batch.switchable, batch.waited < STARVATION_LIMIT, batch.lane));
    let realtime = batches.into_iter().find(|batch| batch.lane == Lane::Realtime);
    let next =
        shared.into_iter().chain(realtime).min_by_key(|batch| (batch.waited < STARVATION_LIMIT, batch.lane));
    next.map(|batch| batch.lane)
}
