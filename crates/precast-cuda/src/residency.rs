//! Decides what lives in device memory.
//!
//! Working memory and tables come first. A chunk of parameters stays from its first use if there is room,
//! or if a key that was used less recently can give some; otherwise it streams each time. A batch holds an
//! `Arc` of whatever it is using, and only what nobody holds is evicted.

mod sharing;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use precast_groth16::{KeyClass, KeyId, ProverError};
use precast_srs::Query;

use crate::Result;
use crate::batch::Needs;
use crate::gpu::{Buffer, Gpu, Span, Uploader};
use crate::key::{Chunk, Key, Tables};

struct Entry {
    key: Arc<Key>,
    needs: Needs,
    last_used: u64,
    tables: Option<Arc<Tables>>,
    chunks: BTreeMap<Chunk, Arc<Buffer>>,
    /// The chunks that were evicted for another program's sake, and return when there is room.
    given_back: BTreeSet<Chunk>,
    /// A reserved key's own working memory.
    workspace: Option<Arc<Buffer>>,
    /// A word for each chunk, which the device sets when it decodes a point that is off the curve.
    damage: Buffer,
}

impl Entry {
    fn is_shared(&self) -> bool {
        self.key.class == KeyClass::Shared
    }
}

/// What an allocation may evict.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    /// Nothing.
    FreeMemory,
    /// Other keys' parameters.
    Parameters,
    /// Everything that is idle.
    Anything,
}

pub(crate) struct Residency {
    gpu: Arc<Gpu>,
    limit: u64,
    /// What the limit could be with no other program on the card.
    ceiling: u64,
    overhead: u64,
    /// The memory to leave to other programs.
    keep_free: u64,
    entries: BTreeMap<KeyId, Entry>,
    shared_workspace: Option<Arc<Buffer>>,
    clock: u64,
}

fn is_idle<T>(memory: &Arc<T>) -> bool {
    Arc::strong_count(memory) == 1
}

fn damage_bytes(key: &Key) -> usize {
    key.all_chunks().count() * size_of::<u32>()
}

impl Residency {
    pub(crate) fn new(gpu: &Arc<Gpu>, limit: u64, cap: Option<u64>) -> Self {
        Self {
            gpu: gpu.clone(),
            limit,
            ceiling: gpu.info().memory.min(cap.unwrap_or(u64::MAX)),
            overhead: gpu.used(),
            keep_free: 0,
            entries: BTreeMap::new(),
            shared_workspace: None,
            clock: 0,
        }
    }

    pub(crate) fn limit(&self) -> u64 {
        self.limit
    }

    /// Admits `key` if it and every other key can still prove.
    pub(crate) fn insert(&mut self, key: Key) -> Result<KeyId> {
        let needs = Needs::of(&key, self.limit);
        let all = self.entries.values().map(|entry| (&*entry.key, entry.needs)).chain([(&key, needs)]);
        let (mut reserved, mut shared) = (0, 0);
        for (key, needs) in all {
            reserved += damage_bytes(key);
            let least = Tables::size(key) + needs.least + needs.results;
            match key.class {
                KeyClass::Shared => shared = shared.max(least),
                _ => reserved += least + key.parameter_bytes(),
            }
        }
        let needed = self.overhead + (reserved + shared) as u64;
        if needed > self.limit {
            self.raise_limit(needed)?;
            return self.insert(key);
        }
        self.clock += 1;
        let id = KeyId(self.clock);
        let damage = self.allocate(id, damage_bytes(&key), Claim::Anything)?;
        self.gpu.zero(damage.span())?;
        let entry = Entry {
            key: Arc::new(key),
            needs,
            last_used: self.clock,
            tables: None,
            chunks: BTreeMap::new(),
            given_back: BTreeSet::new(),
            workspace: None,
            damage,
        };
        self.entries.insert(id, entry);
        Ok(id)
    }

    /// Makes the limit at least `needed`, if other programs have left that much since it was set.
    fn raise_limit(&mut self, needed: u64) -> Result<()> {
        if needed > self.ceiling {
            return Err(ProverError::DeviceTooSmall { needed, allowed: self.ceiling });
        }
        self.update_limit()?;
        if needed > self.limit { Err(ProverError::OutOfMemory(needed)) } else { Ok(()) }
    }

    /// Raises the limit by what other programs have left since it was set.
    pub(crate) fn update_limit(&mut self) -> Result<()> {
        let available = self.gpu.free()? + self.gpu.used() - self.overhead / 3 * 2;
        self.limit = self.limit.max(available.min(self.ceiling));
        Ok(())
    }

