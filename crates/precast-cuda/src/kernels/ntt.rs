//! The kernels of `cuda/ntt/`.

use super::RowCodes;
use crate::gpu::Ptr;

kernels! {
    NTT_FORWARD = c"ntt_forward", per_block = true;
    NTT_INVERSE = c"ntt_inverse", per_block = true;
    NTT_DERIVATIVE = c"ntt_derivative", per_block = true;
}

arguments! {
    NttTables {
        twiddles: Ptr, reducer: Ptr, small_values: Ptr, coarse: Ptr, fine: Ptr, log_fine: u32, log_size: u32,
    }
    NttPass {
        tables: NttTables, data: Ptr, other: Ptr, input: RowCodes, factors: RowCodes,
        stages: u32, stages_before: u32, log_stride: u32, log_columns: u32, finish: u32, padding: u32,
    }
}
