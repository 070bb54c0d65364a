//! What a backend is given to prove: the values of one partition.

use std::sync::{Arc, OnceLock};

use precast_pce::Rows;
use precast_witness::{Outline, Witness};

/// The values of one partition. Cheap to clone.
#[derive(Clone)]
pub struct Assignment {
    /// Empty until it is asked for, if there is an outline.
    witness: Arc<OnceLock<Witness>>,
    outline: Option<Arc<Outline>>,
    rows: Option<Arc<Rows>>,
    needs_b1: bool,
}

impl Assignment {
    /// A witness whose rows the backend computes from the key's PCE.
    pub fn new(witness: Witness) -> Self {
        Self { witness: Arc::new(witness.into()), outline: None, rows: None, needs_b1: true }
    }

    /// A witness whose wide values the backend computes. Any backend takes it, but only one that
    /// [completes outlines](crate::Backend::completes_outlines) gains by it. One that finds a requirement of the
    /// outline broken may stop early, with any sums: no proof of that witness is valid.
    pub fn outlined(outline: Outline) -> Self {
        Self { witness: Arc::default(), outline: Some(Arc::new(outline)), rows: None, needs_b1: true }
    }

    /// A witness with rows that were evaluated during synthesis.
    pub fn with_rows(witness: Witness, rows: Rows) -> Self {
        Self { rows: Some(Arc::new(rows)), ..Self::new(witness) }
    }

    /// Says that the proof will come from [`assemble_without_b1`](crate::assemble_without_b1). A backend may then
    /// leave any point in [`Sums::b1`](crate::Sums::b1).
    #[must_use]
    pub fn without_b1(self) -> Self {
        Self { needs_b1: false, ..self }
    }

    /// Whether the sum over B in G1 is wanted.
    pub fn needs_b1(&self) -> bool {
        self.needs_b1
    }

    /// The witness. If there is an [outline](Self::outline), the first call completes it on the current rayon pool.
    pub fn witness(&self) -> &Witness {
        if let Some(witness) = self.witness.get() {
            return witness;
        }
        // Outside the cell's lock: while this thread waits for rayon, it may take on a task that calls this again.
        let witness = self.outline().expect("it has a witness or an outline").complete();
        self.witness.get_or_init(|| witness)
    }

    /// The outline, if it was made from one.
    pub fn outline(&self) -> Option<&Outline> {
        self.outline.as_deref()
    }

    /// The numbers of inputs and of auxiliary variables.
    pub(crate) fn counts(&self) -> (usize, usize) {
        match self.outline() {
            Some(outline) => (outline.inputs().len(), outline.bits().len()),
            None => (self.witness().inputs().len(), self.witness().aux_len()),
        }
    }

    /// The ready rows, if it has them.
    pub fn rows(&self) -> Option<&Rows> {
        self.rows.as_deref()
    }
}
