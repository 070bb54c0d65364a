//! The thread that runs callers' code, and the scheduler's alarm clock.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::{Core, lock};
use crate::error::catch_panic;
use crate::job::Ticket;
use crate::scheduler::Event;
use crate::{Answer, EngineError, Fault, Observer};

pub(super) enum Note {
    /// A job has ended. The engine's own jobs are not `public`.
    Answer {
        ticket: Arc<Ticket>,
        answer: Arc<Answer>,
        public: bool,
    },
    Fault {
        device: usize,
        fault: Fault,
        reason: String,
    },
    /// The alarm has moved.
    Alarm,
    Heartbeat,
    Stop,
}

impl Core {
    pub(super) fn notify(self: &Arc<Self>, notes: &Receiver<Note>) {
        loop {
            let timeout = lock(&self.state).alarm.map_or(Duration::MAX, |at| at.saturating_sub(self.now()));
            match notes.recv_timeout(timeout) {
                Ok(Note::Answer { ticket, answer, public }) => {
                    if public {
                        log(&answer);
                        self.observe(|observer| observer.answered(&answer));
                    }
                    ticket.deliver(answer);
                    lock(&self.state).undelivered -= 1;
                    self.changed.notify_all();
                }
                Ok(Note::Fault { device, fault, reason }) => {
                    tracing::warn!(device, fault = fault.name(), "device fault: {reason}");
                    self.observe(|observer| observer.fault(device, fault));
                }
                Ok(Note::Alarm) => {}
                Ok(Note::Heartbeat) => self.heartbeat.beat(self.now()),
                Err(RecvTimeoutError::Timeout) => self.send(Event::Tick),
                Ok(Note::Stop) | Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    pub(super) fn observe(&self, tell: impl FnOnce(&dyn Observer)) {
        let Some(observer) = &self.config.observer else { return };
        if let Err(error) = catch_panic("the observer", || tell(&**observer)) {
            lock(&self.state).note_defect(&error);
        }
    }
}

fn log(Answer { job_id: job, circuit, result, timings, .. }: &Answer) {
    let ms = timings.total.as_millis() as u64;
    match result {
        Ok(_) => tracing::info!(?job, %circuit, ms, "proved"),
        Err(EngineError::Cancelled) => tracing::info!(?job, %circuit, ms, "cancelled"),
        Err(error) => tracing::warn!(?job, %circuit, ms, error = ?error.to_string(), "failed"),
    }
}
