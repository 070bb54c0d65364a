//! How a daemon stops without costing a PoSt.
//!
//! Curio tries a call again at once and only a few times, so a refusal that lasts a second uses up every
//! try. A draining daemon therefore proves PoSts to the end, and holds back each `UNAVAILABLE` until its
//! connections have been told to go away. The next try then opens a new connection, which waits in an
//! inherited socket for the next daemon.

use std::sync::Arc;
use std::time::{Duration, Instant};

use precast_engine::{Engine, JobStatus};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::daemon::POLL_INTERVAL;
use crate::protocol::is_post;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    Serving,
    /// The drain has been announced, but a balancer may not know of it yet.
    Announced,
    /// Sealing calls that begin from now on are not taken.
    PostsOnly,
    /// The connections have been told to go away.
    Over,
}

pub(crate) struct Drain {
    phase: watch::Sender<Phase>,
    /// In a pool, how long the balancer needs to learn of a drain.
    pool_delay: Option<Duration>,
    /// Each [`Arriving`] is a clone of it.
    arriving: Arc<()>,
}

/// A request on its way to the engine. A drain waits for it.
pub(crate) struct Arriving {
    _counted: Arc<()>,
}

impl Drain {
    pub(crate) fn new(pool_delay: Option<Duration>) -> Self {
        Self { phase: watch::Sender::new(Phase::Serving), pool_delay, arriving: Arc::default() }
    }

    pub(crate) fn has_begun(&self) -> bool {
        *self.phase.borrow() > Phase::Serving
    }

    pub(crate) fn takes_sealing(&self) -> bool {
        *self.phase.borrow() < Phase::PostsOnly
    }

    pub(crate) fn is_over(&self) -> bool {
        *self.phase.borrow() == Phase::Over
    }

    pub(crate) fn arrive(&self) -> Arriving {
        Arriving { _counted: self.arriving.clone() }
    }

    /// Whether no request is on its way and no job is unanswered.
    pub(crate) fn is_idle(&self, engine: &Engine) -> bool {
        // In this order, because a request stops arriving only after it has become a job.
        Arc::strong_count(&self.arriving) == 1 && engine.wait_idle(Duration::ZERO)
    }

    /// Delays a refusal until trying again can succeed. In a pool it can at once, on another daemon.
    pub(crate) async fn hold(&self) {
        if self.pool_delay.is_none() {
            let _ = self.phase.subscribe().wait_for(|&phase| phase == Phase::Over).await;
        }
    }

    /// Stops taking sealing calls, and returns when it is time to stop accepting connections: when there is
    /// no work, or when nothing but new PoSts has kept the engine busy for `idle_wait_limit`.
    pub(crate) async fn run(&self, engine: &Engine, idle_wait_limit: Duration) {
        if let Some(delay) = self.pool_delay {
            self.phase.send_replace(Phase::Announced);
            sleep(delay).await;
        }
        self.phase.send_replace(Phase::PostsOnly);
        let began = Instant::now();
        let is_backlog = |job: &JobStatus| !is_post(job.circuit.kind()) || job.age >= began.elapsed();
        let mut backlog_seen = began;
        while !self.is_idle(engine) && backlog_seen.elapsed() < idle_wait_limit {
            sleep(POLL_INTERVAL).await;
            if engine.status().jobs.iter().any(is_backlog) {
                backlog_seen = Instant::now();
            }
        }
        // An upload that began before the drain and is still not whole has come too late.
        engine.drain_sealing();
    }

    /// Lets the held refusals go.
    pub(crate) fn end(&self) {
        self.phase.send_replace(Phase::Over);
    }
}
