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
    /// It goes on after a panic, since the answers that follow from one must still be delivered.
    pub(super) fn notify(self: &Arc<Self>, notes: &Receiver<Note>) {
        loop {
            let timeout = lock(&self.state).alarm.map_or(Duration::MAX, |at| at.saturating_sub(self.now()));
            let note = match notes.recv_timeout(timeout) {
                Ok(Note::Stop) | Err(RecvTimeoutError::Disconnected) => return,
                note => note.ok(),
            };
            let _ = self.supervise("the notifier", || self.take_in(note.as_ref()));
            if let Some(Note::Answer { ticket, answer, .. }) = note {
                ticket.deliver(answer);
                lock(&self.state).undelivered -= 1;
                self.changed.notify_all();
            }
        }
    }

    /// Does all that a note calls for but deliver its answer. `None` is the alarm going off.
    fn take_in(self: &Arc<Self>, note: Option<&Note>) {
        match note {
            Some(Note::Answer { answer, public: true, .. }) => {
                log(answer);
                self.observe(|observer| observer.answered(answer));
            }
            Some(Note::Fault { device, fault, reason }) => {
                tracing::warn!(device, fault = fault.name(), "device fault: {reason}");
                self.observe(|observer| observer.fault(*device, *fault));
            }
            Some(Note::Heartbeat) => self.heartbeat.beat(self.now()),
            Some(_) => {}
            None => self.send(Event::Tick),
        }
    }

    pub(super) fn observe(&self, tell: impl FnOnce(&dyn Observer)) {
        let Some(observer) = &self.config.observer else { return };
        if let Err(error) = catch_panic("the observer", || tell(&**observer)) {
            lock(&self.state).problems.note_defect(&error, self.now());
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
