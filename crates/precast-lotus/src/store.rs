//! The accepted calls whose answers the miner does not have yet, one in each file.
//!
//! A file is named `MINER-SECTOR-UUID.KIND`, so even a damaged one says which call to answer. It holds a line
//! with the format's version, and then the JSON-RPC request as it came.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use precast_filecoin::Kind;
use precast_io::AtomicFile;

use crate::wire::CallId;
use crate::{LotusError, Role};

const FORMAT: &str = "precast lotus call ";
const VERSION: u32 = 1;
/// The extension of a file that is still being written. Its call's id has not been returned.
const PARTIAL: &str = "partial";

/// A call in the store.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) id: CallId,
    pub(crate) kind: Kind,
}

pub(crate) struct Store {
    path: PathBuf,
    /// The folder itself, locked against other workers.
    _lock: File,
}

/// Makes a folder, with its parents, that only this user can read.
pub(crate) fn create_folder(path: &Path) -> Result<(), LotusError> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(|error| unusable(path, error))
}

fn unusable(path: &Path, reason: impl ToString) -> LotusError {
    LotusError::State { path: path.into(), reason: reason.to_string() }
}

impl Store {
    pub(crate) fn open(path: PathBuf) -> Result<Self, LotusError> {
        create_folder(&path)?;
        let folder = File::open(&path).map_err(|error| unusable(&path, error))?;
        match folder.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                return Err(unusable(&path, "another worker has it; give each its own --state-dir"));
            }
            Err(TryLockError::Error(error)) => return Err(unusable(&path, error)),
        }
        // A folder that cannot be written is found now, and not when the first call arrives.
        AtomicFile::locked(&path.join("probe")).map_err(|error| unusable(&path, error))?;
        Ok(Self { path, _lock: folder })
    }

    /// The calls that an earlier process left. Fails if a later release wrote one, since only that can answer it.
    pub(crate) fn recover(&self) -> Result<Vec<Entry>, LotusError> {
        let mut entries = Vec::new();
        for file in fs::read_dir(&self.path).map_err(|error| unusable(&self.path, error))? {
            let path = file.map_err(|error| unusable(&self.path, error))?.path();
            if path.extension().is_some_and(|extension| extension == PARTIAL) {
                fs::remove_file(&path).map_err(|error| unusable(&path, error))?;
            } else if let Some(entry) = Entry::named(&path) {
                let (version, _) = open_call(&path).map_err(|error| unusable(&path, error))?;
                if let Some(version) = version.filter(|&version| version != VERSION) {
                    let reason = format!("it has version {version}; let the release that wrote it answer it");
                    return Err(unusable(&path, reason));
                }
                entries.push(entry);
            }
        }
        Ok(entries)
    }

    /// Returns once the call would survive a loss of power.
    pub(crate) fn save(&self, entry: Entry, request: &[u8]) -> io::Result<()> {
        let saved = AtomicFile::locked(&self.path_of(entry))?;
        writeln!(saved.file(), "{FORMAT}{VERSION}")?;
        saved.commit_with(request)
    }

    /// The request that was saved.
    pub(crate) fn load(&self, entry: Entry) -> io::Result<Vec<u8>> {
        let (_, mut rest) = open_call(&self.path_of(entry))?;
        let mut request = Vec::new();
        rest.read_to_end(&mut request)?;
        Ok(request)
    }

    /// If a loss of power undoes this, the miner gets the answer again, which does no harm.
    pub(crate) fn remove(&self, entry: Entry) -> io::Result<()> {
        fs::remove_file(self.path_of(entry))
    }

    pub(crate) fn path_of(&self, entry: Entry) -> PathBuf {
        self.path.join(format!("{}.{}", entry.id, entry.kind))
    }
}

impl Entry {
    fn named(path: &Path) -> Option<Self> {
        let (id, kind) = path.file_name()?.to_str()?.split_once('.')?;
        let kind = kind.parse().ok().filter(|kind| Role::Sealing.kinds().contains(kind))?;
        Some(Self { id: CallId::parse(id)?, kind })
    }
}

/// A file's version, unless its first line is damaged, and the rest of it.
fn open_call(path: &Path) -> io::Result<(Option<u32>, BufReader<File>)> {
    let mut file = BufReader::new(File::open(path)?);
    let mut line = Vec::new();
    file.read_until(b'\n', &mut line)?;
    let version = str::from_utf8(&line).ok().and_then(|line| line.strip_prefix(FORMAT)?.trim().parse().ok());
    Ok((version, file))
}
