//! Buffers on the device that take turns: kernels read one while the others fill.

use std::collections::VecDeque;
use std::sync::Arc;

use super::transfer::Source;
use super::{Arena, Event, Gpu, Span, Stream, Uploader};
use crate::Result;

pub(crate) struct Feed {
    stream: Stream,
    /// The next to be filled comes first.
    buffers: Vec<Span<u8>>,
    /// For each of the latest pushes, oldest first: when the kernels finish with the push before it. By the oldest,
    /// they have finished with the first buffer.
    pushes: VecDeque<Event>,
    /// The same for the next push, if that is known early.
    released: Option<Event>,
}

impl Feed {
    /// A feed whose uploads, of at most `bytes` each, go on `stream` and may be `ahead` pushes ahead of the kernels.
    pub(crate) fn new(arena: &mut Arena, stream: Stream, bytes: usize, ahead: usize) -> Self {
        Self {
            stream,
            buffers: (0..=ahead).map(|_| arena.take(bytes)).collect(),
            pushes: VecDeque::new(),
            released: None,
        }
    }

    /// The pushes by which uploads may be ahead of the kernels.
    pub(crate) fn ahead(&self) -> usize {
        self.buffers.len() - 1
    }

    /// Uploads `bytes` bytes for the kernels that are queued from now until the next push.
    pub(crate) fn push(&mut self, uploader: &mut Uploader, bytes: usize, source: Source) -> Result<Span<u8>> {
        let span = self.next_buffer(uploader.gpu())?.first(bytes);
        uploader.prefetch(self.stream, span, source)?;
        Ok(span)
    }

    /// Says that no later kernel reads the last push. Other work may then be queued before the next push, and holds
    /// up no upload.
    pub(crate) fn release(&mut self, gpu: &Arc<Gpu>) -> Result<()> {
        if self.released.is_none() {
            self.released = Some(gpu.record(Stream::Compute)?);
        }
        Ok(())
    }

    /// A push whose buffer the caller fills, with any number of [`Uploader::prefetch`]es on the feed's stream.
    pub(crate) fn next_buffer(&mut self, gpu: &Arc<Gpu>) -> Result<Span<u8>> {
        self.release(gpu)?;
        self.pushes.extend(self.released.take());
        gpu.stream_wait(self.stream, &self.pushes[0])?;
        if self.pushes.len() > self.ahead() {
            self.pushes.pop_front();
        }
        let span = self.buffers[0];
        self.buffers.rotate_left(1);
        Ok(span)
    }
}
