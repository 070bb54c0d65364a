//! Moves data to the device through a ring of pinned memory, while the device computes.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use precast_groth16::ProverError;
use rayon::prelude::*;

use super::{Arena, Gpu, Lane, Mark, Span};
use crate::Result;
use crate::driver::Pinned;

/// Writes the bytes of an upload from some offset on. Several threads call it at once, each with a
/// multiple of 192 bytes, which is whole points and whole scalars alike.
type Source<'a> = &'a (dyn Fn(usize, &mut [u8]) -> Result<()> + Sync);

const UNIT: usize = 192;
/// Threads fill the parts of one piece while the device reads the ring's other pieces.
const PIECES: usize = 4;
const PARTS: usize = 16;

/// The pinned ring and the threads that fill it. Pinning is slow, so it happens once.
pub(crate) struct Uploader {
    ring: Box<dyn Pinned>,
    head: usize,
    /// The pieces that the device may still be reading, oldest first.
    in_flight: VecDeque<(Range<usize>, Mark)>,
    part: usize,
    /// Threads of our own, so that witnesses on the global pool never starve the device.
    threads: Option<rayon::ThreadPool>,
    gpu: Arc<Gpu>,
}

impl Uploader {
    /// A ring of about `bytes`, filled by at most `threads` threads.
    pub(crate) fn new(gpu: &Arc<Gpu>, bytes: usize, threads: usize) -> Result<Self> {
        let part = (bytes / (PIECES * PARTS)).next_multiple_of(UNIT);
        let pool = || {
            rayon::ThreadPoolBuilder::new()
                .num_threads(threads.min(PARTS))
                .thread_name(|i| format!("upload-{i}"))
                .build()
        };
        let threads = (threads > 1).then(pool).transpose();
        let threads =
            threads.map_err(|cause| ProverError::Unavailable(format!("cannot start threads: {cause}")))?;
        let ring = gpu.bound()?.pin(part * PARTS * PIECES)?;
        Ok(Self { ring, head: 0, in_flight: VecDeque::new(), part, threads, gpu: gpu.clone() })
    }

    pub(crate) fn gpu(&self) -> &Arc<Gpu> {
        &self.gpu
    }

    pub(crate) fn pinned_bytes(&self) -> usize {
        self.part * PARTS * PIECES
    }

    /// Queues the filling of `to` on `lane`. The source is not needed once this returns.
    pub(crate) fn send(&mut self, lane: Lane, to: Span<u8>, source: Source) -> Result<()> {
        for offset in (0..to.len()).step_by(self.part * PARTS) {
            let range = self.claim((to.len() - offset).min(self.part * PARTS))?;
            let (piece, part) = (&mut self.ring.bytes()[range.clone()], self.part);
            match &self.threads {
                Some(threads) if piece.len() > part => threads.install(|| {
                    piece
                        .par_chunks_mut(part)
                        .enumerate()
                        .try_for_each(|(i, out)| source(offset + i * part, out))
                })?,
                _ => source(offset, piece)?,
            }
            self.gpu.bound()?.copy_in(self.gpu.stream(lane), piece, to.skip(offset).ptr().0)?;
            self.in_flight.push_back((range, self.gpu.mark(lane)?));
        }
        Ok(())
    }

    /// Queues a copy of `values` to the start of `to`, in order with the kernels.
    pub(crate) fn copy<T: Pod>(&mut self, to: Span<T>, values: &[T]) -> Result<()> {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        self.send(Lane::Compute, to.first(values.len()).bytes(), &|offset, out| {
            out.copy_from_slice(&bytes[offset..][..out.len()]);
            Ok(())
        })
    }

    /// Fills memory that no queued kernel uses, beside the kernels. Later kernels wait for it.
    pub(crate) fn send_ahead(&mut self, to: Span<u8>, source: Source) -> Result<()> {
        let sent = self.send(Lane::Copy, to, source);
        // Even half an upload must land before later kernels take the memory for something else.
        self.gpu.follow(Lane::Compute, &self.gpu.mark(Lane::Copy)?)?;
        sent
    }

    /// Reads `from` at the speed of pinned memory, once all queued computation is done.
    pub(crate) fn receive(&mut self, from: Span<u8>, out: &mut [u8]) -> Result<()> {
        let size = self.pinned_bytes();
        for (i, out) in out.chunks_mut(size).enumerate() {
            let range = self.claim(out.len())?;
            let piece = &mut self.ring.bytes()[range];
            self.gpu.download_into(from.skip(i * size).first(out.len()), piece)?;
            out.copy_from_slice(piece);
        }
        Ok(())
    }

    /// The next `len` bytes of the ring, once the device has read what they held.
    fn claim(&mut self, len: usize) -> Result<Range<usize>> {
        let start = if self.head + len > self.pinned_bytes() { 0 } else { self.head };
        let range = start..start + len;
        let overlaps = |(held, _): &(Range<usize>, Mark)| held.start < range.end && range.start < held.end;
        if let Some(last) = self.in_flight.iter().rposition(overlaps) {
            (0..=last).try_for_each(|i| self.in_flight[i].1.wait())?;
            self.in_flight.drain(..=last);
        }
        self.head = range.end.next_multiple_of(256);
        Ok(range)
    }
}

impl Drop for Uploader {
    fn drop(&mut self) {
        // The device may still be reading the ring.
        let _ = self.gpu.drain();
    }
}

/// Two buffers on the device that take turns: kernels read one while the other fills.
pub(crate) struct Feed {
    buffers: [Span<u8>; 2],
    /// When the kernels will have finished with `buffers[0]`.
    vacated: Option<Mark>,
}

impl Feed {
    pub(crate) fn new(arena: &mut Arena, bytes: usize) -> Self {
        Self { buffers: [arena.take(bytes), arena.take(bytes)], vacated: None }
    }

    /// Uploads `bytes` bytes for the kernels that are queued from now until the next push.
    pub(crate) fn push(&mut self, uploader: &mut Uploader, bytes: usize, source: Source) -> Result<Span<u8>> {
        let now = uploader.gpu.mark(Lane::Compute)?;
        uploader.gpu.follow(Lane::Copy, self.vacated.as_ref().unwrap_or(&now))?;
        self.vacated = Some(now);
        let span = self.buffers[0].first(bytes);
        self.buffers.swap(0, 1);
        uploader.send_ahead(span, source)?;
        Ok(span)
    }
}
