//! A stock `.params` file.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;

use precast_io::Size;

use crate::error::{UNFINISHED, name_of};
use crate::{Query, Srs, SrsError, VerifyingKey};

/// So many zero bytes in a row are never part of a list of points.
const HOLE_BYTES: u64 = 256;
/// The places at which a file is probed for holes: several in each part of a download in 16 parts.
const HOLE_PROBES: u64 = 64;

/// An open parameter file.
///
/// It is read with positioned reads and never mapped, so a file that shrinks or a disk that fails gives
/// an error and not a signal.
#[derive(Debug)]
pub struct ParamsFile {
    name: String,
    file: File,
    verifying_key: VerifyingKey,
    /// For each query, the offset of its first point and the number of points.
    queries: [(u64, usize); 5],
}

impl ParamsFile {
    /// Reads the verifying key and checks that the file holds as many points as its counts say. The
    /// points are only sampled, for the holes of an unfinished download, and anything may follow them.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, SrsError> {
        let name = name_of(path.as_ref());
        let (file, len) = open(path.as_ref(), &name)?;
        let mut cursor = Cursor::of_file(&name, &file, len);
        let refuse_hole = |offset| refuse_hole(&name, &file, offset, len);
        let verifying_key = VerifyingKey::read(&mut cursor);
        // A hole in the file reads as a bad point or as a count of zero. Look for it first, so that the error names
        // the cause.
        refuse_hole(cursor.offset)?;
        let verifying_key = verifying_key?;
        let mut queries = [(0, 0); 5];
        for query in Query::ALL {
            refuse_hole(cursor.offset)?;
            let what = format!("its {query:?} points");
            let count = cursor.count(&what)?;
            queries[query as usize] = (cursor.skip(count as u64 * query.point_bytes() as u64, &what)?, count);
        }
        let last = cursor.offset.saturating_sub(HOLE_BYTES);
        (1..=HOLE_PROBES).try_for_each(|probe| refuse_hole(last * probe / HOLE_PROBES))?;
        Ok(Self { name, file, verifying_key, queries })
    }
}

/// Fails if the file, of `len` bytes, has nothing but zeros at `offset`. Downloaders that fetch several parts
/// at once give the file its name and its full length first.
fn refuse_hole(name: &str, file: &File, offset: u64, len: u64) -> Result<(), SrsError> {
    if offset + HOLE_BYTES > len {
        return Ok(());
    }
    let mut bytes = [0; HOLE_BYTES as usize];
    read_at(name, file, offset, &mut bytes)?;
    if bytes.iter().any(|&byte| byte != 0) {
        return Ok(());
    }
    Err(SrsError::damaged(name, format!("it has a hole at byte {offset}; {UNFINISHED}")))
}

impl Srs for ParamsFile {
    fn name(&self) -> &str {
        &self.name
    }

    fn verifying_key(&self) -> &VerifyingKey {
        &self.verifying_key
    }

    fn points(&self, query: Query) -> usize {
        self.queries[query as usize].1
    }

    fn read(&self, query: Query, first: usize, out: &mut [u8]) -> Result<(), SrsError> {
        self.check_range(query, first, out.len())?;
        let offset = self.queries[query as usize].0 + (first * query.point_bytes()) as u64;
        read_at(&self.name, &self.file, offset, out)
    }
}

/// Opens a regular file and gives its length. Opening a pipe would wait for a writer.
pub(crate) fn open(path: &Path, name: &str) -> Result<(File, u64), SrsError> {
    let open = || {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let file = File::open(path)?;
        let len = file.metadata()?.len();
        Ok((file, len))
    };
    open().map_err(|cause| SrsError::read(name, cause))
}

pub(crate) fn read_at(name: &str, file: &File, offset: u64, out: &mut [u8]) -> Result<(), SrsError> {
    file.read_exact_at(out, offset).map_err(|cause| match cause.kind() {
        ErrorKind::UnexpectedEof => SrsError::damaged(name, "it was truncated after it was opened"),
        _ => SrsError::read(name, cause),
    })
}

enum Source<'a> {
    File(&'a File),
    Bytes(&'a [u8]),
}

/// Walks a file's layout. Every step is checked against the length before anything is allocated.
pub(crate) struct Cursor<'a> {
    name: &'a str,
    source: Source<'a>,
    offset: u64,
    len: u64,
}

impl<'a> Cursor<'a> {
    pub(crate) fn of_file(name: &'a str, file: &'a File, len: u64) -> Self {
        Self { name, source: Source::File(file), offset: 0, len }
    }

    pub(crate) fn of_bytes(name: &'a str, bytes: &'a [u8]) -> Self {
        Self { name, source: Source::Bytes(bytes), offset: 0, len: bytes.len() as u64 }
    }

    pub(crate) fn left(&self) -> u64 {
        self.len - self.offset
    }

    pub(crate) fn damaged(&self, reason: impl Into<String>) -> SrsError {
        SrsError::damaged(self.name, reason)
    }

    /// Names what a failed download usually leaves: nothing, or a server's error page.
    pub(crate) fn refuse_text(&self) -> Result<(), SrsError> {
        let head = self.peek(self.left().min(96) as usize)?;
        let is_text = head.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
        match head.trim_ascii_start().first() {
            None if head.is_empty() => Err(self.damaged("it is empty")),
            Some(b'<') if is_text => Err(self.damaged("it holds a web page, not parameters")),
            Some(_) if is_text => Err(self.damaged("it holds text, not parameters")),
            _ => Ok(()),
        }
    }

    /// Checks that `bytes` more are there for `what`.
    pub(crate) fn need(&self, bytes: u64, what: &str) -> Result<(), SrsError> {
        if bytes <= self.left() {
            return Ok(());
        }
        let missing = Size(bytes - self.left());
        Err(self.damaged(format!("it is truncated inside {what}, at least {missing} short")))
    }

    /// Passes over `bytes` and returns the offset at which they start.
    fn skip(&mut self, bytes: u64, what: &str) -> Result<u64, SrsError> {
        self.need(bytes, what)?;
        self.offset += bytes;
        Ok(self.offset - bytes)
    }

    pub(crate) fn take(&mut self, bytes: usize, what: &str) -> Result<Vec<u8>, SrsError> {
        self.need(bytes as u64, what)?;
        let taken = self.peek(bytes)?;
        self.offset += bytes as u64;
        Ok(taken)
    }

    /// The big-endian count that precedes a list of points.
    pub(crate) fn count(&mut self, what: &str) -> Result<usize, SrsError> {
        Ok(self.take(4, what)?.iter().fold(0, |count, &byte| count << 8 | usize::from(byte)))
    }

    fn peek(&self, bytes: usize) -> Result<Vec<u8>, SrsError> {
        let mut out = vec![0; bytes];
        match self.source {
            Source::File(file) => read_at(self.name, file, self.offset, &mut out)?,
            Source::Bytes(all) => out.copy_from_slice(&all[self.offset as usize..][..bytes]),
        }
        Ok(out)
    }
}
