//! The folder in which a derivation keeps its vectors of points, and the journal of what they hold.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use precast_io::AtomicFile;
use precast_srs::SrsError;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::arithmetic::G1_BYTES;
use super::threads::{self, timed};

const JOURNAL: &str = "journal";
const NEXT_JOURNAL: &str = "journal.partial";

/// The files of points in the folder.
#[derive(Clone, Copy, Debug)]
pub(super) enum Vector {
    /// The key's H.
    P,
    /// `W_A` and `W_C`.
    A,
    C,
    /// Work in progress. In the end X holds `W_B`, and Y a point of L for every variable.
    X,
    Y,
    /// L and A without the linear variables.
    FoldedL,
    FoldedA,
}

impl Vector {
    const ALL: [Self; 7] = [Self::P, Self::A, Self::C, Self::X, Self::Y, Self::FoldedL, Self::FoldedA];

    /// Where each matrix's weights are in the end.
    pub(super) const WEIGHTS: [Self; 3] = [Self::A, Self::X, Self::C];

    fn name(self) -> &'static str {
        ["p.points", "a.points", "c.points", "x.points", "y.points", "folded-l.points", "folded-a.points"]
            [self as usize]
    }
}

/// How far a derivation is: all earlier passes are finished, and these pieces of this one.
#[derive(Clone, Default)]
pub(super) struct Journal {
    pub(super) pass: usize,
    pub(super) pieces: BTreeSet<usize>,
}

/// The folder, locked.
pub(super) struct Workspace {
    path: PathBuf,
    folder: File,
    /// Whether a vector was found damaged. Pieces that end after that must not bring the journal back.
    is_spoiled: Mutex<bool>,
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> SrsError {
    move |cause| SrsError::Write { name: format!("{path:?}"), cause }
}

impl Workspace {
    /// Makes the folder if need be. Fails if another process has it.
    pub(super) fn lock(path: &Path) -> Result<Self, SrsError> {
        let lock = || {
            fs::create_dir_all(path)?;
            let folder = File::open(path)?;
            match folder.try_lock() {
                // The process that held the lock may have removed this folder meanwhile.
                Ok(()) if path.metadata()?.ino() == folder.metadata()?.ino() => Ok(folder),
                Err(TryLockError::Error(cause)) => Err(cause),
                _ => Err(io::Error::other("another process is deriving this key")),
            }
        };
        Ok(Self {
            folder: lock().map_err(cannot_write(path))?,
            path: path.to_owned(),
            is_spoiled: Mutex::new(false),
        })
    }

