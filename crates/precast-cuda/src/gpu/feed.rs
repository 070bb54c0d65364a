//! Buffers on the device that take turns: kernels read one while the others fill.

use std::collections::VecDeque;

use super::transfer::Source;
use super::{Arena, Event, Span, Stream, Uploader};
use crate::Result;

pub(crate) struct Feed {
    /// The next to be filled comes first.
    buffers: Vec<Span<u8>>,
    /// When each of the latest pushes was made, oldest first. By the oldest, the kernels have finished with the
    /// first buffer.
    pushes: VecDeque<Event>,
}

impl Feed {
    /// A feed whose uploads, of at most `bytes` each, may be one push ahead of the kernels.
    pub(crate) fn new(arena: &mut Arena, bytes: usize) -> Self {
        Self::reading_ahead(arena, bytes, 1)
    }

    /// The same, where they may be `ahead` pushes ahead.
    pub(crate) fn reading_ahead(arena: &mut Arena, bytes: usize, ahead: usize) -> Self {
        Self { buffers: (0..=ahead).map(|_| arena.take(bytes)).collect(), pushes: VecDeque::new() }
    }

    /// The pushes by which uploads may be ahead of the kernels.
    pub(crate) fn ahead(&self) -> usize {
        self.buffers.len() - 1
    }

    /// Uploads `bytes` bytes for the kernels that are queued from now until the next push.
    pub(crate) fn push(&mut self, uploader: &mut Uploader, bytes: usize, source: Source) -> Result<Span<u8>> {
        let gpu = uploader.gpu();
        self.pushes.push_back(gpu.record(Stream::Compute)?);
        gpu.stream_wait(Stream::Copy, &self.pushes[0])?;
        if self.pushes.len() > self.ahead() {
            self.pushes.pop_front();
        }
        let span = self.buffers[0].first(bytes);
        self.buffers.rotate_left(1);
        uploader.prefetch(span, source)?;
        Ok(span)
    }
}
