//! A caller's hold on a job.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::Duration;

use precast_filecoin::CircuitId;

use crate::error::catch_panic;
use crate::runtime::{Core, lock};
use crate::scheduler::JobNo;
use crate::{Answer, JobStatus};

type Callback = Box<dyn FnOnce(Arc<Answer>) + Send>;

/// A job's name, and the place where its answer arrives.
pub(crate) struct Ticket {
    pub(crate) no: JobNo,
    pub(crate) id: String,
    pub(crate) circuit: CircuitId,
    ended: AtomicBool,
    delivery: Mutex<Delivery>,
    delivered: Condvar,
}

#[derive(Default)]
struct Delivery {
    answer: Option<Arc<Answer>>,
    callbacks: Vec<Callback>,
}

impl Ticket {
    pub(crate) fn new(no: JobNo, id: String, circuit: CircuitId) -> Self {
        Self { no, id, circuit, ended: false.into(), delivery: Mutex::default(), delivered: Condvar::new() }
    }

    /// Marks the job's remaining work as unwanted.
    pub(crate) fn end(&self) {
        self.ended.store(true, Ordering::Relaxed);
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Relaxed)
    }

    pub(crate) fn deliver(&self, answer: Arc<Answer>) {
        let done = Delivery { answer: Some(answer.clone()), callbacks: Vec::new() };
        let waiting = std::mem::replace(&mut *lock(&self.delivery), done);
        self.delivered.notify_all();
        for callback in waiting.callbacks {
            // One caller's panic must not cost the others their answers.
            let _ = catch_panic("a callback", || callback(answer.clone()));
        }
    }
}

/// A submitted job.
///
/// Dropping the handle that [`submit`](crate::Engine::submit) returned withdraws that caller, and a job
/// whose callers have all withdrawn is cancelled. [`detach`](Self::detach) keeps it wanted.
#[must_use = "dropping a job cancels it"]
pub struct Job {
    core: Weak<Core>,
    ticket: Arc<Ticket>,
    queue_position: usize,
    withdraws: bool,
}

impl Job {
    pub(crate) fn of_caller(core: &Arc<Core>, ticket: Arc<Ticket>, queue_position: usize) -> Self {
        Self { core: Arc::downgrade(core), ticket, queue_position, withdraws: true }
    }

    pub(crate) fn of_watcher(core: &Arc<Core>, ticket: Arc<Ticket>, queue_position: usize) -> Self {
        Self { core: Arc::downgrade(core), ticket, queue_position, withdraws: false }
    }

    /// The job's id: its first request's `request_id`, with a number added if that was empty or taken.
    pub fn id(&self) -> &str {
        &self.ticket.id
    }

    /// The circuit that proves it.
    pub fn circuit(&self) -> CircuitId {
        self.ticket.circuit
    }

    /// The number of unanswered jobs that were ahead of it when this handle was made.
    pub fn queue_position(&self) -> usize {
        self.queue_position
    }

    /// How far it has come; `None` once it has ended.
    pub fn progress(&self) -> Option<JobStatus> {
        self.core.upgrade()?.job_status(self.ticket.no)
    }

    /// Blocks until it ends.
    pub fn wait(&self) -> Arc<Answer> {
        loop {
            if let Some(answer) = self.wait_timeout(Duration::MAX) {
                return answer;
            }
        }
    }

    /// Blocks until it ends, or returns `None` after `timeout`.
    pub fn wait_timeout(&self, timeout: Duration) -> Option<Arc<Answer>> {
        let Ticket { delivery, delivered, .. } = &*self.ticket;
        let waited = delivered.wait_timeout_while(lock(delivery), timeout, |slot| slot.answer.is_none());
        waited.unwrap_or_else(PoisonError::into_inner).0.answer.clone()
    }

    /// Calls `callback` when the job ends, or at once if it has. One thread delivers all answers, so the
    /// callback must be quick, and must not wait for a job.
    pub fn on_answer(&self, callback: impl FnOnce(Arc<Answer>) + Send + 'static) {
        let mut delivery = lock(&self.ticket.delivery);
        let Some(answer) = delivery.answer.clone() else {
            return delivery.callbacks.push(Box::new(callback));
        };
        drop(delivery);
        callback(answer);
    }

    /// Lets the job run to its end without this handle. [`Engine::job`](crate::Engine::job) finds it again.
    pub fn detach(mut self) {
        self.withdraws = false;
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Some(core) = self.core.upgrade().filter(|_| self.withdraws && !self.ticket.has_ended()) {
            core.withdraw(&self.ticket);
        }
    }
}

impl std::fmt::Debug for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Job").field("id", &self.id()).field("circuit", &self.circuit()).finish()
    }
}