    /// The journal, if the derivation with this fingerprint left one.
    pub(super) fn journal(&self, fingerprint: u64) -> Result<Option<Journal>, SrsError> {
        let path = self.path.join(JOURNAL);
        let bytes = match fs::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(|cause| SrsError::Read { name: format!("{path:?}"), cause })?,
        };
        let sealed = bytes.split_last_chunk();
        let sound =
            sealed.filter(|(body, seal)| xxh3_64_with_seed(body, fingerprint).to_le_bytes() == **seal);
        if let Some([pass, pieces @ ..]) = sound.map(|(body, _)| body.as_chunks().0) {
            let number = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes) as usize;
            return Ok(Some(Journal { pass: number(pass), pieces: pieces.iter().map(number).collect() }));
        }
        Ok(None)
    }

    /// Removes a journal that is of no use, before the vectors that it speaks of are overwritten.
    pub(super) fn start_again(&self) -> Result<Journal, SrsError> {
        let path = self.path.join(JOURNAL);
        if path.exists() {
            tracing::warn!("{path:?} is damaged, or from another derivation or release; discarding its work");
            self.forget()?;
        }
        Ok(Journal::default())
    }

    /// Replaces the journal. It is on the disk when this returns, so the next pass may overwrite what
    /// the last one read.
    pub(super) fn record(&self, fingerprint: u64, journal: &Journal) -> Result<(), SrsError> {
        let is_spoiled = self.is_spoiled.lock();
        if *is_spoiled {
            return Ok(());
        }
        let numbers = [&journal.pass].into_iter().chain(&journal.pieces);
        let mut bytes: Vec<_> = numbers.flat_map(|&number| (number as u64).to_le_bytes()).collect();
        bytes.extend(xxh3_64_with_seed(&bytes, fingerprint).to_le_bytes());
        let path = self.path.join(JOURNAL);
        let file = AtomicFile::named(&path, NEXT_JOURNAL);
        file.and_then(|file| file.commit_with(&bytes)).map_err(cannot_write(&path))
    }

    /// Makes the next run start from nothing.
    fn forget(&self) -> Result<(), SrsError> {
        self.remove_file(JOURNAL)?;
        self.folder.sync_all().map_err(cannot_write(&self.path))
    }

    /// Freeing a file's pages takes seconds, so they all go at once.
    pub(super) fn remove(&self, vectors: &[Vector]) -> Result<(), SrsError> {
        if vectors.is_empty() {
            return Ok(());
        }
        let remove = || threads::for_each(vectors.iter(), |(), vector| self.remove_file(vector.name()));
        timed(format_args!("removing {vectors:?}"), remove)
    }

    /// Removes our files, and the folder if that leaves it empty.
    pub(super) fn discard(self) -> Result<(), SrsError> {
        self.forget()?;
        self.remove_file(NEXT_JOURNAL)?;
        self.remove(&Vector::ALL)?;
        match fs::remove_dir(&self.path) {
            Err(cause) if cause.kind() != ErrorKind::DirectoryNotEmpty => {
                Err(cannot_write(&self.path)(cause))
            }
            _ => Ok(()),
        }
    }

    fn remove_file(&self, name: &str) -> Result<(), SrsError> {
        let path = self.path.join(name);
        match fs::remove_file(&path) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(cannot_write(&path)(cause)),
            _ => Ok(()),
        }
    }

    pub(super) fn open(&self, vector: Vector) -> Result<VectorFile<'_>, SrsError> {
        let path = self.path.join(vector.name());
        let file = File::open(&path).map_err(|cause| self.cannot_read(&path, cause))?;
        Ok(VectorFile { workspace: self, path, file })
    }

    fn cannot_read(&self, path: &Path, cause: io::Error) -> SrsError {
        match cause.kind() {
            ErrorKind::NotFound => self.damaged(path, "it is gone"),
            ErrorKind::UnexpectedEof => self.damaged(path, "it is truncated"),
            _ => SrsError::Read { name: format!("{path:?}"), cause },
        }
    }

    fn damaged(&self, path: &Path, what: &str) -> SrsError {
        *self.is_spoiled.lock() = true;
        let reason = format!("{what}; the next run starts again");
        self.forget().err().unwrap_or(SrsError::Damaged { name: format!("{path:?}"), reason })
    }

    /// Stores encoded `points` at `places`. They are on the disk when this returns.
    pub(super) fn write(&self, vector: Vector, places: &[usize], mut points: &[u8]) -> Result<(), SrsError> {
        let path = self.path.join(vector.name());
        let mut write = || {
            let file = File::options().write(true).create(true).truncate(false).open(&path)?;
            for run in places.chunk_by(|a, b| a + 1 == *b) {
                let (bytes, later) = points.split_at(run.len() * G1_BYTES);
                file.write_all_at(bytes, (run[0] * G1_BYTES) as u64)?;
                points = later;
            }
            file.sync_data()
        };
        write().map_err(cannot_write(&path))
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is just starting has a copy of the handle.
        let _ = self.folder.unlock();
    }
}

/// A vector that is open for reading. It has no checksums: neither a flipped bit nor a hole is on the curve.
pub(super) struct VectorFile<'a> {
    workspace: &'a Workspace,
    path: PathBuf,
    file: File,
}

impl VectorFile<'_> {
    /// Fills `out` with the encoded points from `first` on.
    pub(super) fn read(&self, first: usize, out: &mut [u8]) -> Result<(), SrsError> {
        let read = self.file.read_exact_at(out, (first * G1_BYTES) as u64);
        read.map_err(|cause| self.workspace.cannot_read(&self.path, cause))
    }

    /// Gives up the folder's work, and returns the error that says `what` is wrong.
    pub(super) fn damaged(&self, what: &str) -> SrsError {
        self.workspace.damaged(&self.path, what)
    }
}
