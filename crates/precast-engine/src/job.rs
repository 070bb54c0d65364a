//! A caller's hold on a job.

use std::sync::Arc;
use std::time::Duration;

use precast_filecoin::CircuitId;

use crate::{Answer, JobStatus};

/// A submitted job.
///
/// Dropping the handle that [`submit`](crate::Engine::submit) returned withdraws that caller, and a job
/// whose callers have all withdrawn is cancelled. [`detach`](Self::detach) keeps it wanted.
#[must_use = "dropping a job cancels it"]
pub struct Job(pub(crate) precast_pipeline::Job<CircuitId>);

impl Job {
    /// The job's id: its first request's `request_id`, with a number added if that was empty or taken.
    pub fn id(&self) -> &str {
        self.0.id()
    }

    /// The circuit that proves it.
    pub fn circuit(&self) -> CircuitId {
        self.0.circuit()
    }

    /// The number of unanswered jobs that were ahead of it when this handle was made.
    pub fn queue_position(&self) -> usize {
        self.0.queue_position()
    }

    /// Whether the submission that gave this handle joined the job of an equal one, and started none of its own.
    pub fn was_joined(&self) -> bool {
        self.0.was_joined()
    }

    /// How far it has come; `None` once it has ended.
    pub fn progress(&self) -> Option<JobStatus> {
        self.0.progress()
    }

    /// Blocks until it ends.
    pub fn wait(&self) -> Arc<Answer> {
        Arc::new(Answer::new(&self.0.wait()))
    }

    /// Blocks until it ends, or returns `None` after `timeout`.
    pub fn wait_timeout(&self, timeout: Duration) -> Option<Arc<Answer>> {
        self.0.wait_timeout(timeout).map(|answer| Arc::new(Answer::new(&answer)))
    }

    /// Calls `callback` when the job ends, or at once if it has. One thread delivers all answers, so the
    /// callback must be quick, and must not wait for a job.
    pub fn on_answer(&self, callback: impl FnOnce(Arc<Answer>) + Send + 'static) {
        self.0.on_answer(move |answer| callback(Arc::new(Answer::new(&answer))));
    }

    /// Lets the job run to its end without this handle. [`Engine::job`](crate::Engine::job) finds it again.
    pub fn detach(self) {
        self.0.detach();
    }
}

impl std::fmt::Debug for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