    pub(crate) fn remove(&mut self, id: KeyId) {
        self.entries.remove(&id);
        let wanted =
            self.entries.values().filter(|entry| entry.is_shared()).map(|entry| entry.needs.most).max();
        self.shared_workspace.take_if(|workspace| is_idle(workspace) && Some(workspace.len()) > wanted);
    }

    pub(crate) fn key(&self, id: KeyId) -> Result<Arc<Key>> {
        Ok(self.entry(id)?.key.clone())
    }

    pub(crate) fn damage(&self, id: KeyId) -> Result<Span<u32>> {
        Ok(self.entry(id)?.damage.span().cast())
    }

    pub(crate) fn resident_bytes(&self, id: KeyId) -> u64 {
        self.entries.get(&id).map_or(0, |entry| {
            let buffers = entry.chunks.values().chain(&entry.workspace).map(|buffer| buffer.len());
            buffers.chain(entry.tables.iter().map(|tables| tables.len())).sum::<usize>() as u64
        })
    }

    pub(crate) fn tables(&mut self, id: KeyId, uploader: &mut Uploader) -> Result<Arc<Tables>> {
        let entry = self.entry(id)?;
        if let Some(tables) = &entry.tables {
            return Ok(tables.clone());
        }
        let key = entry.key.clone();
        let buffer = self.allocate(id, Tables::size(&key), Claim::Anything)?;
        let tables = Arc::new(Tables::upload(uploader, &key, buffer)?);
        Ok(self.entry_mut(id)?.tables.insert(tables).clone())
    }

    /// The key's working memory, or `None` while a batch holds it. It is as large as the key can use, as
    /// far as evicting parameters allows.
    pub(crate) fn workspace(&mut self, id: KeyId) -> Result<Option<Arc<Buffer>>> {
        self.clock += 1;
        self.entry_mut(id)?.last_used = self.clock;
        self.give_back()?;
        let needs = self.entry(id)?.needs;
        let current = match self.workspace_slot(id)? {
            Some(workspace) if !is_idle(workspace) => return Ok(None),
            slot => slot.as_ref().map_or(0, |workspace| workspace.len()),
        };
        if current < needs.most {
            let size = self.obtainable(current)?.saturating_sub(self.slack()).clamp(needs.least, needs.most);
            if current < needs.least || size > current + current / 16 {
                *self.workspace_slot(id)? = None;
                *self.workspace_slot(id)? = Some(Arc::new(self.allocate(id, size, Claim::Anything)?));
            }
        }
        Ok(self.workspace_slot(id)?.clone())
    }

    pub(crate) fn chunk(&self, id: KeyId, chunk: Chunk) -> Option<Arc<Buffer>> {
        self.entries.get(&id)?.chunks.get(&chunk).cloned()
    }

    /// Memory in which a chunk can stay, or `None` if it must stream. A chunk of H that may evict other keys'
    /// parameters may also take the place of one of its own key's that gains less.
    pub(crate) fn room_for_chunk(&mut self, id: KeyId, chunk: Chunk, claim: Claim) -> Result<Option<Buffer>> {
        let entry = self.entry(id)?;
        let (bytes, claim) =
            (entry.key.chunk_bytes(chunk), if entry.is_shared() { claim } else { Claim::Anything });
        let room = self.allocate_if_room(id, bytes, claim)?;
        if room.is_some() || claim != Claim::Parameters || chunk.query != Query::H {
            return Ok(room);
        }
        let chunks = &mut self.entry_mut(id)?.chunks;
        let Some((&lesser, _)) =
            chunks.range(chunk..).rfind(|(_, buffer)| is_idle(buffer) && buffer.len() >= bytes)
        else {
            return Ok(None);
        };
        chunks.remove(&lesser);
        self.allocate_if_room(id, bytes, claim)
    }

    /// Memory in which a batch's witness sums run beside its partitions, if the key wants some and that is at
    /// least `least` bytes. It takes the place of parameters, and of nothing that is to be left free.
    pub(crate) fn room_for_overlap(&mut self, id: KeyId, least: usize) -> Result<Option<Buffer>> {
        let wanted = self.entry(id)?.needs.overlap;
        match wanted {
            Some(bytes) if least <= bytes && bytes <= self.obtainable(0)? => {
                self.allocate_if_room(id, bytes, Claim::Anything)
            }
            _ => Ok(None),
        }
    }

    fn allocate_if_room(&mut self, id: KeyId, bytes: usize, claim: Claim) -> Result<Option<Buffer>> {
        match self.allocate(id, bytes, claim) {
            Err(ProverError::OutOfMemory(_)) => Ok(None),
            result => result.map(Some),
        }
    }

