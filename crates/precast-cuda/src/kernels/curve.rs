//! The kernels of `cuda/curve/`.

use crate::gpu::Ptr;

kernels! {
    DECODE_G1 = c"decode_g1";
    DECODE_G2 = c"decode_g2";
    ENCODE_G1 = c"encode_g1";
    ENCODE_G2 = c"encode_g2";
    MULTIPLY_BASE_G1 = c"multiply_base_g1";
    MULTIPLY_BASE_G2 = c"multiply_base_g2";
    NORMALIZE_G1 = c"normalize_g1";
    NORMALIZE_G2 = c"normalize_g2";
    MULTIPLY_POINTS = c"multiply_points";
    ADD_AND_SUBTRACT = c"add_and_subtract";
}

arguments! {
    Decode { points: Ptr, damaged: Ptr }
    Encode { points: Ptr }
    MultiplyBase { table: Ptr, scalars: Ptr, products: Ptr, width: u64 }
    Normalize { points: Ptr, out: Ptr, count: u32, threads: u32 }
    MultiplyPoints { beta: [u64; 6], points: Ptr, scalars: Ptr, log_run: u64, log_stride: u64 }
    AddAndSubtract { points: Ptr, log_half: u64 }
}
