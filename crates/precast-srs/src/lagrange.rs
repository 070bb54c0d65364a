//! The file of a Lagrange key, which `docs/formats.md` describes.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use crate::error::name_of;
use crate::write::{PIECE_BYTES, Partial, Piece, copy_pieces};
use crate::{Query, Srs, SrsError, VerifyingKey, file};

const MAGIC: [u8; 8] = *b"precast\x02";
/// Raise it when the layout changes, or the meaning of a point.
const VERSION: u64 = 1;
/// The magic, the version, two digests and two counts.
const HEADER_BYTES: usize = 96;
const SEAL_BYTES: usize = 16;
const POINT_BYTES: usize = Query::H.point_bytes();
/// The points under one checksum.
const BLOCK_POINTS: usize = 1 << 10;
const QUERIES: [Query; 2] = [Query::H, Query::L];

/// An open Lagrange key: H and L for `ProvingKey::with_lagrange`. Its other queries are empty.
///
/// A block of points is checked when it is first read, so opening is quick and no damage goes unnoticed.
#[derive(Debug)]
pub struct LagrangeFile {
    name: String,
    file: File,
    verifying_key: VerifyingKey,
    layout: Layout,
    /// Each block's checksum, and whether the block has been found to have it.
    blocks: Vec<(u64, AtomicBool)>,
}

/// Where things lie in a file with so many points in H and in L.
#[derive(Clone, Copy, Debug)]
struct Layout([usize; 2]);

impl Layout {
    fn blocks(self) -> usize {
        self.0.iter().map(|points| points.div_ceil(BLOCK_POINTS)).sum()
    }

    /// All that precedes the points.
    fn head_bytes(self) -> usize {
        HEADER_BYTES + 8 * self.blocks() + SEAL_BYTES
    }

    fn len(self) -> u64 {
        self.offset(Query::L, self.0[1])
    }

    fn offset(self, query: Query, point: usize) -> u64 {
        let before = if query == Query::H { 0 } else { self.0[0] };
        (self.head_bytes() + (before + point) * POINT_BYTES) as u64
    }

    /// The number of the block that holds a point.
    fn block(self, query: Query, point: usize) -> usize {
        let before = if query == Query::H { 0 } else { self.0[0].div_ceil(BLOCK_POINTS) };
        before + point / BLOCK_POINTS
    }

    /// The points of each block that holds some of `points`.
    fn blocks_over(self, query: Query, points: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let starts = (points.start / BLOCK_POINTS * BLOCK_POINTS..points.end).step_by(BLOCK_POINTS);
        starts.map(move |start| start..self.0[query as usize].min(start + BLOCK_POINTS))
    }
}

fn digest(bytes: &[u8]) -> blake2b_simd::Hash {
    blake2b_simd::Params::new().hash_length(32).hash(bytes)
}

impl LagrangeFile {
    /// Where the key of the parameters with `verifying_key` belongs: `LABEL.DIGEST.lagrange` in `folder`.
    pub fn path(folder: &Path, label: &str, verifying_key: &VerifyingKey) -> PathBuf {
        folder.join(format!("{label}.{}.lagrange", &digest(&verifying_key.to_bytes()).to_hex()[..16]))
    }

