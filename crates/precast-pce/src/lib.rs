//! Records a bellpepper-core circuit once; stores and evaluates it.

mod pce;
mod shape;

pub use pce::{Instance, Pce, Template, Term};
pub use shape::{Density, Matrix, Rows, Shape};
