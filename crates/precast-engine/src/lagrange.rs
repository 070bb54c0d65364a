//! The Lagrange keys in the cache folder. A circuit proves without one, so a bad key costs a warning.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use precast_filecoin::CircuitId;
use precast_groth16::ProvingKey;
use precast_pipeline::Stamp;
use precast_srs::{LagrangeFile, LagrangeLayout, Query, Srs, SrsError, VerifyingKey};

/// Why a file that opened well is not to be used again.
type DistrustReason = Arc<OnceLock<String>>;

pub(crate) struct LagrangeKeys {
    folder: PathBuf,
    /// The file that each circuit opened last.
    opened: Mutex<BTreeMap<CircuitId, Opened>>,
}

#[derive(Clone)]
struct Opened {
    /// It changes when the file is replaced or repaired.
    stamp: Stamp,
    key: Weak<MonitoredKey>,
    distrust: DistrustReason,
}

impl LagrangeKeys {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, opened: Mutex::default() }
    }

    fn path(&self, circuit: CircuitId, verifying_key: &VerifyingKey) -> PathBuf {
        LagrangeFile::path(&self.folder, &circuit.to_string(), verifying_key)
    }

    /// The circuit's keys for any parameters, in a fixed order.
    pub(crate) fn files(&self, circuit: CircuitId) -> Vec<PathBuf> {
        let prefix = format!("{circuit}.");
        let is_key = |name: &str| name.starts_with(&prefix) && name.ends_with(".lagrange");
        let entries = self.folder.read_dir().into_iter().flatten().flatten();
        let keys = entries.filter(|entry| is_key(&entry.file_name().to_string_lossy()));
        let mut paths: Vec<_> = keys.map(|entry| entry.path()).collect();
        paths.sort_unstable();
        paths
    }

    /// Whether there is a key for these parameters, and it opens.
    pub(crate) fn opens(&self, circuit: CircuitId, verifying_key: &VerifyingKey) -> bool {
        LagrangeFile::open(self.path(circuit, verifying_key), &circuit.identifier(), verifying_key).is_ok()
    }

    /// `plain` with the circuit's key, or `None` if it has none. Whoever made a key expects it to be used, so
    /// one that cannot be is an error.
    pub(crate) fn attach(
        &self,
        circuit: CircuitId,
        plain: &ProvingKey,
    ) -> Result<Option<ProvingKey>, String> {
        let path = self.path(circuit, plain.srs().verifying_key());
        if let Some(key) = self.open(circuit, &path, plain)? {
            tracing::info!(%circuit, "using the Lagrange key {path:?}");
            return Ok(Some(key));
        }
        let Some(other) = self.files(circuit).pop() else { return Ok(None) };
        Err(format!("{other:?} was made from other parameters; run `precast params optimize {circuit}`"))
    }

    /// Checks all of the key after invalid proofs. Even a key with the right checksums may be wrong, so the
    /// circuit's next load goes without it, and then shows whether the device is at fault.
    pub(crate) fn audit(&self, circuit: CircuitId) -> Result<(), SrsError> {
        let Some(key) = self.last(circuit).and_then(|opened| opened.key.upgrade()) else { return Ok(()) };
        key.watch(key.file.verify(&|_, _| ()))?;
        key.distrust.get_or_init(|| {
            format!(
                "proofs with {} were invalid; delete it, and run `precast params optimize {circuit}`",
                key.name()
            )
        });
        Ok(())
    }

    fn last(&self, circuit: CircuitId) -> Option<Opened> {
        self.opened.lock().unwrap_or_else(PoisonError::into_inner).get(&circuit).cloned()
    }

    fn open(
        &self,
        circuit: CircuitId,
        path: &Path,
        plain: &ProvingKey,
    ) -> Result<Option<ProvingKey>, String> {
        let stamp = match path.metadata() {
            Ok(_) => Stamp::of([path]),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            Err(error) => return Err(format!("cannot read {path:?}: {error}")),
        };
        let last = self.last(circuit).filter(|last| last.stamp == stamp);
        if let Some(distrust) = last.and_then(|last| last.distrust.get().cloned()) {
            return Err(distrust);
        }
        let remedy =
            |error: &dyn std::error::Error| format!("{error}; run `precast params optimize {circuit}`");
        let file = LagrangeFile::open(path, &circuit.identifier(), plain.srs().verifying_key());
        let key = Arc::new(MonitoredKey {
            file: file.map_err(|error| remedy(&error))?,
            distrust: DistrustReason::default(),
        });
        let opened = Opened { stamp, key: Arc::downgrade(&key), distrust: key.distrust.clone() };
        self.opened.lock().unwrap_or_else(PoisonError::into_inner).insert(circuit, opened);
        plain.clone().with_lagrange(key).map(Some).map_err(|error| remedy(&error))
    }
}

/// A key that remembers having failed.
struct MonitoredKey {
    file: LagrangeFile,
    distrust: DistrustReason,
}

impl MonitoredKey {
    fn watch(&self, result: Result<(), SrsError>) -> Result<(), SrsError> {
        result.inspect_err(|error| {
            self.distrust.get_or_init(|| error.to_string());
        })
    }
}

impl Srs for MonitoredKey {
    fn name(&self) -> &str {
        self.file.name()
    }

    fn verifying_key(&self) -> &VerifyingKey {
        self.file.verifying_key()
    }

    fn lagrange_layout(&self) -> Option<&LagrangeLayout> {
        self.file.lagrange_layout()
    }

    fn points(&self, query: Query) -> usize {
        self.file.points(query)
    }

    fn read(&self, query: Query, first: usize, out: &mut [u8]) -> Result<(), SrsError> {
        self.watch(self.file.read(query, first, out))
    }
}
