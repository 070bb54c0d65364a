//! The host's memory, cut into fixed rooms.
//!
//! Queued requests never compete with the work that would let them leave, so a full queue cannot deadlock,
//! and WinningPoSt never waits for memory that other kinds hold.

use precast_filecoin::CircuitId;

use super::Lane;
use crate::error::size;
use crate::{Config, EngineError};

/// The most working memory that is set aside for WinningPoSt.
const WINNING_ROOM: u64 = 512 << 20;

pub(crate) struct Budget {
    total: u64,
    window: Queue,
    sealing: Queue,
    winning_work: u64,
    shared_work: u64,
}

struct Queue {
    name: &'static str,
    jobs: usize,
    bytes: u64,
    max_jobs: usize,
    max_bytes: u64,
}

impl Budget {
    pub(super) fn new(config: &Config, total: u64) -> Self {
        let queue = |name, share: u64| Queue {
            name,
            jobs: 0,
            bytes: 0,
            max_jobs: config.max_queue_jobs,
            max_bytes: config.max_queue_bytes.min(share),
        };
        let (window, sealing) = (queue("WindowPoSt", total / 8), queue("sealing", total / 4));
        let winning_work = WINNING_ROOM.min(total / 8);
        let shared_work = total - window.max_bytes - sealing.max_bytes - winning_work;
        Self { total, window, sealing, winning_work, shared_work }
    }

    fn queue(&mut self, lane: Lane) -> Option<&mut Queue> {
        match lane {
            Lane::Winning => None,
            Lane::Window => Some(&mut self.window),
            Lane::Sealing => Some(&mut self.sealing),
        }
    }

    /// Takes a place in a lane's queue. A WinningPoSt always gets one.
    pub(crate) fn reserve(&mut self, lane: Lane, request: u64) -> Result<(), EngineError> {
        let total = self.total;
        let Some(Queue { name, jobs, bytes, max_jobs, max_bytes }) = self.queue(lane) else { return Ok(()) };
        if request > *max_bytes {
            return Err(EngineError::TooLarge(format!(
                "the request takes {}, but the {name} queue holds {} of a host budget of {}; \
                 raise the budget or the queue's limit in bytes",
                size(request),
                size(*max_bytes),
                size(total),
            )));
        }
        if *jobs >= *max_jobs || *bytes + request > *max_bytes {
            let limit = if *jobs >= *max_jobs { format!("{max_jobs} jobs") } else { size(*max_bytes) };
            return Err(EngineError::Busy(format!("the {name} queue is at its limit of {limit}; try later")));
        }
        *jobs += 1;
        *bytes += request;
        Ok(())
    }

    /// Whether a place in the lane's queue is taken, and so will come free.
    pub(crate) fn has_queued(&mut self, lane: Lane) -> bool {
        self.queue(lane).is_some_and(|queue| queue.jobs > 0)
    }

    pub(crate) fn release(&mut self, lane: Lane, request: u64) {
        if let Some(queue) = self.queue(lane) {
            queue.jobs -= 1;
            queue.bytes -= request;
        }
    }

    /// The room for the keys and witnesses of a lane. WindowPoSt and sealing share theirs.
    pub(super) fn work(&self, lane: Lane) -> u64 {
        if lane == Lane::Winning { self.winning_work } else { self.shared_work }
    }

    /// Refuses a circuit whose key and one witness, `needed` together, can never fit.
    pub(super) fn check_work(&self, circuit: CircuitId, needed: u64) -> Result<(), EngineError> {
        let room = self.work(Lane::of(circuit.kind()));
        if needed <= room {
            return Ok(());
        }
        Err(EngineError::TooLarge(format!(
            "{circuit} needs {} of host memory, but the host budget of {} leaves it {}; raise the budget",
            size(needed),
            size(self.total),
            size(room),
        )))
    }

    pub(crate) fn total(&self) -> u64 {
        self.total
    }

    pub(super) fn queued_bytes(&self) -> u64 {
        self.window.bytes + self.sealing.bytes
    }
}
