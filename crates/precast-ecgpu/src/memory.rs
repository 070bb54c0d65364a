//! The loaded keys, and what each holds of the device's memory.
//!
//! The limit is shared out in this order: the driver; each reserved key's workspace and parameters; the
//! largest workspace of a shared key; and as many chunks of the shared keys' parameters as then fit.
//! Only those chunks give way to other programs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Instant;

use blstrs::{G1Projective, G2Projective};
use precast_groth16::{KeyClass, KeyId, ProverError, ProvingKey};
use precast_srs::{Query, read_points};
use rayon::prelude::*;

use crate::Result;
use crate::gpu::{Buffer, Gpu};
use crate::msm::{self, Curve};
use crate::workspace::{Sizes, Workspace};

/// An allowance for the context, the kernels' stacks and the rounding of allocations.
pub(crate) const DRIVER_BYTES: u64 = 1 << 30;
/// The points that one thread reads at a time.
const READ_POINTS: usize = 1 << 17;

/// A piece of a query: the unit of residency, of streaming and of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Chunk {
    pub(crate) query: Query,
    pub(crate) first: usize,
    pub(crate) points: usize,
}

impl Chunk {
    pub(crate) fn range(self) -> Range<usize> {
        self.first..self.first + self.points
    }

    fn bytes(self) -> usize {
        self.points * self.query.point_bytes()
    }
}

pub(crate) struct Key {
    pub(crate) proving: ProvingKey,
    pub(crate) sizes: Sizes,
    pub(crate) shared: bool,
    /// A reserved key's own.
    workspace: Option<Workspace>,
    resident: BTreeMap<Chunk, Buffer>,
    /// The chunks that were evicted for another program's sake, and return when there is room.
    given_back: BTreeSet<Chunk>,
    last_used: u64,
}

impl Key {
    /// Every chunk, in the order of the file.
    pub(crate) fn chunks(&self) -> impl Iterator<Item = Chunk> {
        Query::ALL.into_iter().flat_map(|query| {
            let all = self.proving.srs().points(query);
            let size = self.sizes.chunk * Query::H.point_bytes() / query.point_bytes();
            (0..all).step_by(size).map(move |first| Chunk { query, first, points: size.min(all - first) })
        })
    }

    fn chunk_bytes(&self) -> u64 {
        self.resident.keys().map(|chunk| chunk.bytes() as u64).sum()
    }

    pub(crate) fn held_bytes(&self) -> u64 {
        self.chunk_bytes() + self.workspace.as_ref().map_or(0, |workspace| workspace.sizes.bytes())
    }
}

pub(crate) struct Memory {
    keys: BTreeMap<KeyId, Key>,
    /// Laid out for the shared key that proved last.
    shared: Option<Workspace>,
    /// Where a chunk waits on the host.
    staging: Vec<u8>,
    clock: u64,
    pub(crate) limit: u64,
    /// The most that the limit may rise to when other programs leave.
    cap: u64,
    /// The memory to leave to other programs.
    pub(crate) keep_free: u64,
    pub(crate) peak: u64,
    pub(crate) gpu: Gpu,
}

const NOT_LOADED: ProverError = ProverError::Misuse("the key is not loaded");

impl Memory {
    pub(crate) fn new(gpu: Gpu, cap: Option<u64>) -> Result<Self> {
        let mut memory = Self {
            keys: BTreeMap::new(),
            shared: None,
            staging: Vec::new(),
            clock: 0,
            limit: 0,
            cap: cap.unwrap_or(u64::MAX),
            keep_free: 0,
            peak: DRIVER_BYTES,
            gpu,
        };
        memory.update_limit()?;
        Ok(memory)
    }

    /// Raises the limit to what other programs leave of the card.
    pub(crate) fn update_limit(&mut self) -> Result<()> {
        // The context, about a quarter of the driver's share, is already missing from the free memory.
        let available = self.gpu.free_bytes()? + self.used() - DRIVER_BYTES / 4 * 3;
        self.limit = self.limit.max(available.min(self.cap));
        Ok(())
    }

    pub(crate) fn key(&self, id: KeyId) -> Result<&Key> {
        self.keys.get(&id).ok_or(NOT_LOADED)
    }

    fn key_mut(&mut self, id: KeyId) -> Result<&mut Key> {
        self.keys.get_mut(&id).ok_or(NOT_LOADED)
    }

    pub(crate) fn used(&self) -> u64 {
        let shared = self.shared.as_ref().map_or(0, |workspace| workspace.sizes.bytes());
        DRIVER_BYTES + shared + self.keys.values().map(Key::held_bytes).sum::<u64>()
    }

