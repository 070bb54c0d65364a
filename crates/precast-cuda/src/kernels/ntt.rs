//! The kernels of `cuda/ntt/`.

use std::ffi::CStr;

use super::Ptr;
use super::RowCodes;

kernels! {
    NTT_FORWARD: NttPass = c"ntt_forward", per_block = true;
    NTT_INVERSE: NttPass = c"ntt_inverse", per_block = true;
    NTT_DERIVATIVE: NttPass = c"ntt_derivative", per_block = true;
    TENSOR_NTT_FORWARD: NttPass = c"tensor_ntt_forward", per_block = true;
    TENSOR_NTT_INVERSE: NttPass = c"tensor_ntt_inverse", per_block = true;
    TENSOR_NTT_DERIVATIVE: NttPass = c"tensor_ntt_derivative", per_block = true;
    SUBTRACT_DERIVATIVE: SubtractDerivative = c"subtract_derivative";
}

arguments! {
    TwiddleTable { quads: Ptr, matrices: Ptr }
    NttTables {
        twiddles: TwiddleTable,
        reducer: Ptr, small_values: Ptr, coarse: Ptr, fine: Ptr, log_fine: u32, log_size: u32,
    }
    NttPass {
        tables: NttTables, data: Ptr, other: Ptr, input: RowCodes, factors: RowCodes,
        stages: u32, stages_before: u32, log_stride: u32, log_columns: u32, finish: u32, padding: u32,
    }
    SubtractDerivative { minuends: Ptr, coefficients: Ptr, first: u64 }
}

constants! {
    /// The elements in a tile.
    NTT_TILE: usize = 1024, twin "Tile::SIZE";
    /// The shape of a tile on the tensor cores, and its shared memory.
    TENSOR_STAGES: u32 = 9, twin "TensorTile::STAGES";
    TENSOR_LOG_COLUMNS: u32 = 2, twin "TensorTile::LOG_COLUMNS";
    TENSOR_TILE_BYTES: u32 = 104_000, twin "sizeof(TensorTile)";
    /// The twiddles that are interleaved in their table.
    TWIDDLE_GROUP: usize = 8, twin "TwiddleTable::GROUP";
    /// The table of multiples of the modulus reaches this many times 2^255 to either side of zero.
    REDUCER_REACH: i64 = 40, twin "Reducer::REACH";
    /// What a pass does with its results.
    FINISH_CONTINUE: u32 = 0, twin "u32(Finish::Continue)";
    FINISH_STORE: u32 = 1, twin "u32(Finish::Store)";
    FINISH_MULTIPLY: u32 = 2, twin "u32(Finish::Multiply)";
    FINISH_ACCUMULATE: u32 = 3, twin "u32(Finish::Accumulate)";
    FINISH_SUBTRACT_DERIVATIVE: u32 = 4, twin "u32(Finish::SubtractDerivative)";
}

/// The dynamic shared memory that each block of a kernel takes. Only some cards have the kernels that take any.
pub(crate) fn dynamic_shared_bytes(name: &CStr) -> u32 {
    let is_tensor =
        [TENSOR_NTT_FORWARD, TENSOR_NTT_INVERSE, TENSOR_NTT_DERIVATIVE].iter().any(|k| k.name == name);
    if is_tensor { TENSOR_TILE_BYTES } else { 0 }
}
