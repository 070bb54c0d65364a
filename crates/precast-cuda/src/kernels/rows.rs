//! The kernels of `cuda/rows/`.

use super::RankedBits;
use crate::gpu::Ptr;

kernels! {
    EVALUATE_ROWS = c"evaluate_rows";
    REVERSE_ORDER = c"reverse_order";
}

arguments! {
    Group { first_thread: u32, first_row: u32, first_instance: u32, instances: u32 }
    Instance { first_row: u32, first_variable: u32, first_slot: u32 }
    EvaluateRows {
        groups: Ptr, instances: Ptr, slots: Ptr, starts: Ptr, terms: Ptr, coefficients: Ptr,
        bits: Ptr, wide: RankedBits, values: Ptr, factors: Ptr, out: Ptr,
        first_value: u32, end_value: u32, group_count: u32, rows: u32, log_domain: u32, matrix: u32,
        constants: u64,
    }
    ReverseOrder { data: Ptr, log_domain: u64 }
}
