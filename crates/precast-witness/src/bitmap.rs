//! Bit vectors, with and without constant-time counting.

use crate::run::prefer_huge_pages;

/// A growable bit vector. Bit `i` is bit `i % 64` of word `i / 64`; bits past the end are zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bitmap {
    words: Vec<u64>,
    len: usize,
}

impl Bitmap {
    /// A bitmap of `len` clear bits.
    pub fn zeros(len: usize) -> Self {
        Self { words: vec![0; len.div_ceil(64)], len }
    }

    /// The number of bits.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no bits at all.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The backing words.
    pub fn words(&self) -> &[u64] {
        &self.words
    }

    /// The same, for a writer that leaves the bits past the end clear.
    pub(crate) fn words_mut(&mut self) -> &mut [u64] {
        &mut self.words
    }

    /// Bit `index`, which must be in range.
    #[inline]
    pub fn get(&self, index: usize) -> bool {
        debug_assert!(index < self.len);
        self.words[index / 64] >> (index % 64) & 1 == 1
    }

    /// Sets bit `index`, which must be in range.
    #[inline]
    pub fn set(&mut self, index: usize) {
        assert!(index < self.len);
        self.words[index / 64] |= 1 << (index % 64);
    }

    /// Appends the low `count` bits of `bits`, lowest first. `count` is at most 64.
    #[inline]
    pub fn push(&mut self, bits: u64, count: u32) {
        debug_assert!(count <= 64);
        if count == 0 {
            return;
        }
        let bits = bits & (u64::MAX >> (64 - count));
        let used = (self.len % 64) as u32;
        match self.words.last_mut() {
            Some(last) if used != 0 => {
                *last |= bits << used;
                if used + count > 64 {
                    self.words.push(bits >> (64 - used));
                }
            }
            _ => self.words.push(bits),
        }
        self.len += count as usize;
    }

    /// Appends all of `other`.
    pub fn append(&mut self, other: &Self) {
        let used = self.len % 64;
        self.len += other.len;
        match (self.words.last_mut(), &other.words[..]) {
            (Some(last), words @ [first, ..]) if used != 0 => {
                *last |= first << used;
                self.words.extend(words.windows(2).map(|pair| pair[0] >> (64 - used) | pair[1] << used));
                if self.words.len() < self.len.div_ceil(64) {
                    self.words.push(words[words.len() - 1] >> (64 - used));
                }
            }
            (_, words) => self.words.extend_from_slice(words),
        }
    }

    /// Makes room for `count` more bits.
    pub(crate) fn reserve(&mut self, count: usize) {
        self.words.reserve_exact((self.len + count).div_ceil(64) - self.words.len());
        prefer_huge_pages(self.words.spare_capacity_mut());
    }

    /// Appends clear bits until there are `len` bits, which is at least as many as there are.
    pub(crate) fn pad_to(&mut self, len: usize) {
        debug_assert!(len >= self.len);
        self.words.resize(len.div_ceil(64), 0);
        self.len = len;
    }

    /// Appends `count` set bits.
    pub(crate) fn push_ones(&mut self, count: usize) {
        (0..count / 64).for_each(|_| self.push(u64::MAX, 64));
        self.push(u64::MAX, (count % 64) as u32);
    }

    /// The positions of the set bits, ascending.
    pub fn ones(&self) -> impl Iterator<Item = usize> + '_ {
        self.words.iter().enumerate().flat_map(|(i, &word)| {
            std::iter::successors(Some(word), |w| Some(w & w.wrapping_sub(1)))
                .take_while(|&w| w != 0)
                .map(move |w| 64 * i + w.trailing_zeros() as usize)
        })
    }
}

/// A frozen [`Bitmap`] of fewer than 2^32 set bits that counts them in constant time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RankedBitmap {
    bits: Bitmap,
    ranks: Vec<u32>,
}

impl RankedBitmap {
    /// Indexes `bits`.
    pub fn new(bits: Bitmap) -> Self {
        let mut ranks = Vec::with_capacity(bits.words.len() + 1);
        prefer_huge_pages(ranks.spare_capacity_mut());
        let mut total = 0u32;
        ranks.push(0);
        for word in &bits.words {
            total = total.checked_add(word.count_ones()).expect("fewer than 2^32 set bits");
            ranks.push(total);
        }
        Self { bits, ranks }
    }

    /// The bits themselves.
    pub fn bits(&self) -> &Bitmap {
        &self.bits
    }

    /// For each word the number of set bits before it, then the total.
    pub fn ranks(&self) -> &[u32] {
        &self.ranks
    }

    /// The number of set bits.
    pub fn count(&self) -> usize {
        self.ranks[self.ranks.len() - 1] as usize
    }

    /// The number of set bits before `index`, which is at most the length.
    #[inline]
    pub fn rank(&self, index: usize) -> usize {
        let word = self.bits.words.get(index / 64).copied().unwrap_or(0);
        (self.ranks[index / 64] + (word & ((1 << (index % 64)) - 1)).count_ones()) as usize
    }

    /// The position of the set bit that has `rank` set bits before it, or the length if there is none.
    pub fn select(&self, rank: usize) -> usize {
        if rank >= self.count() {
            return self.bits.len;
        }
        let word = self.ranks.partition_point(|&before| before as usize <= rank) - 1;
        let mut bits = self.bits.words[word];
        for _ in self.ranks[word] as usize..rank {
            bits &= bits - 1;
        }
        64 * word + bits.trailing_zeros() as usize
    }
}
