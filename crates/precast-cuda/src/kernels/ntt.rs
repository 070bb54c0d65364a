//! The kernels of `cuda/ntt/`.

use super::Fr;
use crate::gpu::Ptr;

kernels! {
    NTT_FORWARD = c"ntt_forward", per_block = true;
    NTT_INVERSE = c"ntt_inverse", per_block = true;
    COMBINE = c"combine";
}

arguments! {
    NttPass {
        data: Ptr, factors: Ptr, twiddles: Ptr, fine: Ptr,
        log_size: u32, first_stage: u32, stages: u32, log_columns: u32, plain: u32, differentiate: u32,
    }
    Combine { x_scale: Fr, y_scale: Fr, x: Ptr, y: Ptr }
}
