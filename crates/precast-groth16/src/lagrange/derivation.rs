//! Derives a Lagrange key from public parameters, a piece at a time, in a folder that outlives the process.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use precast_srs::{LagrangeLayout, Srs};
use xxhash_rust::xxh3::Xxh3;

use super::passes::{Pass, Worker};
use super::plan::Plan;
use super::sources::{Derived, Sources};
use super::threads::{self, timed};
use super::workspace::{Journal, Workspace};
use crate::{LagrangeHints, PointArithmetic, ProverError, ProvingKey};

/// Raise it when the passes, their pieces or the journal change, or the way that linear variables are found.
const VERSION: usize = 4;

/// The work of deriving one Lagrange key.
///
/// Its folder takes at most 480 bytes for each point of the domain. In memory it keeps at most 32 for each, and a few pieces.
pub struct Derivation {
    sources: Sources,
    /// Ties the journal to this version, circuit, parameters and layout.
    fingerprint: u64,
    journal: Journal,
}

impl Derivation {
    /// Locks `folder`, which is made if need be, and takes up the work that it holds for this Lagrange key.
    /// Any other work there is discarded with a warning. The `hints` must fit the circuit.
    pub fn open(
        key: &ProvingKey,
        hints: &LagrangeHints,
        folder: impl AsRef<Path>,
    ) -> Result<Self, ProverError> {
        let pce = key.pce().ok_or(ProverError::Misuse("a Lagrange key needs a PCE"))?;
        let plan = Plan::new(pce, hints)?;
        let fingerprint = fingerprint(key, &plan.layout);
        let workspace = Workspace::lock(folder.as_ref())?;
        let journal = match workspace.journal(fingerprint)? {
            Some(journal) => journal,
            None => workspace.start_again()?,
        };
        Ok(Self { sources: Sources { plan, parameters: key.srs().clone(), workspace }, fingerprint, journal })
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
    /// The key that it returns reads from the folder, and keeps it locked. It is unchecked, and passes on any damage
    /// to the folder.
    pub fn finish(
        self,
        arithmetic: &dyn PointArithmetic,
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Result<Arc<dyn Srs>, ProverError> {
        self.run_passes(arithmetic, progress)?;
        Ok(Arc::new(timed("adding up the tail sums", || Derived::new(self.sources, arithmetic))?))
    }

    fn progress_at(&self, journal: &Journal) -> (u64, u64) {
        let pieces =
            |passes| Pass::ALL.iter().take(passes).map(|pass| pass.pieces(&self.sources) as u64).sum::<u64>();
        (pieces(journal.pass) + journal.pieces.len() as u64, pieces(Pass::ALL.len()))
    }

    fn run_passes(
        &self,
        arithmetic: &dyn PointArithmetic,
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Result<(), ProverError> {
        let prepare = |index| Pass::ALL.get(index).map(|&pass| Worker::new(pass, &self.sources, arithmetic));
        let mut journal = self.journal.clone();
        let mut next_worker = prepare(journal.pass);
        while let Some(worker) = next_worker {
            let next = journal.pass + 1;
            // A pass may need NTTs of the host first, and the device would stand idle for those.
            let (result, prepared) = threads::join(|| self.run(&worker, journal, progress), || prepare(next));
            result?;
            // Vectors that no later pass reads are deleted, to free disk space for those passes and for the key.
            self.sources.workspace.remove(worker.pass.last_reads(&self.sources))?;
            journal = Journal { pass: next, ..Journal::default() };
            next_worker = prepared;
        }
        Ok(())
    }

    /// Does the pieces of a pass that its `journal` lacks.
    fn run(
        &self,
        worker: &Worker,
        journal: Journal,
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Result<(), ProverError> {
        let pass = worker.pass;
        let left =
            Vec::from_iter((0..pass.pieces(&self.sources)).filter(|piece| !journal.pieces.contains(piece)));
        if left.is_empty() {
            return Ok(());
        }
        let journal = Mutex::new(journal);
        let run_piece = |buffers: &mut _, piece| {
            worker.run(piece, buffers)?;
            let mut journal = journal.lock();
            journal.pieces.insert(piece);
            self.sources.workspace.record(self.fingerprint, &journal)?;
            let (done, all) = self.progress_at(&journal);
            progress(done, all);
            Ok(())
        };
        timed(format_args!("the pass {pass:?}"), || threads::for_each(left.into_iter(), run_piece))
    }
}

/// The blocks are left out, since no pass depends on them.
fn fingerprint(key: &ProvingKey, layout: &LagrangeLayout) -> u64 {
    let shape = key.shape();
    let [in_a, in_b] = layout.constant_in_rows.map(usize::from);
    let numbers =
        [VERSION, shape.rows(), shape.aux(), layout.has_own_a.into(), in_a, in_b, layout.centre.len()];
    let mut hash = Xxh3::new();
    hash.update(&key.srs().verifying_key().to_bytes());
    for word in numbers.map(|number| number as u64).iter().chain(&layout.centre).chain(&layout.folded) {
        hash.update(&word.to_le_bytes());
    }
    hash.digest()
}
