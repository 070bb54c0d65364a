//! Leaves part of the card to other programs.
//!
//! Whenever less than `keep_free` bytes are free, what proofs can do without is given back: the shared keys'
//! parameters, then the tables of all but the latest, then working memory above the floor. A reserved key
//! keeps all that it has.

use std::sync::Arc;

use precast_groth16::{KeyId, ProverError};

use super::{Claim, Entry, Residency, is_idle};
use crate::Result;
use crate::gpu::Buffer;
use crate::key::Chunk;

impl Residency {
    pub(crate) fn set_keep_free(&mut self, bytes: u64) {
        self.keep_free = bytes;
    }

    /// Frees what `keep_free` asks for, as far as the floor allows. Memory that a batch holds stays for now.
    pub(crate) fn give_back(&mut self) -> Result<()> {
        self.give_back_parameters(0)?;
        if self.shortfall(0)? == 0 {
            return Ok(());
        }
        let latest = self.shared_entries().map(|(_, entry)| entry.last_used).max();
        for entry in self.entries.values_mut().filter(|e| e.is_shared() && Some(e.last_used) != latest) {
            entry.tables.take_if(|tables| is_idle(tables));
        }
        self.shrink_workspace()
    }

    /// Evicts parameters until `bytes` more could be allocated with `keep_free` left over, or none are left.
    pub(super) fn give_back_parameters(&mut self, bytes: usize) -> Result<()> {
        while self.shortfall(bytes)? > 0
            && let Some((id, chunk)) = self.evict_chunk(None, Claim::Anything)
        {
            self.entry_mut(id)?.given_back.insert(chunk);
        }
        Ok(())
    }

    /// The floor is never given back: a neighbour that took it would leave no room for a proof.
    fn shrink_workspace(&mut self) -> Result<()> {
        let shortfall = self.shortfall(0)? as usize;
        let floor = self.shared_entries().map(|(_, entry)| entry.needs.least).max().unwrap_or(0);
        let can_shrink =
            |workspace: &mut Arc<Buffer>| shortfall > 0 && is_idle(workspace) && workspace.len() > floor;
        let Some(size) = self.shared_workspace.take_if(can_shrink).map(|workspace| workspace.len()) else {
            return Ok(());
        };
        match Buffer::new(&self.gpu, size.saturating_sub(shortfall + self.slack()).max(floor)) {
            // The next batch asks again.
            Err(ProverError::OutOfMemory(_)) => {}
            smaller => self.shared_workspace = Some(Arc::new(smaller?)),
        }
        Ok(())
    }

    /// The bytes that would be missing from `keep_free` after allocating `bytes`.
    pub(super) fn shortfall(&self, bytes: usize) -> Result<u64> {
        if self.keep_free == 0 {
            return Ok(0);
        }
        Ok((self.keep_free.saturating_add(bytes as u64)).saturating_sub(self.gpu.free()?))
    }

    /// A chunk that was given back and is still missing, of the key that was used most recently.
    pub(crate) fn next_to_restore(&self) -> Option<(KeyId, Chunk)> {
        let waiting = self.shared_entries().filter(|(_, entry)| !entry.given_back.is_empty());
        let (&id, entry) = waiting.max_by_key(|(_, entry)| entry.last_used)?;
        Some((id, *entry.given_back.first()?))
    }

    /// Leaves the key's missing chunks to its next batch.
    pub(crate) fn stop_restoring(&mut self, id: KeyId) -> Result<()> {
        self.entry_mut(id).map(|entry| entry.given_back.clear())
    }

    /// Lets a toy circuit use working memory above its floor, as only large circuits do.
    #[cfg(test)]
    pub(crate) fn want_more(&mut self, id: KeyId, bytes: usize) {
        self.entry_mut(id).unwrap().needs.most += bytes;
    }

    /// Makes a toy circuit's batches overlap their witness sums, as only large circuits' do.
    #[cfg(test)]
    pub(crate) fn force_overlap(&mut self, id: KeyId) {
        let needs = &mut self.entry_mut(id).unwrap().needs;
        needs.overlap = Some(needs.least);
    }

    fn shared_entries(&self) -> impl Iterator<Item = (&KeyId, &Entry)> {
        self.entries.iter().filter(|(_, entry)| entry.is_shared())
    }
}
