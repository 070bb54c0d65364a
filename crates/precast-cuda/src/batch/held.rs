//! Keeps a batch's witnesses on a card that has memory to spare.
//!
//! Each then goes up once, beside the partition before it. Otherwise the device waits for it before its rows, and
//! again in the witness sums.

use std::sync::Arc;

use precast_groth16::{Assignment, Stage};

use super::witness_sum::Witnesses;
use super::{Context, Phase};
use crate::Result;
use crate::gpu::{Arena, Buffer, Stream, Uploader};
use crate::key::{LoadedKey, Tables};

pub(super) struct HeldWitnesses {
    pub(super) witnesses: Witnesses,
    /// Those that are on the device, or on their way.
    sent: usize,
    _memory: Buffer,
}

impl HeldWitnesses {
    /// `None` if they would take the place of the key's parameters.
    pub(super) fn new(
        context: &mut Context,
        tables: &Arc<Tables>,
        batch: &[Assignment],
    ) -> Result<Option<Self>> {
        let memory = context.residency.spare_room(context.id, Witnesses::whole_size(&context.key, batch))?;
        Ok(memory.map(|memory| Self {
            witnesses: Witnesses::whole(&mut memory.arena(), &context.key, tables.clone(), batch),
            sent: 0,
            _memory: memory,
        }))
    }

    /// The phase that brings this partition's witness, unless it was sent ahead.
    pub(super) fn arrival(
        &mut self,
        arena: Arena,
        key: &LoadedKey,
        partition: usize,
    ) -> Option<Box<dyn Phase>> {
        let is_missing = std::mem::replace(&mut self.sent, partition + 1) <= partition;
        is_missing.then(|| self.witnesses.arrival(arena, key, partition, Stage::Rows))
    }

    /// Uploads the witness after this partition's, beside the kernels that are queued.
    pub(super) fn send_next(&mut self, uploader: &mut Uploader, partition: usize) -> Result<()> {
        let next = partition + 1;
        if self.sent != next || next == self.witnesses.count() {
            return Ok(());
        }
        self.sent += 1;
        uploader
            .prefetch_with(Stream::Values, |uploader| self.witnesses.upload(uploader, Stream::Values, next))
    }
}