    /// The memory without which some loaded key could not prove.
    fn floor(&self) -> u64 {
        let (shared, reserved): (Vec<_>, Vec<_>) = self.keys.values().partition(|key| key.shared);
        let whole =
            |key: &Key| key.sizes.bytes() + key.chunks().map(|chunk| chunk.bytes() as u64).sum::<u64>();
        let workspace = shared.iter().map(|key| key.sizes.bytes()).max().unwrap_or(0);
        DRIVER_BYTES + workspace + reserved.into_iter().map(whole).sum::<u64>()
    }

    /// Whether shared keys may hold `bytes` more of their parameters.
    fn has_room(&self, bytes: usize) -> bool {
        let held: u64 = self.keys.values().filter(|key| key.shared).map(Key::chunk_bytes).sum();
        self.floor() + held + bytes as u64 <= self.limit
    }

    /// Whether `keep_free` would still be free after allocating `bytes`.
    fn leaves_enough_free(&self, bytes: u64) -> Result<bool> {
        Ok(self.keep_free == 0 || self.gpu.free_bytes()? >= self.keep_free.saturating_add(bytes))
    }

    /// Whether a shared key may keep `chunk`, for the limit and for other programs.
    fn may_keep(&self, chunk: Chunk) -> Result<bool> {
        // The margin keeps a chunk that has just returned from being given back for a small allocation.
        Ok(self.has_room(chunk.bytes()) && self.leaves_enough_free(2 * chunk.bytes() as u64)?)
    }

    /// Frees a chunk of the shared key that was used least recently, other than `spared`, and says which.
    fn evict(&mut self, spared: Option<KeyId>) -> Option<(KeyId, Chunk)> {
        let holders = self
            .keys
            .iter_mut()
            .filter(|(id, key)| key.shared && Some(**id) != spared && !key.resident.is_empty());
        let (&id, key) = holders.min_by_key(|(_, key)| key.last_used)?;
        let (chunk, buffer) = key.resident.pop_last()?;
        self.gpu.free(buffer);
        Some((id, chunk))
    }

    /// Evicts chunks until `bytes` more could be allocated with `keep_free` left over, or none are left.
    pub(crate) fn give_back(&mut self, bytes: u64) -> Result<()> {
        while !self.leaves_enough_free(bytes)?
            && let Some((id, chunk)) = self.evict(None)
        {
            self.key_mut(id)?.given_back.insert(chunk);
        }
        Ok(())
    }

    /// Brings back chunks that were given back, while there is room for them and time until `deadline`.
    pub(crate) fn restore(&mut self, deadline: Instant) -> Result<()> {
        while Instant::now() < deadline {
            let waiting =
                self.keys.iter().filter_map(|(&id, key)| Some((key.last_used, id, *key.given_back.first()?)));
            let Some((_, id, chunk)) = waiting.max() else { break };
            match self.keep(id, chunk) {
                Ok(true) => {}
                // This is no fault of the device. The key's next batch meets it too, and has someone to tell.
                Err(ProverError::Srs(_)) => self.key_mut(id)?.given_back.clear(),
                result => return result.map(drop),
            }
        }
        Ok(())
    }

    pub(crate) fn load(&mut self, proving: &ProvingKey, class: KeyClass, sizes: Sizes) -> Result<KeyId> {
        self.clock += 1;
        let (id, shared) = (KeyId(self.clock), class == KeyClass::Shared);
        let key = Key {
            proving: proving.clone(),
            sizes,
            shared,
            workspace: None,
            resident: BTreeMap::new(),
            given_back: BTreeSet::new(),
            last_used: self.clock,
        };
        self.keys.insert(id, key);
        let needed = self.floor();
        if needed > self.limit {
            self.unload(id);
            return Err(ProverError::DeviceTooSmall { needed, allowed: self.limit });
        }
        while !self.has_room(0) && self.evict(None).is_some() {}
        if !shared {
            self.prepare(id).inspect_err(|_| self.unload(id))?;
        }
        Ok(id)
    }

    pub(crate) fn unload(&mut self, id: KeyId) {
        self.gpu.free(self.keys.remove(&id));
        let wanted = |sizes| self.keys.values().any(|key| key.shared && key.sizes == sizes);
        self.gpu.free(self.shared.take_if(|workspace| !wanted(workspace.sizes)));
    }

    /// The key's workspace, if it has one, and its copy of a chunk.
    fn parts(&mut self, id: KeyId) -> Result<(&Gpu, &mut Option<Workspace>, &BTreeMap<Chunk, Buffer>)> {
        let key = self.keys.get_mut(&id).ok_or(NOT_LOADED)?;
        Ok((&self.gpu, if key.shared { &mut self.shared } else { &mut key.workspace }, &key.resident))
    }

