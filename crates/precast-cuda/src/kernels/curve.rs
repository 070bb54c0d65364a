//! The kernels of `cuda/curve/`.

use crate::gpu::Ptr;

kernels! {
    DECODE_G1: Decode = c"decode_g1";
    DECODE_G2: Decode = c"decode_g2";
    ENCODE_G1: Encode = c"encode_g1";
    ENCODE_G2: Encode = c"encode_g2";
    MULTIPLY_BASE_G1: MultiplyBase = c"multiply_base_g1";
    MULTIPLY_BASE_G2: MultiplyBase = c"multiply_base_g2";
    NORMALIZE_G1: Normalize = c"normalize_g1";
    NORMALIZE_G2: Normalize = c"normalize_g2";
    MULTIPLY_POINTS: MultiplyPoints = c"multiply_points";
    ADD_AND_SUBTRACT: AddAndSubtract = c"add_and_subtract";
}

arguments! {
    Decode { points: Ptr, damaged: Ptr }
    Encode { points: Ptr }
    MultiplyBase { table: Ptr, scalars: Ptr, products: Ptr, width: u64 }
    Normalize { points: Ptr, out: Ptr, count: u32, threads: u32 }
    MultiplyPoints { beta: [u64; 6], points: Ptr, scalars: Ptr, log_run: u64, log_stride: u64 }
    AddAndSubtract { points: Ptr, log_half: u64 }
}