    /// Streams the H and L of `key` to `path`, as [`write_params`](crate::write_params) does parameters.
    /// `identifier` names the circuit.
    pub fn write(
        key: &dyn Srs,
        path: impl AsRef<Path>,
        identifier: &str,
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Result<(), SrsError> {
        let (path, layout) = (path.as_ref(), Layout(QUERIES.map(|query| key.points(query))));
        let failed = |cause| SrsError::Write { name: name_of(path), cause };
        let partial = Partial::create(path).map_err(failed)?;
        let pieces = QUERIES.map(|query| Piece::cut(key, query, layout.offset(query, 0), PIECE_BYTES));
        let checksums: Vec<_> = (0..layout.blocks()).map(|_| AtomicU64::new(0)).collect();
        let store = |piece: &Piece, bytes: &[u8]| {
            let blocks = layout.block(piece.query, piece.first)..;
            for (block, bytes) in blocks.zip(bytes.chunks(BLOCK_POINTS * POINT_BYTES)) {
                checksums[block].store(xxh3_64_with_seed(bytes, block as u64), Relaxed);
            }
            partial.file.write_all_at(bytes, piece.offset).map_err(failed)
        };
        copy_pieces(key, pieces.into_iter().flatten().collect(), layout.len(), &store, progress)?;

        let mut head = [MAGIC, VERSION.to_le_bytes()].concat();
        head.extend(digest(identifier.as_bytes()).as_bytes());
        head.extend(digest(&key.verifying_key().to_bytes()).as_bytes());
        head.extend(layout.0.iter().flat_map(|&points| (points as u64).to_le_bytes()));
        head.extend(checksums.into_iter().flat_map(|checksum| checksum.into_inner().to_le_bytes()));
        head.extend(xxh3_128(&head).to_le_bytes());
        partial.file.write_all_at(&head, 0).map_err(failed)?;
        partial.rename(path).map_err(failed)
    }

    /// Opens the key of the circuit that `identifier` names and of the parameters with `verifying_key`.
    /// No point is read.
    pub fn open(
        path: impl AsRef<Path>,
        identifier: &str,
        verifying_key: &VerifyingKey,
    ) -> Result<Self, SrsError> {
        let name = name_of(path.as_ref());
        let (file, len) = file::open(path.as_ref(), &name)?;
        let read = |bytes: usize| {
            let mut head = vec![0; bytes];
            file::read_at(&name, &file, 0, &mut head).map(|()| head)
        };
        let ensure = |holds: bool, reason| if holds { Ok(()) } else { Err(SrsError::damaged(&name, reason)) };
        let stale = |reason| Err(SrsError::Stale { name: name.clone(), reason });
        ensure(len >= HEADER_BYTES as u64, "it is truncated")?;
        let header = read(HEADER_BYTES)?;
        let words = header.as_chunks().0;
        ensure(words[0] == MAGIC, "it is not a Lagrange key")?;
        if u64::from_le_bytes(words[1]) != VERSION {
            return stale("it has another version of the format");
        }
        // The length bounds the counts, and so every allocation.
        let counts = [words[10], words[11]].map(u64::from_le_bytes);
        let layout = Layout(counts.map(|count| count.min(len / POINT_BYTES as u64 + 1) as usize));
        ensure(layout.len() <= len, "it is truncated")?;
        ensure(layout.len() == len, "it is longer than its counts say")?;

        let head = read(layout.head_bytes())?;
        let (sealed, seal) = head.split_at(head.len() - SEAL_BYTES);
        ensure(xxh3_128(sealed).to_le_bytes() == seal, "the checksum of its header is wrong")?;
        if digest(identifier.as_bytes()) != header[16..48] {
            return stale("it is for another circuit");
        }
        if digest(&verifying_key.to_bytes()) != header[48..80] {
            return stale("it was made from other parameters");
        }
        let checksums = sealed[HEADER_BYTES..].as_chunks().0.iter();
        let blocks = checksums.map(|&bytes| (u64::from_le_bytes(bytes), AtomicBool::new(false))).collect();
        Ok(Self { name, file, verifying_key: verifying_key.clone(), layout, blocks })
    }

    /// Reads and checks every block, even those that were sound before. `progress` is told the bytes read
    /// and the bytes in all.
    pub fn verify(&self, progress: &(dyn Fn(u64, u64) + Sync)) -> Result<(), SrsError> {
        let mut bytes = Vec::new();
        for query in QUERIES {
            for block in self.layout.blocks_over(query, 0..self.points(query)) {
                bytes.resize(block.len() * POINT_BYTES, 0);
                self.read_unchecked(query, block.start, &mut bytes)?;
                self.check(query, &block, &bytes)?;
                progress(self.layout.offset(query, block.end), self.layout.len());
            }
        }
        Ok(())
    }

    fn read_unchecked(&self, query: Query, first: usize, out: &mut [u8]) -> Result<(), SrsError> {
        file::read_at(&self.name, &self.file, self.layout.offset(query, first), out)
    }

    fn check(&self, query: Query, block: &Range<usize>, bytes: &[u8]) -> Result<(), SrsError> {
        let number = self.layout.block(query, block.start);
        let (checksum, checked) = &self.blocks[number];
        let is_sound = xxh3_64_with_seed(bytes, number as u64) == *checksum;
        checked.store(is_sound, Relaxed);
        is_sound.then_some(()).ok_or_else(|| {
            let (first, last) = (block.start, block.end - 1);
            let reason = format!(
                "{query:?} points {first} to {last} fail their checksum; run `precast params optimize` again"
            );
            SrsError::damaged(&self.name, reason)
        })
    }
}

impl Srs for LagrangeFile {
    fn name(&self) -> &str {
        &self.name
    }

    fn verifying_key(&self) -> &VerifyingKey {
        &self.verifying_key
    }

    fn points(&self, query: Query) -> usize {
        self.layout.0.get(query as usize).copied().unwrap_or(0)
    }

    fn read(&self, query: Query, first: usize, out: &mut [u8]) -> Result<(), SrsError> {
        let end = first + self.check_range(query, first, out.len())?;
        if out.is_empty() {
            return Ok(());
        }
        self.read_unchecked(query, first, out)?;
        for block in self.layout.blocks_over(query, first..end) {
            if self.blocks[self.layout.block(query, block.start)].1.load(Relaxed) {
                continue;
            }
            let bytes = block.len() * POINT_BYTES;
            if first <= block.start && block.end <= end {
                self.check(query, &block, &out[(block.start - first) * POINT_BYTES..][..bytes])?;
            } else {
                let mut whole = vec![0; bytes];
                self.read_unchecked(query, block.start, &mut whole)?;
                self.check(query, &block, &whole)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
