//! Decides what lives in device memory, by the policy of `precast_groth16::residency`.
//!
//! Working memory and tables come first. A chunk of parameters stays from its first use if there is room,
//! or if a key that was used less recently can give some; otherwise it streams each time. A batch holds an
//! `Arc` of whatever it is using, and only what nobody holds is evicted.

mod needs;
mod sharing;

use std::sync::Arc;

pub(crate) use needs::MemoryNeeds;
use precast_groth16::residency::{Claim, DeviceMemory, Footprint, Ledger, floor};
use precast_groth16::{KeyClass, KeyId, OpenOptions, ProverError};
use precast_srs::Query;

use crate::Result;
use crate::gpu::{Buffer, Gpu, Span, Uploader};
use crate::key::{Chunk, LoadedKey, Tables};

/// What a key holds beside its chunks of parameters.
struct KeyMemory {
    key: Arc<LoadedKey>,
    needs: MemoryNeeds,
    footprint: Footprint,
    tables: Option<Arc<Tables>>,
    /// A reserved key's own working memory.
    workspace: Option<Arc<Buffer>>,
    /// A word for each chunk, which the device sets when it decodes a point that is off the curve.
    damage: Buffer,
}

pub(crate) struct Residency {
    gpu: Arc<Gpu>,
    /// The driver's own memory.
    overhead: u64,
    keys: Ledger<Gpu, KeyMemory>,
    shared_workspace: Option<Arc<Buffer>>,
}

impl DeviceMemory for Gpu {
    type Chunk = Chunk;
    type Buffer = Arc<Buffer>;

    fn free_bytes(&self) -> Result<u64> {
        self.free()
    }

    fn is_idle(buffer: &Arc<Buffer>) -> bool {
        is_idle(buffer)
    }

    fn free_buffer(&self, buffer: Arc<Buffer>) {
        drop(buffer);
    }
}

fn is_idle<T>(memory: &Arc<T>) -> bool {
    Arc::strong_count(memory) == 1
}

fn damage_bytes(key: &LoadedKey) -> usize {
    key.all_chunks().count() * size_of::<u32>()
}

fn footprint(key: &LoadedKey, needs: MemoryNeeds) -> Footprint {
    Footprint {
        class: key.class,
        fixed: damage_bytes(key) as u64,
        working: (Tables::size(key) + needs.least + needs.results) as u64,
        parameters: key.parameter_bytes() as u64,
    }
}

impl Residency {
    pub(crate) fn new(gpu: &Arc<Gpu>, limit: u64, options: &OpenOptions) -> Self {
        let ceiling = gpu.info().memory.min(options.memory_limit.unwrap_or(u64::MAX));
        let mut keys = Ledger::new(limit, ceiling);
        keys.set_keep_free(options.keep_free);
        Self { gpu: gpu.clone(), overhead: gpu.used(), keys, shared_workspace: None }
    }

    pub(crate) fn limit(&self) -> u64 {
        self.keys.limit()
    }

    /// The least memory in which every loaded key proves, the driver's included.
    pub(crate) fn floor(&self) -> u64 {
        self.floor_with(None)
    }

    fn floor_with(&self, another: Option<Footprint>) -> u64 {
        self.overhead + floor(self.keys.all().map(|entry| entry.state.footprint).chain(another))
    }

    /// What a shared key can count on while no other program uses the card.
    fn budget(&self) -> usize {
        let left_to_us = self.gpu.info().memory.saturating_sub(self.keys.keep_free()).min(self.limit());
        let reserved = self.keys.all().filter(|entry| !entry.is_shared()).map(|entry| entry.state.footprint);
        left_to_us.saturating_sub(self.overhead + floor(reserved)) as usize
    }

    /// Admits `key` if it and every other key can still prove. `measure` gives its needs within a budget.
    pub(crate) fn insert(
        &mut self,
        key: LoadedKey,
        measure: fn(&LoadedKey, usize) -> MemoryNeeds,
    ) -> Result<KeyId> {
        let needs = measure(&key, self.budget());
        let footprint = footprint(&key, needs);
        let needed = self.floor_with(Some(footprint));
        if needed > self.limit() {
            self.raise_limit(needed)?;
            return self.insert(key, measure);
        }
        let damage = self.allocate_for(None, damage_bytes(&key), Claim::Anything)?;
        self.gpu.zero(damage.span())?;
        let memory =
            KeyMemory { key: Arc::new(key), needs, footprint, tables: None, workspace: None, damage };
        Ok(self.keys.insert(memory.key.class, memory))
    }

