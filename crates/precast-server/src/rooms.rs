//! The part of the host budget for requests that are on their way to the engine.
//!
//! A message is read in the room of its own lane, where it takes only the bytes that have come. It enters
//! the decoding room whole, so a slow sender never holds up decoding.

use std::sync::Arc;

use precast_engine::EngineError;
use precast_io::Size;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

/// The host budget is this many times the largest message that fits the rooms. A larger one fills them, so
/// it is read and decoded alone.
const BUDGET_PER_MESSAGE: u64 = 64;
/// What decoding may take beyond the message itself, in multiples of it: two copies in gRPC, then text
/// converted, base64 decoded, and lists of short items parsed.
const DECODING: u64 = 5;
/// The messages of one lane that are decoded at once. Each takes a thread while the engine parses it, and a
/// WinningPoSt must always find another.
const DECODERS: usize = 8;
/// Semaphores count in 32 bits.
const UNIT: u64 = 1 << 10;

pub(crate) struct Rooms {
    budget: u64,
    /// What sealing calls transmit before they are let into their lane. PoSts wait without a place.
    pub(crate) waiting: Room,
    pub(crate) sealing: Lane,
    pub(crate) post: Lane,
    decoding: Room,
}

impl Rooms {
    /// Rooms that take an eighth of the host `budget`.
    pub(crate) fn new(budget: u64) -> Self {
        let message = budget / BUDGET_PER_MESSAGE;
        Self {
            budget,
            waiting: Room::new(message),
            sealing: Lane::new(message),
            post: Lane::new(message),
            decoding: Room::new(DECODING * message),
        }
    }

    /// Refuses a message that could never be decoded inside the budget.
    pub(crate) fn check(&self, length: u64) -> Result<(), EngineError> {
        let needed = length * (1 + DECODING);
        if needed <= self.budget {
            return Ok(());
        }
        Err(EngineError::TooLarge(format!(
            "a message of {} needs a host budget of {}, but it is {}; raise memory.total_budget",
            Size(length),
            Size(needed),
            Size(self.budget)
        )))
    }

    /// Waits for a decoder of `lane`, and for room to decode a message of `length` bytes.
    pub(crate) async fn decode(&self, lane: &Lane, length: u64) -> [Place; 2] {
        let decoder = lane.decoders.clone().acquire_owned().await.expect("a lane is never closed");
        [decoder, self.decoding.enter(DECODING * length).await]
    }

    pub(crate) fn size(&self) -> u64 {
        self.waiting.size() + self.sealing.size + self.post.size + self.decoding.size()
    }

    pub(crate) fn used(&self) -> u64 {
        self.waiting.used() + self.sealing.used() + self.post.used() + self.decoding.used()
    }
}

/// A part of a [`Room`], which is free again when this is dropped.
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
    async fn enter(&self, bytes: u64) -> Place {
        self.free.clone().acquire_many_owned(self.units_for(bytes)).await.expect("a room is never closed")
    }

    pub(crate) fn try_enter(&self, bytes: u64) -> Option<Place> {
        self.free.clone().try_acquire_many_owned(self.units_for(bytes)).ok()
    }

    /// At most the whole room, so that nobody waits for ever.
    fn units_for(&self, bytes: u64) -> u32 {
        bytes.div_ceil(UNIT).min(self.units.into()) as u32
    }

    fn size(&self) -> u64 {
        u64::from(self.units) * UNIT
    }

    fn used(&self) -> u64 {
        self.size() - self.free.available_permits() as u64 * UNIT
    }
}

/// The room in which the large messages of PoSt, or those of sealing, are read.
#[derive(Clone)]
pub(crate) struct Lane {
    size: u64,
    /// Its receivers hear only of bytes that are given back.
    used: watch::Sender<u64>,
    /// The messages that wait for bytes.
    waiters: watch::Sender<usize>,
    decoders: Arc<Semaphore>,
}

impl Lane {
    fn new(size: u64) -> Self {
        Self {
            size,
            used: watch::Sender::new(0),
            waiters: watch::Sender::new(0),
            decoders: Arc::new(Semaphore::new(DECODERS)),
        }
    }

    /// A share that is empty, and can grow to `bytes`.
    pub(crate) fn share(&self, bytes: u64) -> Share {
        Share { lane: self.clone(), held: 0, missing: bytes.min(self.size) }
    }

    fn used(&self) -> u64 {
        *self.used.borrow()
    }
}

/// The bytes of a [`Lane`] that one message has filled. They are free again when this is dropped.
pub(crate) struct Share {
    lane: Lane,
    held: u64,
    missing: u64,
}

impl Share {
    /// Takes `bytes` more, as soon as all that the message still lacks would fit.
    ///
    /// So the message that grew last can always be finished, and unfinished ones cannot block each other.
    pub(crate) async fn grow(&mut self, bytes: u64) {
        let mut freed = self.lane.used.subscribe();
        let mut waiter = None;
        while !self.try_grow(bytes.min(self.missing)) {
            waiter.get_or_insert_with(|| Waiter::new(&self.lane));
            freed.changed().await.expect("the share keeps a sender");
        }
    }

    fn try_grow(&mut self, bytes: u64) -> bool {
        let mut fits = false;
        self.lane.used.send_if_modified(|used| {
            fits = *used + self.missing <= self.lane.size;
            if fits {
                *used += bytes;
                self.held += bytes;
                self.missing -= bytes;
            }
            false
        });
        fits
    }

    /// Ends when another message waits for the lane while this one holds a part of it.
    pub(crate) async fn wanted(&self) {
        let _ = self.lane.waiters.subscribe().wait_for(|&waiters| waiters > 0 && self.held > 0).await;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.lane.used.send_modify(|used| *used -= self.held);
    }
}

/// Counts among a lane's waiters until it is dropped.
struct Waiter(watch::Sender<usize>);

impl Waiter {
    fn new(lane: &Lane) -> Self {
        lane.waiters.send_modify(|waiters| *waiters += 1);
        Self(lane.waiters.clone())
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.0.send_modify(|waiters| *waiters -= 1);
    }
}
