//! The host's memory, cut into fixed shares.
//!
//! Queued requests never compete with the work that would let them leave, so a full queue cannot deadlock,
//! and realtime work never waits for memory that other lanes hold.

use precast_io::Size;

use super::Lane;
use crate::lane::LaneNames;
use crate::{CircuitName, Config, EngineError};

/// The most working memory that is set aside for the realtime lane.
const REALTIME_SHARE: u64 = 512 << 20;

pub(crate) struct Budget {
    total: u64,
    urgent: Queue,
    bulk: Queue,
    realtime_work: u64,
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
    pub(super) fn new<C>(config: &Config<C>, lane_names: LaneNames, total: u64) -> Self {
        let queue = |lane: Lane, share: u64| Queue {
            name: lane_names[lane as usize],
            jobs: 0,
            bytes: 0,
            max_jobs: config.max_queue_jobs,
            max_bytes: config.max_queue_bytes.min(share),
        };
        let urgent = queue(Lane::Urgent, total / 8);
        let bulk = queue(Lane::Bulk, total / 4);
        let realtime_work = REALTIME_SHARE.min(total / 8);
        let shared_work = total - urgent.max_bytes - bulk.max_bytes - realtime_work;
        Self { total, urgent, bulk, realtime_work, shared_work }
    }

    fn queue(&mut self, lane: Lane) -> Option<&mut Queue> {
        match lane {
            Lane::Realtime => None,
            Lane::Urgent => Some(&mut self.urgent),
            Lane::Bulk => Some(&mut self.bulk),
        }
    }

    /// Takes a place in a lane's queue. A realtime job always gets one.
    pub(crate) fn reserve(&mut self, lane: Lane, request: u64) -> Result<(), EngineError> {
        let total = self.total;
        let Some(Queue { name, jobs, bytes, max_jobs, max_bytes }) = self.queue(lane) else { return Ok(()) };
        if request > *max_bytes {
            return Err(EngineError::TooLarge(format!(
                "the request takes {}, but the {name} queue holds {} of a host budget of {}; \
                 raise the budget or the queue's limit in bytes",
                Size(request),
                Size(*max_bytes),
                Size(total),
            )));
        }
        if *jobs >= *max_jobs || *bytes + request > *max_bytes {
            let limit =
                if *jobs >= *max_jobs { format!("{max_jobs} jobs") } else { Size(*max_bytes).to_string() };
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

    /// The share for the keys and witnesses of a lane. The urgent and bulk lanes share theirs.
    pub(super) fn work(&self, lane: Lane) -> u64 {
        if lane == Lane::Realtime { self.realtime_work } else { self.shared_work }
    }

    /// Refuses a circuit whose key and one witness, `needed` together, can never fit.
    pub(super) fn check_work(
        &self,
        circuit: impl CircuitName,
        lane: Lane,
        needed: u64,
    ) -> Result<(), EngineError> {
        let room = self.work(lane);
        if needed <= room {
            return Ok(());
        }
        Err(EngineError::TooLarge(format!(
            "{circuit} needs {} of host memory, but the host budget of {} leaves it {}; raise the budget",
            Size(needed),
            Size(self.total),
            Size(room),
        )))
    }

    pub(crate) fn total(&self) -> u64 {
        self.total
    }

    pub(super) fn queued_bytes(&self) -> u64 {
        self.urgent.bytes + self.bulk.bytes
    }
}
