//! Moves data to the device through a ring of pinned memory, while the device computes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Pod;
use parking_lot::Mutex;
use precast_groth16::ProverError;
use rayon::prelude::*;

use super::host_stack::HostBlock;
use super::{Event, Gpu, Span, Stream};
use crate::Result;
use crate::driver::Pinned;

/// Writes the bytes of an upload from some offset on. Several threads call it at once, each with a
/// multiple of 192 bytes, which is whole points and whole scalars alike.
pub(crate) type Source<'a> = &'a (dyn Fn(usize, &mut [u8]) -> Result<()> + Sync);

const UNIT: usize = 192;
/// Each thread fills one slot of the ring while the device reads another.
const MOST_THREADS: usize = 16;
const SLOTS: usize = 2 * MOST_THREADS;

/// The pinned ring and the threads that fill it. Pinning is slow, so it happens once.
pub(crate) struct Uploader {
    ring: Box<dyn Pinned>,
    slot_bytes: usize,
    /// For each slot, when the device will have read it.
    read: [Option<Event>; SLOTS],
    /// The slot that has waited longest.
    next_slot: usize,
    /// Threads of our own, so that witnesses on the global pool never starve the device.
    threads: Option<rayon::ThreadPool>,
    /// The blocks that a [`HostStack`](super::HostStack) has used, and will use again.
    pub(super) spare_blocks: Vec<HostBlock>,
    gpu: Arc<Gpu>,
}

impl Uploader {
    /// A ring of about `bytes`, filled by at most `threads` threads.
    pub(crate) fn new(gpu: &Arc<Gpu>, bytes: usize, threads: usize) -> Result<Self> {
        let slot_bytes = (bytes / SLOTS).next_multiple_of(UNIT);
        let pool = || {
            rayon::ThreadPoolBuilder::new()
                .num_threads(threads.min(MOST_THREADS))
                .thread_name(|i| format!("upload-{i}"))
                .build()
        };
        let threads = (threads > 1).then(pool).transpose();
        let threads =
            threads.map_err(|cause| ProverError::Unavailable(format!("cannot start threads: {cause}")))?;
        let ring = gpu.bound()?.pin(slot_bytes * SLOTS)?;
        Ok(Self {
            ring,
            slot_bytes,
            read: Default::default(),
            next_slot: 0,
            threads,
            spare_blocks: Vec::new(),
            gpu: gpu.clone(),
        })
    }

    pub(crate) fn gpu(&self) -> &Arc<Gpu> {
        &self.gpu
    }

    pub(crate) fn pinned_bytes(&self) -> usize {
        self.slot_bytes * SLOTS + self.spare_blocks.iter().map(HostBlock::len).sum::<usize>()
    }

    /// Frees all pinned memory but the ring.
    pub(crate) fn free_spare_blocks(&mut self) {
        self.spare_blocks.clear();
    }

    /// Queues the filling of `to` on `stream`. The source is not needed once this returns.
    #[allow(unsafe_code)]
    pub(crate) fn send(&mut self, stream: Stream, to: Span<u8>, source: Source) -> Result<()> {
        let gpu = &self.gpu;
        let slot_bytes = self.slot_bytes;
        let first_slot = self.next_slot;
        let parts = to.len().div_ceil(slot_bytes);
        self.next_slot = (first_slot + parts) % SLOTS;
        let mut slots: VecDeque<_> = self.ring.bytes().chunks_mut(slot_bytes).zip(&mut self.read).collect();
        slots.rotate_left(first_slot);
        // A part takes any free slot, and never waits for another part's. A source that uses rayon lets its thread
        // start on other parts meanwhile, and that thread would come to wait for itself.
        let free_slots = Mutex::new(slots);
        let send_part = |part: usize| {
            let (slot, read) =
                free_slots.lock().pop_front().expect("there are more slots than parts under way");
            let offset = part * slot_bytes;
            read.as_ref().map_or(Ok(()), Event::wait)?;
            let bytes = &mut slot[..slot_bytes.min(to.len() - offset)];
            source(offset, bytes)?;
            let driver = gpu.bound()?;
            // SAFETY: the bytes are a slot of the pinned ring. Whoever writes that slot next first waits for `read`,
            // which is set below, and dropping the ring waits for the device. `to` has room for them.
            unsafe { driver.copy_in(gpu.handle(stream), bytes, to.skip(offset).ptr().0) }?;
            *read = Some(gpu.record(stream)?);
            free_slots.lock().push_back((slot, read));
            Ok(())
        };
        // Each thread queues its own copies, so none waits for a slower one. They take the parts in order.
        let taken = AtomicUsize::new(0);
        let work = |_| {
            let mut mine = std::iter::repeat_with(|| taken.fetch_add(1, Ordering::Relaxed))
                .take_while(|&part| part < parts);
            mine.try_for_each(send_part).inspect_err(|_| taken.store(parts, Ordering::Relaxed))
        };
        match &self.threads {
            Some(threads) if parts > 1 => threads
                .install(|| (0..parts.min(MOST_THREADS)).into_par_iter().with_max_len(1).try_for_each(work)),
            _ => work(0),
        }
    }

    /// Queues a copy of `values` to the start of `to`, in order with the kernels.
    pub(crate) fn copy<T: Pod>(&mut self, to: Span<T>, values: &[T]) -> Result<()> {
        self.copy_on(Stream::Compute, to, values)
    }

    /// The same on any stream.
    pub(crate) fn copy_on<T: Pod>(&mut self, stream: Stream, to: Span<T>, values: &[T]) -> Result<()> {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        self.send(stream, to.first(values.len()).bytes(), &|offset, out| {
            out.copy_from_slice(&bytes[offset..][..out.len()]);
            Ok(())
        })
    }

    /// Fills memory that no queued kernel uses, beside the kernels. Later kernels wait for it.
    pub(crate) fn prefetch(&mut self, stream: Stream, to: Span<u8>, source: Source) -> Result<()> {
        self.prefetch_with(stream, |uploader| uploader.send(stream, to, source))
    }

    /// The same for all that `upload` queues on `stream`.
    pub(crate) fn prefetch_with(
        &mut self,
        stream: Stream,
        upload: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let sent = upload(self);
        // Even half an upload must land before later kernels take the memory for something else.
        self.gpu.stream_wait(Stream::Compute, &self.gpu.record(stream)?)?;
        sent
    }

    /// Reads `from` at the speed of pinned memory, once all queued computation is done.
    pub(crate) fn receive(&mut self, from: Span<u8>, out: &mut [u8]) -> Result<()> {
        self.read.iter().flatten().try_for_each(Event::wait)?;
        let size = self.slot_bytes * SLOTS;
        for (i, out) in out.chunks_mut(size).enumerate() {
            let piece = &mut self.ring.bytes()[..out.len()];
            self.gpu.download_into(from.skip(i * size).first(out.len()), piece)?;
            out.copy_from_slice(piece);
        }
        Ok(())
    }
}

impl Drop for Uploader {
    fn drop(&mut self) {
        // The device may still be reading the ring.
        let _ = self.gpu.drain();
    }
}