    /// Makes the limit at least `needed`, if other programs have left that much since it was set.
    fn raise_limit(&mut self, needed: u64) -> Result<()> {
        let allowed = self.keys.ceiling();
        if needed > allowed {
            return Err(ProverError::DeviceTooSmall { needed, allowed });
        }
        self.update_limit()?;
        if needed > self.limit() { Err(ProverError::OutOfMemory(needed)) } else { Ok(()) }
    }

    /// Raises the limit by what other programs have left since it was set.
    pub(crate) fn update_limit(&mut self) -> Result<()> {
        self.keys.raise_limit(self.gpu.free()? + self.gpu.used() - self.overhead / 3 * 2);
        Ok(())
    }

    pub(crate) fn remove(&mut self, id: KeyId) {
        self.keys.remove(id);
        let wanted = self.keys.shared().map(|entry| entry.state.needs.most).max();
        self.shared_workspace.take_if(|workspace| is_idle(workspace) && Some(workspace.len()) > wanted);
    }

    pub(crate) fn key(&self, id: KeyId) -> Result<Arc<LoadedKey>> {
        Ok(self.keys.get(id)?.state.key.clone())
    }

    pub(crate) fn damage(&self, id: KeyId) -> Result<Span<u32>> {
        Ok(self.keys.get(id)?.state.damage.span().cast())
    }

    pub(crate) fn resident_bytes(&self, id: KeyId) -> u64 {
        self.keys.get(id).map_or(0, |entry| {
            let buffers = entry.chunks().values().chain(&entry.state.workspace).map(|buffer| buffer.len());
            buffers.chain(entry.state.tables.iter().map(|tables| tables.len())).sum::<usize>() as u64
        })
    }

    pub(crate) fn tables(&mut self, id: KeyId, uploader: &mut Uploader) -> Result<Arc<Tables>> {
        if let Some(tables) = &self.keys.get(id)?.state.tables {
            return Ok(tables.clone());
        }
        let key = self.key(id)?;
        let buffer = self.allocate(id, Tables::size(&key), Claim::Anything)?;
        let tables = Arc::new(Tables::upload(uploader, &key, buffer)?);
        Ok(self.keys.get_mut(id)?.state.tables.insert(tables).clone())
    }

    /// The key's working memory, or `None` while a batch holds it. It is as large as the key can use, as
    /// far as evicting parameters allows.
    pub(crate) fn workspace(&mut self, id: KeyId) -> Result<Option<Arc<Buffer>>> {
        self.keys.touch(id)?;
        self.give_back()?;
        let needs = self.keys.get(id)?.state.needs;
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
        self.keys.get(id).ok()?.chunks().get(&chunk).cloned()
    }

    /// Memory in which a chunk can stay, or `None` if it must stream. A chunk of H that may evict other keys'
    /// parameters may also take the place of one of its own key's that gains less.
    pub(crate) fn room_for_chunk(&mut self, id: KeyId, chunk: Chunk, claim: Claim) -> Result<Option<Buffer>> {
        let entry = self.keys.get(id)?;
        let bytes = entry.state.key.chunk_bytes(chunk);
        let claim = if entry.is_shared() { claim } else { Claim::Anything };
        let room = self.allocate_if_room(id, bytes, claim)?;
        if room.is_some() || claim != Claim::Parameters || chunk.query != Query::H {
            return Ok(room);
        }
        let entry = self.keys.get_mut(id)?;
        let Some((&lesser, _)) =
            entry.chunks().range(chunk..).rfind(|(_, buffer)| is_idle(buffer) && buffer.len() >= bytes)
        else {
            return Ok(None);
        };
        entry.evict(&self.gpu, lesser);
        self.allocate_if_room(id, bytes, claim)
    }

    /// Memory in which a batch's witness sums run beside its partitions, if the key wants some and that is at
    /// least `least` bytes. It takes the place of parameters, and of nothing that is to be left free.
    pub(crate) fn room_for_overlap(&mut self, id: KeyId, least: usize) -> Result<Option<Buffer>> {
        let wanted = self.keys.get(id)?.state.needs.overlap;
        match wanted {
            Some(bytes) if least <= bytes && bytes <= self.obtainable(0)? => {
                self.allocate_if_room(id, bytes, Claim::Anything)
            }
            _ => Ok(None),
        }
    }

