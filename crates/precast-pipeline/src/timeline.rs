//! The recent stages of host and device work.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::json;

/// The oldest spans make way beyond this many.
const CAPACITY: usize = 16_384;

/// A stretch of one thread's work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Span {
    /// The thread, such as `device-0` or `witness-3`.
    pub track: String,
    /// On the host `parse`, `check`, `load`, `witness`, `verify`, `diagnose` or `finish`; on a device `load`, `warm`
    /// or the name of a [`Stage`](precast_groth16::Stage).
    pub name: &'static str,
    /// The job's id, or the circuit for work that serves no one job.
    pub subject: String,
    /// When it began, from the prover's start.
    pub start: Duration,
    /// How long it took.
    pub duration: Duration,
}

#[derive(Default)]
pub(crate) struct Timeline(VecDeque<Span>);

impl Timeline {
    /// Adds a span of the calling thread.
    pub(crate) fn push(&mut self, name: &'static str, subject: &str, start: Duration, end: Duration) {
        if self.0.len() == CAPACITY {
            self.0.pop_front();
        }
        let track = std::thread::current().name().unwrap_or("host").to_owned();
        self.0.push_back(Span { track, name, subject: subject.to_owned(), start, duration: end - start });
    }

    pub(crate) fn spans(&self) -> Vec<Span> {
        self.0.iter().cloned().collect()
    }
}

/// The spans as a JSON file of Chrome trace events, which Perfetto opens.
pub fn chrome_trace(spans: &[Span]) -> String {
    let mut tracks: Vec<&str> = spans.iter().map(|span| &*span.track).collect();
    tracks.sort_unstable();
    tracks.dedup();
    let names = tracks.iter().enumerate().map(|(index, track)| {
        json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": index + 1, "args": {"name": track}})
    });
    let events = spans.iter().map(|span| {
        json!({
            "ph": "X",
            "name": span.name,
            "pid": 1,
            "tid": tracks.partition_point(|track| **track <= *span.track),
            "ts": span.start.as_micros() as u64,
            "dur": span.duration.as_micros() as u64,
            "args": {"subject": span.subject},
        })
    });
    json!({"displayTimeUnit": "ms", "traceEvents": names.chain(events).collect::<Vec<_>>()}).to_string()
}
