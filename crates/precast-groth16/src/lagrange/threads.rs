//! Plain threads that wait for a device or a disk, while rayon's pool does their arithmetic.
//!
//! One of the pool's own threads must not wait for others that need the pool, so it does all the work itself.

use std::fmt::Display;
use std::panic::resume_unwind;
use std::thread;
use std::time::Instant;

use parking_lot::Mutex;

/// The pieces under way at once: enough to keep a GPU busy while the others are read and written.
const THREADS: usize = 7;

/// Runs `work` on each of the `pieces`, a few at a time. None is started after the first error.
///
/// Each thread has `Memory` of its own, which it passes from one piece to the next.
pub(super) fn for_each<Memory: Default, Piece, Error: Send>(
    pieces: impl Iterator<Item = Piece> + Send,
    work: impl Fn(&mut Memory, Piece) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let left = Mutex::new(Ok(pieces));
    let next = || left.lock().as_mut().ok().and_then(Iterator::next);
    let take_turns = || {
        let mut memory = Memory::default();
        while let Some(piece) = next() {
            if let Err(error) = work(&mut memory, piece)
                && let left @ Ok(_) = &mut *left.lock()
            {
                *left = Err(error);
            }
        }
    };
    let threads = if rayon::current_thread_index().is_some() { 1 } else { THREADS };
    thread::scope(|scope| {
        (1..threads).for_each(|_| drop(scope.spawn(take_turns)));
        take_turns();
    });
    left.into_inner().map(drop)
}

/// Runs two jobs at once: one that waits for a device, and one that keeps the host busy meanwhile.
pub(super) fn join<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    if rayon::current_thread_index().is_some() {
        return (first(), second());
    }
    thread::scope(|scope| {
        let second = scope.spawn(second);
        (first(), second.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

/// Logs the time that `work` takes, so that a debug log is a profile.
pub(super) fn timed<T>(what: impl Display, work: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let result = work();
    tracing::debug!("{what} took {:.1?}", started.elapsed());
    result
}
