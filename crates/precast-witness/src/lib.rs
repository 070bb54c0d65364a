//! The packed witness of the precast prover, and the constraint system that fills it.

mod bit_writer;
mod bitmap;
mod outline;
mod packed;
mod program;
mod run;
mod system;

pub use bitmap::{Bitmap, RankedBitmap};
pub use outline::{Call, Outline, OutlineBuilder};
pub use packed::{Value, Witness, WitnessBuilder};
pub use program::{Instruction, Operand, Program, ProgramBuilder};
pub use run::{Run, UnevenRuns};
pub use system::generate;