    pub(crate) fn keep_chunk(&mut self, id: KeyId, chunk: Chunk, buffer: Arc<Buffer>) -> Result<()> {
        let entry = self.entry_mut(id)?;
        entry.given_back.remove(&chunk);
        entry.chunks.insert(chunk, buffer);
        Ok(())
    }

    pub(crate) fn drop_chunks(&mut self, id: KeyId) -> Result<()> {
        self.entry_mut(id).map(|entry| entry.chunks.clear())
    }

    /// Allocates for key `id`. It evicts for the limit's sake, and also when another program has taken
    /// memory that the limit counted on. Only what a proof cannot do without may cut into `keep_free`.
    pub(crate) fn allocate(&mut self, id: KeyId, bytes: usize, claim: Claim) -> Result<Buffer> {
        let is_essential = claim == Claim::Anything;
        if is_essential {
            self.give_back_parameters(bytes)?;
        }
        let padded = if is_essential { bytes } else { bytes + self.slack() };
        loop {
            if self.gpu.used() + padded as u64 <= self.limit && (is_essential || self.shortfall(padded)? == 0)
            {
                match Buffer::new(&self.gpu, bytes) {
                    Err(ProverError::OutOfMemory(_)) => {}
                    result => return result,
                }
            }
            if !self.evict_one(id, claim) {
                return Err(ProverError::OutOfMemory(bytes as u64));
            }
        }
    }

    fn evict_one(&mut self, id: KeyId, claim: Claim) -> bool {
        if self.evict_chunk(Some(id), claim).is_some() {
            return true;
        }
        let mut victims = self.victims(Some(id), claim).into_iter();
        claim == Claim::Anything
            && (victims.any(|(_, entry)| entry.tables.take_if(|tables| is_idle(tables)).is_some())
                || self.shared_workspace.take_if(|workspace| is_idle(workspace)).is_some())
    }

    /// Evicts one idle chunk, and says which.
    fn evict_chunk(&mut self, claimant: Option<KeyId>, claim: Claim) -> Option<(KeyId, Chunk)> {
        self.victims(claimant, claim).into_iter().find_map(|(&id, entry)| {
            let (&chunk, _) = entry.chunks.iter().rfind(|(_, buffer)| is_idle(buffer))?;
            entry.chunks.remove(&chunk);
            Some((id, chunk))
        })
    }

    /// The keys from which `claim` may take memory, in the order in which they give it.
    fn victims(&mut self, claimant: Option<KeyId>, claim: Claim) -> Vec<(&KeyId, &mut Entry)> {
        let allowed = |id| claim == Claim::Anything || (claim == Claim::Parameters && Some(id) != claimant);
        let mut victims: Vec<_> =
            self.entries.iter_mut().filter(|(id, entry)| entry.is_shared() && allowed(**id)).collect();
        victims.sort_by_key(|(id, entry)| (Some(**id) == claimant, entry.last_used));
        victims
    }

    /// The memory that could be had in exchange for `held` bytes and the idle parameters.
    fn obtainable(&self, held: usize) -> Result<usize> {
        let chunks =
            self.entries.values().filter(|entry| entry.is_shared()).flat_map(|entry| entry.chunks.values());
        let evictable: usize = chunks.filter(|buffer| is_idle(buffer)).map(|buffer| buffer.len()).sum();
        let exchanged = (held + evictable) as u64;
        let within_limit = self.limit.saturating_sub(self.gpu.used()) + exchanged;
        let on_the_card = (self.gpu.free()? + exchanged).saturating_sub(self.keep_free);
        Ok(within_limit.min(on_the_card) as usize)
    }

    /// Kept free of parameters, so that a batch's small allocation evicts nothing.
    fn slack(&self) -> usize {
        (self.limit as usize / 64).min(32 << 20)
    }

    fn workspace_slot(&mut self, id: KeyId) -> Result<&mut Option<Arc<Buffer>>> {
        if self.entry(id)?.is_shared() {
            Ok(&mut self.shared_workspace)
        } else {
            Ok(&mut self.entry_mut(id)?.workspace)
        }
    }

    fn entry(&self, id: KeyId) -> Result<&Entry> {
        self.entries.get(&id).ok_or(ProverError::Misuse("no such key is loaded"))
    }

    fn entry_mut(&mut self, id: KeyId) -> Result<&mut Entry> {
        self.entries.get_mut(&id).ok_or(ProverError::Misuse("no such key is loaded"))
    }
}
