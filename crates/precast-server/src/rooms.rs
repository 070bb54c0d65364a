//! The part of the host budget for requests that are on their way to the engine.
//!
//! A message passes three rooms. Only the last is entered with the whole message in hand, so a slow sender
//! never holds up decoding.

use std::sync::Arc;

use indicatif::HumanBytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;

/// The host budget is this many times the largest message that fits the rooms. A larger one fills them, so
/// it is decoded alone.
const BUDGET_PER_MESSAGE: u64 = 64;
/// What decoding may take beyond the message itself, in multiples of it: two copies in gRPC, then text
/// converted, base64 decoded, and lists of short items parsed.
const DECODING: u64 = 5;
/// Semaphores count in 32 bits.
const UNIT: u64 = 1 << 10;

pub(crate) struct Rooms {
    budget: u64,
    /// What senders transmit before they are let into `reading`, and whole small messages.
    pub(crate) waiting: Room,
    /// Large messages, from their first byte until the engine has them.
    pub(crate) reading: Room,
    decoding: Room,
}

impl Rooms {
    /// Rooms that take an eighth of the host `budget`.
    pub(crate) fn new(budget: u64) -> Self {
        let room = |messages| Room::new(budget / BUDGET_PER_MESSAGE * messages);
        Self { budget, waiting: room(1), reading: room(2), decoding: room(DECODING) }
    }

    /// Refuses a message that could never be decoded inside the budget.
    pub(crate) fn check(&self, length: u64) -> Result<(), Status> {
        let needed = length * (1 + DECODING);
        if needed <= self.budget {
            return Ok(());
        }
        Err(Status::failed_precondition(format!(
            "a message of {} needs a host budget of {}, but it is {}; raise memory.total_budget",
            HumanBytes(length),
            HumanBytes(needed),
            HumanBytes(self.budget)
        )))
    }

    /// Waits for room to decode a message of `length` bytes.
    pub(crate) async fn decode(&self, length: u64) -> Place {
        self.decoding.enter(DECODING * length).await
    }

    pub(crate) fn size(&self) -> u64 {
        self.all().map(|room| u64::from(room.units) * UNIT).sum()
    }

    pub(crate) fn used(&self) -> u64 {
        self.size() - self.all().map(|room| room.free.available_permits() as u64 * UNIT).sum::<u64>()
    }

    fn all(&self) -> impl Iterator<Item = &Room> {
        [&self.waiting, &self.reading, &self.decoding].into_iter()
    }
}

/// Bytes of a room, which are free again when this is dropped.
pub(crate) type Place = OwnedSemaphorePermit;

pub(crate) struct Room {
    units: u32,
    free: Arc<Semaphore>,
}

impl Room {
    fn new(bytes: u64) -> Self {
        let units = u32::try_from(bytes / UNIT).unwrap_or(u32::MAX);
        Self { units, free: Arc::new(Semaphore::new(units as usize)) }
    }

    /// Waits for a place, first come first served.
    pub(crate) async fn enter(&self, bytes: u64) -> Place {
        self.free.clone().acquire_many_owned(self.units_for(bytes)).await.expect("a room is never closed")
    }

    pub(crate) fn try_enter(&self, bytes: u64) -> Option<Place> {
        self.free.clone().try_acquire_many_owned(self.units_for(bytes)).ok()
    }

    /// At most the whole room, so that nobody waits for ever.
    fn units_for(&self, bytes: u64) -> u32 {
        bytes.div_ceil(UNIT).min(self.units.into()) as u32
    }
}
