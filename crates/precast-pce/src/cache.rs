//! A folder of compiled circuits.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use precast_io::AtomicFile;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Pce, file};

const PARTIAL: &str = "pce.partial";
/// How long a writer waits for another. It is short, because a proof is waiting and does not need the file.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// Keeps compiled circuits from one run to the next. Any number of processes may share the folder.
#[derive(Clone, Debug)]
pub struct Cache {
    dir: PathBuf,
}

impl Cache {
    /// A cache in `dir`, which is created when there is something to store.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into() }
    }

    /// The file for `identifier`. It is inside the folder whatever the identifier holds.
    pub fn path(&self, identifier: &str) -> PathBuf {
        let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        let label: String = identifier.chars().take(64).map(plain).collect();
        self.dir.join(format!("{label}-{:016x}.pce", xxh3_64(identifier.as_bytes())))
    }

    /// Loads the circuit that `identifier` names, or else calls `record` and stores the result.
    ///
    /// Only `record` can fail: a file that is damaged or stale, or cannot be written, costs a warning and
    /// a recording. The identifier must change whenever the circuit does.
    pub fn get_or_record<E>(
        &self,
        identifier: &str,
        record: impl FnOnce() -> Result<Pce, E>,
    ) -> Result<Pce, E> {
        let path = self.path(identifier);
        match load(&path, identifier) {
            Ok(pce) => return Ok(pce),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(error) => tracing::warn!("cannot use {path:?}: {error}; recording the circuit again"),
        }
        let pce = record()?;
        if let Err(error) = self.store(&path, identifier, &pce) {
            tracing::warn!("cannot write {path:?}: {error}; the next run will record the circuit again");
        }
        Ok(pce)
    }

    /// All writers use one temporary name under this lock, so killed ones leave at most one stray file.
    /// Where a folder cannot be locked, the checksum still guards against a race.
    fn lock_folder(&self) -> io::Result<Option<File>> {
        let Ok(folder) = File::open(&self.dir) else { return Ok(None) };
        let start = Instant::now();
        while let Err(TryLockError::WouldBlock) = folder.try_lock() {
            if start.elapsed() >= LOCK_TIMEOUT {
                return Err(io::Error::other("another writer holds the lock on its folder"));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(Some(folder))
    }

    fn store(&self, path: &Path, identifier: &str, pce: &Pce) -> io::Result<()> {
        fs::create_dir_all(&self.dir)?;
        let _lock = self.lock_folder()?;
        let partial = AtomicFile::named(path, PARTIAL)?;
        file::write(pce, identifier, &mut partial.file())?;
        partial.commit()
    }
}

fn load(path: &Path, identifier: &str) -> io::Result<Pce> {
    let mut source = File::open(path)?;
    let len = source.metadata()?.len();
    file::read(&mut source, len, identifier)
}
