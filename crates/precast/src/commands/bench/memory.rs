//! This process's memory and reading, as the kernel counts it.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(10);

/// A size from `/proc/self/status`, such as `VmHWM`, in bytes.
pub(crate) fn status_bytes(field: &str) -> Option<u64> {
    Some(field_of("/proc/self/status", field)?.strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

/// The bytes that it has read so far, from the disk and from the page cache alike.
pub(super) fn bytes_read() -> Option<u64> {
    field_of("/proc/self/io", "rchar")?.parse().ok()
}

fn field_of(file: &str, field: &str) -> Option<String> {
    let text = std::fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned()))
}

/// Samples anonymous memory: all but mapped files, which can be reclaimed, and the driver's pinned pages.
pub(super) struct Sampler {
    stop: Sender<()>,
    thread: JoinHandle<Option<u64>>,
}

impl Sampler {
    pub(super) fn start() -> Self {
        let (stop, stopped) = channel();
        let thread = std::thread::spawn(move || {
            let mut peak = status_bytes("RssAnon");
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(status_bytes("RssAnon"));
            }
            peak
        });
        Self { stop, thread }
    }

    /// The most that was seen; `None` if the kernel does not say.
    pub(super) fn peak(self) -> Option<u64> {
        drop(self.stop);
        self.thread.join().ok().flatten()
    }
}
