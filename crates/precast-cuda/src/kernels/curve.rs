//! The kernels of `cuda/curve/`.

use super::Ptr;

kernels! {
    DECODE_G1: Decode = c"decode_g1";
    DECODE_G2: Decode = c"decode_g2";
    ENCODE_G1: Encode = c"encode_g1";
    ENCODE_G2: Encode = c"encode_g2";
    MULTIPLY_BASE_G1: MultiplyBase = c"multiply_base_g1";
    MULTIPLY_BASE_G2: MultiplyBase = c"multiply_base_g2";
    NORMALIZE_G1: Normalize = c"normalize_g1";
    NORMALIZE_G2: Normalize = c"normalize_g2";
    ADD_ROWS_G1: AddRows = c"add_rows_g1";
    ADD_ROWS_G2: AddRows = c"add_rows_g2";
    MULTIPLY_POINTS: MultiplyPoints = c"multiply_points";
    TURN_POINTS: TurnPoints = c"turn_points";
    FIND_OUTSIDE_GROUP: FindOutsideGroup = c"find_outside_group";
    TABULATE_MULTIPLES: TabulateMultiples = c"tabulate_multiples";
    ADD_MULTIPLES: AddMultiples = c"add_multiples";
    ADD_AND_SUBTRACT: AddAndSubtract = c"add_and_subtract";
}

arguments! {
    Decode { points: Ptr, damaged: Ptr }
    Encode { points: Ptr }
    MultiplyBase { table: Ptr, scalars: Ptr, products: Ptr, width: u64 }
    Normalize { points: Ptr, out: Ptr, count: u32, threads: u32 }
    AddRows { points: Ptr, sums: Ptr, rows: u32, row_length: u32 }
    SplitScalar { digits: [u8; 48], length: u32 }
    Walk { steps: u32, stops: u32 }
    Elements { points: Ptr, log_count: u64, log_length: u64, log_stride: u64 }
    ElementFactor { scalar: SplitScalar, element: u32 }
    MultiplyPoints { beta: [u64; 6], elements: Elements, factors: Ptr, walk: Walk }
    TurnPoints { beta: [u64; 6], elements: Elements, turned: Ptr, is_negative: u64 }
    FindOutsideGroup { beta: [u64; 6], points: Ptr, found: Ptr }
    TabulateMultiples { beta: [u64; 6], points: Ptr, tables: Ptr, walk: Walk, padding: u64 }
    IndexedTerm { table: u32, scalar: u32 }
    TermRange { sum: u32, start: u32, end: u32, digits: u32 }
    AddMultiples { tables: Ptr, scalars: Ptr, terms: Ptr, ranges: Ptr, sums: Ptr }
    AddAndSubtract { points: Ptr, log_half: u64 }
}

constants! {
    SKIP_SHIFT: u32 = 6, twin "SplitScalar::SKIP_SHIFT";
    TABLE_BYTES: usize = 34 * 48, twin "sizeof(DigitMultiples)";
}
