//! The packed witness of the precast prover, and the constraint system that fills it.

mod bitmap;
mod packed;
mod run;
mod system;

pub use bitmap::{Bitmap, RankedBitmap};
pub use packed::{Value, Witness, WitnessBuilder};
pub use run::{Run, UnevenRuns};
pub use system::generate;
