//! Writes bits into a share of a bitmap, so that threads can fill one together.

use crate::Bitmap;

/// Takes bits, lowest first. Each word that they complete goes to the room, as long as that lasts.
pub(crate) struct BitWriter<'a> {
    room: std::slice::IterMut<'a, u64>,
    /// The words for which there was no room.
    rest: Bitmap,
    /// The word that is not complete yet, and how many of its bits are taken.
    word: u64,
    used: u32,
    len: usize,
}

impl<'a> BitWriter<'a> {
    /// Starts at bit `first`, which is below 64. The bits of the room from there on must be clear.
    pub(crate) fn new(room: &'a mut [u64], first: usize) -> Self {
        Self { room: room.iter_mut(), rest: Bitmap::default(), word: 0, used: first as u32, len: 0 }
    }

    /// The number of bits that it has taken.
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Appends the low `count` bits of `bits`. `count` is at most 64.
    #[inline(always)]
    pub(crate) fn push(&mut self, bits: u64, count: u32) {
        let bits = bits & u64::MAX.unbounded_shr(64 - count);
        self.word |= bits << self.used;
        if self.used + count >= 64 {
            match self.room.next() {
                Some(word) => *word |= self.word,
                None => self.rest.push(self.word, 64),
            }
            self.word = bits.unbounded_shr(64 - self.used);
        }
        self.used = (self.used + count) % 64;
        self.len += count as usize;
    }

    /// Appends `count` clear bits.
    pub(crate) fn push_zeros(&mut self, count: usize) {
        (0..count / 64).for_each(|_| self.push(0, 64));
        self.push(0, (count % 64) as u32);
    }

    /// What follows the words that went to the room.
    pub(crate) fn finish(mut self) -> Bitmap {
        self.rest.push(self.word, self.used);
        self.rest
    }
}