    /// Memory that a batch can do without, if the key's own parameters leave that much.
    pub(crate) fn spare_room(&mut self, id: KeyId, bytes: usize) -> Result<Option<Buffer>> {
        let key = self.key(id)?;
        let is_wanted = |&chunk: &Chunk| chunk.query != Query::B1 || self.chunk(id, chunk).is_some();
        let parameters: usize = key.all_chunks().filter(is_wanted).map(|chunk| key.chunk_bytes(chunk)).sum();
        // A reserved key's batches must not wait for memory.
        let fits = key.class == KeyClass::Shared && bytes + parameters <= self.obtainable(0)?;
        if fits { self.allocate_if_room(id, bytes, Claim::Anything) } else { Ok(None) }
    }

    fn allocate_if_room(&mut self, id: KeyId, bytes: usize, claim: Claim) -> Result<Option<Buffer>> {
        match self.allocate(id, bytes, claim) {
            Err(ProverError::OutOfMemory(_)) => Ok(None),
            result => result.map(Some),
        }
    }

    pub(crate) fn keep_chunk(&mut self, id: KeyId, chunk: Chunk, buffer: Arc<Buffer>) -> Result<()> {
        self.keys.get_mut(id).map(|entry| entry.keep(chunk, buffer))
    }

    pub(crate) fn drop_chunks(&mut self, id: KeyId) -> Result<()> {
        self.keys.get_mut(id).map(|entry| entry.evict_all(&self.gpu))
    }

    /// Allocates for key `id`. It evicts for the limit's sake, and also when another program has taken
    /// memory that the limit counted on. Only what a proof cannot do without may cut into `keep_free`.
    pub(crate) fn allocate(&mut self, id: KeyId, bytes: usize, claim: Claim) -> Result<Buffer> {
        self.allocate_for(Some(id), bytes, claim)
    }

    fn allocate_for(&mut self, claimant: Option<KeyId>, bytes: usize, claim: Claim) -> Result<Buffer> {
        let is_essential = claim == Claim::Anything;
        if is_essential {
            self.keys.give_back(&self.gpu, bytes as u64)?;
        }
        let padded = if is_essential { bytes } else { bytes + self.slack() };
        loop {
            if self.gpu.used() + padded as u64 <= self.limit()
                && (is_essential || self.shortfall(padded)? == 0)
            {
                match Buffer::new(&self.gpu, bytes) {
                    Err(ProverError::OutOfMemory(_)) => {}
                    result => return result,
                }
            }
            if !self.evict_one(claimant, claim) {
                return Err(ProverError::OutOfMemory(bytes as u64));
            }
        }
    }

    /// Frees a chunk, or else for an essential allocation tables or working memory. Returns whether it could.
    fn evict_one(&mut self, claimant: Option<KeyId>, claim: Claim) -> bool {
        if self.keys.evict_chunk(&self.gpu, claimant, claim) {
            return true;
        }
        let mut victims = self.keys.victims(claimant, claim).into_iter();
        claim == Claim::Anything
            && (victims.any(|entry| entry.state.tables.take_if(|tables| is_idle(tables)).is_some())
                || self.shared_workspace.take_if(|workspace| is_idle(workspace)).is_some())
    }

    /// The memory that could be had in exchange for `held` bytes and the idle parameters.
    fn obtainable(&self, held: usize) -> Result<usize> {
        let chunks = self.keys.shared().flat_map(|entry| entry.chunks().values());
        let evictable: usize = chunks.filter(|buffer| is_idle(buffer)).map(|buffer| buffer.len()).sum();
        let exchanged = (held + evictable) as u64;
        let within_limit = self.limit().saturating_sub(self.gpu.used()) + exchanged;
        let on_the_card = (self.gpu.free()? + exchanged).saturating_sub(self.keys.keep_free());
        Ok(within_limit.min(on_the_card) as usize)
    }

    /// Kept free of parameters, so that a batch's small allocation evicts nothing.
    fn slack(&self) -> usize {
        (self.limit() as usize / 64).min(32 << 20)
    }

    fn workspace_slot(&mut self, id: KeyId) -> Result<&mut Option<Arc<Buffer>>> {
        let entry = self.keys.get_mut(id)?;
        Ok(if entry.is_shared() { &mut self.shared_workspace } else { &mut entry.state.workspace })
    }
}
