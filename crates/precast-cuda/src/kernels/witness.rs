//! The kernel of `cuda/witness/`.

use crate::gpu::Ptr;

kernels! {
    RUN_PROGRAM = c"run_program";
}

arguments! {
    Instruction { kind: u8, to: u8, bit: u8, padding: u8, a: u32, b: u32, c: u32 }
    Call { selector: u64, first_seed: u32, first_output: u32 }
    RunProgram {
        instructions: Ptr, constants: Ptr, calls: Ptr, seeds: Ptr, out: Ptr, broken: Ptr,
        length: u32, outputs: u32, first_value: u32, end_value: u32,
    }
}
