//! What a backend is given to prove: the values of one partition.

use std::sync::Arc;

use precast_pce::Rows;
use precast_witness::Witness;

/// The values of one partition. Cheap to clone.
#[derive(Clone)]
pub struct Assignment {
    witness: Arc<Witness>,
    rows: Option<Arc<Rows>>,
    needs_b1: bool,
}

impl Assignment {
    /// A witness whose rows the backend computes from the key's PCE.
    pub fn new(witness: Witness) -> Self {
        Self { witness: Arc::new(witness), rows: None, needs_b1: true }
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

    /// The witness.
    pub fn witness(&self) -> &Witness {
        &self.witness
    }

    /// The ready rows, if it has them.
    pub fn rows(&self) -> Option<&Rows> {
        self.rows.as_deref()
    }
}
