//! Derives a Lagrange key from public parameters, a piece at a time, in a folder that outlives the process.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use blstrs::G1Affine;
use precast_pce::Pce;
use precast_srs::{Point, Query, Srs, SrsError, VerifyingKey};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::passes::{Pass, Worker};
use super::workspace::{Journal, Vector, Workspace};
use crate::{PointArithmetic, ProverError, ProvingKey};

/// Raise it when the passes, their pieces or the journal change.
const VERSION: usize = 1;
/// The pieces under way at once: enough to keep a GPU busy while the others are read and written.
const THREADS: usize = 3;
/// The points of the result that one thread checks at a time.
const CHUNK: usize = 1 << 12;

/// The work of deriving one Lagrange key.
///
/// Its folder takes 480 bytes for each point of the domain. In memory it keeps 32 for each, and a few pieces.
pub struct Derivation {
    pce: Arc<Pce>,
    srs: Arc<dyn Srs>,
    workspace: Workspace,
    /// Ties the journal to this version, circuit and parameters.
    fingerprint: u64,
    journal: Journal,
}

impl Derivation {
    /// Locks `folder`, which is made if need be, and takes up the work that it holds for this key.
    pub fn open(key: &ProvingKey, folder: impl AsRef<Path>) -> Result<Self, ProverError> {
        let pce = key.pce().ok_or(ProverError::Misuse("a Lagrange key needs a PCE"))?.clone();
        let (shape, mut identity) = (pce.shape(), key.srs().verifying_key().to_bytes());
        identity.extend([VERSION, shape.rows(), shape.aux()].iter().flat_map(|&n| (n as u64).to_le_bytes()));
        let (workspace, fingerprint) = (Workspace::lock(folder.as_ref())?, xxh3_64(&identity));
        let journal = workspace.resume(fingerprint)?;
        Ok(Self { pce, srs: key.srs().clone(), workspace, fingerprint, journal })
    }

    /// Removes a derivation's files and its folder, if there is one. Fails while it is open.
    pub fn discard(folder: impl AsRef<Path>) -> Result<(), ProverError> {
        if folder.as_ref().exists() {
            Workspace::lock(folder.as_ref())?.discard()?;
        }
        Ok(())
    }

    /// The pieces that are finished, and the pieces in all.
    pub fn progress(&self) -> (u64, u64) {
        self.progress_at(&self.journal)
    }

    /// Does what is left, and tells `progress` after each piece. An error loses only the pieces under way.
    ///
    /// The key that it returns reads from the folder, and keeps it locked.
    pub fn finish(
        mut self,
        arithmetic: &dyn PointArithmetic,
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Result<Arc<dyn Srs>, ProverError> {
        while let Some(&pass) = Pass::ALL.get(self.journal.pass) {
            self.run(pass, arithmetic, progress)?;
            self.journal = Journal { pass: self.journal.pass + 1, ..Journal::default() };
        }
        // Their room goes to the key's own file.
        Pass::WEIGHTS.into_iter().try_for_each(|vector| self.workspace.remove(vector))?;
        Ok(Arc::new(Derived(self)))
    }

    fn progress_at(&self, journal: &Journal) -> (u64, u64) {
        let pieces =
            |passes| Pass::ALL.iter().take(passes).map(|pass| pass.pieces(&self.pce) as u64).sum::<u64>();
        (pieces(journal.pass) + journal.pieces.len() as u64, pieces(Pass::ALL.len()))
    }

    fn run(
        &self,
        pass: Pass,
        arithmetic: &dyn PointArithmetic,
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Result<(), ProverError> {
        let worker = Worker::new(pass, &self.pce, &*self.srs, &self.workspace, arithmetic);
        let left = (0..pass.pieces(&self.pce)).filter(|piece| !self.journal.pieces.contains(piece));
        let state = Mutex::new(Ok((left, self.journal.clone())));
        let lock = || state.lock().unwrap_or_else(PoisonError::into_inner);
        let next = || lock().as_mut().ok().and_then(|(left, _)| left.next());
        let work = || {
            while let Some(piece) = next() {
                let result = worker.run(piece);
                let mut state = lock();
                let Ok((_, journal)) = &mut *state else { return };
                journal.pieces.insert(piece);
                match result.and_then(|()| Ok(self.workspace.record(self.fingerprint, journal)?)) {
                    Ok(()) => {
                        let (done, all) = self.progress_at(journal);
                        progress(done, all);
                    }
                    Err(error) => *state = Err(error),
                }
            }
        };
        // One of a pool's own threads must not wait for others that need the pool.
        let threads = if rayon::current_thread_index().is_some() { 1 } else { THREADS };
        thread::scope(|scope| {
            (1..threads).for_each(|_| drop(scope.spawn(work)));
            work();
        });
        state.into_inner().unwrap_or_else(PoisonError::into_inner).map(drop)
    }
}

/// The key in a finished derivation's folder.
struct Derived(Derivation);

impl Srs for Derived {
    fn name(&self) -> &str {
        "the derived Lagrange key"
    }

    fn verifying_key(&self) -> &VerifyingKey {
        self.0.srs.verifying_key()
    }

    fn points(&self, query: Query) -> usize {
        let shape = self.0.pce.shape();
        match query {
            Query::H => shape.domain(),
            Query::L => shape.inputs() + shape.aux(),
            Query::A | Query::B1 | Query::B2 => 0,
        }
    }

    fn read(&self, query: Query, first: usize, out: &mut [u8]) -> Result<(), SrsError> {
        self.check_range(query, first, out.len())?;
        let vector = if query == Query::H { Vector::P } else { Vector::Y };
        out.par_chunks_mut(CHUNK * G1Affine::BYTES).enumerate().try_for_each(|(chunk, out)| {
            let places: Vec<_> = (first + chunk * CHUNK..).take(out.len() / G1Affine::BYTES).collect();
            let points = self.0.workspace.read(vector, &places)?;
            points.iter().zip(out.chunks_mut(G1Affine::BYTES)).for_each(|(point, out)| point.encode(out));
            Ok(())
        })
    }
}