    /// Gives the key a workspace. No partition may be under way in the one that it replaces.
    pub(crate) fn prepare(&mut self, id: KeyId) -> Result<()> {
        self.clock += 1;
        let key = self.keys.get_mut(&id).ok_or(NOT_LOADED)?;
        key.last_used = self.clock;
        let sizes = key.sizes;
        let (gpu, slot, _) = self.parts(id)?;
        if slot.as_ref().is_some_and(|workspace| workspace.sizes == sizes) {
            return Ok(());
        }
        gpu.free(slot.take());
        self.give_back(sizes.bytes())?;
        let workspace = match Workspace::new(&self.gpu, sizes) {
            // Another program has taken part of the card, and parameters can stream.
            Err(ProverError::OutOfMemory(_)) => {
                while self.evict(None).is_some() {}
                Workspace::new(&self.gpu, sizes)
            }
            other => other,
        }?;
        *self.parts(id)?.1 = Some(workspace);
        self.peak = self.peak.max(self.used());
        Ok(())
    }

    /// What a [prepared](Self::prepare) key works with.
    pub(crate) fn work(&mut self, id: KeyId) -> Result<(&Gpu, &mut Workspace, &BTreeMap<Chunk, Buffer>)> {
        let (gpu, workspace, resident) = self.parts(id)?;
        Ok((gpu, workspace.as_mut().ok_or(ProverError::Misuse("the key has no workspace"))?, resident))
    }

    /// Makes the first missing chunk resident, if it fits in free memory. Only given blinding reads B1.
    pub(crate) fn warm(&mut self, id: KeyId) -> Result<bool> {
        let key = self.key(id)?;
        let missing =
            key.chunks().find(|chunk| chunk.query != Query::B1 && !key.resident.contains_key(chunk));
        missing.map_or(Ok(false), |chunk| self.keep(id, chunk))
    }

    /// Brings a chunk to the device: to stay, at the cost of other shared keys, or else to be streamed.
    pub(crate) fn fetch(&mut self, id: KeyId, chunk: Chunk) -> Result<()> {
        let key = self.key(id)?;
        let (proving, shared) = (key.proving.clone(), key.shared);
        if key.resident.contains_key(&chunk) {
            return Ok(());
        }
        while shared && !self.may_keep(chunk)? && self.evict(Some(id)).is_some() {}
        if self.keep(id, chunk)? {
            return Ok(());
        }
        let mut staging = std::mem::take(&mut self.staging);
        let (gpu, work, _) = self.work(id)?;
        read(gpu, &proving, chunk, &mut staging, &mut work.streamed)?;
        self.staging = staging;
        Ok(())
    }

    /// Makes a chunk resident, unless the limit or the card has no room for it.
    fn keep(&mut self, id: KeyId, chunk: Chunk) -> Result<bool> {
        if !self.key(id)?.shared {
            self.give_back(chunk.bytes() as u64)?;
        } else if !self.may_keep(chunk)? {
            return Ok(false);
        }
        // The driver needs some of a card that others have filled.
        if self.gpu.free_bytes()? < chunk.bytes() as u64 + DRIVER_BYTES / 4 {
            return Ok(false);
        }
        let mut buffer = match self.gpu.allocate(chunk.bytes()) {
            Err(ProverError::OutOfMemory(_)) => return Ok(false),
            other => other?,
        };
        let key = self.keys.get_mut(&id).ok_or(NOT_LOADED)?;
        read(&self.gpu, &key.proving, chunk, &mut self.staging, &mut buffer)?;
        key.given_back.remove(&chunk);
        key.resident.insert(chunk, buffer);
        self.peak = self.peak.max(self.used());
        Ok(true)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.gpu.free((std::mem::take(&mut self.keys), self.shared.take()));
    }
}

/// Reads a chunk into `to`, decoded and checked.
fn read(gpu: &Gpu, key: &ProvingKey, chunk: Chunk, staging: &mut Vec<u8>, to: &mut Buffer) -> Result<()> {
    staging.resize(staging.len().max(chunk.bytes()), 0);
    let bytes = &mut staging[..chunk.bytes()];
    let pieces = bytes.par_chunks_mut(READ_POINTS * chunk.query.point_bytes()).enumerate();
    pieces.try_for_each(|(i, piece)| key.srs().read(chunk.query, chunk.first + i * READ_POINTS, piece))?;
    let decode = if chunk.query == Query::B2 { decode::<G2Projective> } else { decode::<G1Projective> };
    decode(gpu, key, chunk, bytes, to)
}

fn decode<C: Curve>(gpu: &Gpu, key: &ProvingKey, chunk: Chunk, bytes: &[u8], to: &mut Buffer) -> Result<()> {
    let Some(index) = msm::decode::<C>(gpu, to, bytes)?.map(|index| chunk.first + index) else {
        return Ok(());
    };
    // The host says what is wrong with the point. If nothing is, the device is at fault.
    read_points::<C::Affine>(&**key.srs(), chunk.query, &[index])?;
    let message = format!("the GPU rejects {:?} point {index}, which is on the curve", chunk.query);
    Err(ProverError::Device { message, fatal: false })
}
