//! The compressed form of a circuit's matrices. GPU kernels read these tables as they are.

use std::sync::Arc;

use blstrs::Scalar;
use bytemuck::{Pod, Zeroable};

use crate::Shape;

/// One non-zero entry of a template's row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Term {
    /// [`Term::ONE`], or [`Term::SLOT`] plus an offset from the instance's first slot, or else an offset
    /// from the instance's first auxiliary variable.
    pub column: u32,
    /// An index into [`Pce::coefficients`].
    pub coefficient: u32,
}

impl Term {
    /// The column of the constant one.
    pub const ONE: u32 = u32::MAX;
    /// Marks a column as a variable from outside the block.
    pub const SLOT: u32 = 1 << 31;
}

/// A block of rows, stored once however often it occurs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Template {
    /// The number of rows in all earlier templates.
    pub first_row: u32,
    /// The rows in the block.
    pub rows: u32,
    /// The auxiliary variables that the block owns.
    pub aux: u32,
    /// The outside variables that it reads.
    pub slots: u32,
}

/// One occurrence of a template in the circuit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Instance {
    /// An index into [`Pce::templates`].
    pub template: u32,
    /// The circuit's row at which the block starts.
    pub first_row: u32,
    /// The first auxiliary variable that it owns.
    pub first_aux: u32,
    /// Where its outside variables start in [`Pce::slots`].
    pub first_slot: u32,
}

/// A pre-compiled constraint evaluator: a circuit's three matrices, with repeated blocks stored once.
///
/// Every index in it is in range, however it was obtained: kernels rely on that.
#[derive(Clone, PartialEq, Eq)]
pub struct Pce {
    pub(crate) shape: Arc<Shape>,
    pub(crate) coefficients: Vec<Scalar>,
    pub(crate) terms: Vec<Term>,
    pub(crate) starts: Vec<u32>,
    pub(crate) templates: Vec<Template>,
    pub(crate) instances: Vec<Instance>,
    pub(crate) slots: Vec<u32>,
}

impl Pce {
    /// Marks a slot as the index of an input rather than of an auxiliary variable.
    pub const INPUT: u32 = 1 << 31;

    /// The circuit's sizes and densities.
    pub fn shape(&self) -> &Arc<Shape> {
        &self.shape
    }

    /// The distinct coefficients. The first two are 1 and -1.
    pub fn coefficients(&self) -> &[Scalar] {
        &self.coefficients
    }

    /// The terms of all templates.
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// Matrix `m` of a template's row `r` is `terms[starts[i]..starts[i + 1]]`, where
    /// `i = 3 * (template.first_row + r) + m`.
    pub fn starts(&self) -> &[u32] {
        &self.starts
    }

    /// The distinct blocks.
    pub fn templates(&self) -> &[Template] {
        &self.templates
    }

    /// The blocks in the circuit's order. They tile its rows, the appended input rows included, and
    /// the variables that they own never overlap.
    pub fn instances(&self) -> &[Instance] {
        &self.instances
    }

    /// Each instance's outside variables: an auxiliary index, or [`Pce::INPUT`] plus an input's.
    /// The constant one is never among them.
    pub fn slots(&self) -> &[u32] {
        &self.slots
    }
}
