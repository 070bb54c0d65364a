//! The kernels' names and arguments. Each struct is the twin of the one of its name under `cuda/`, which
//! documents the fields.

use std::ffi::CStr;

use bytemuck::{Pod, Zeroable};

use crate::gpu::Ptr;

/// An entry point in `cuda/kernels.cu`.
#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    pub(crate) name: &'static CStr,
    /// Whether a launch counts blocks rather than threads.
    pub(crate) per_block: bool,
}

macro_rules! kernels {
    ($($constant:ident = $name:literal $(, per_block = $per_block:literal)?;)*) => {
        $(pub(crate) const $constant: Kernel = Kernel { name: $name, per_block: false $(|| $per_block)? };)*
        /// The names of the kernels that proving and setup use.
        pub(crate) const ALL: &[&CStr] = &[$($name),*];
    };
}

kernels! {
    EVALUATE_ROWS = c"evaluate_rows";
    REVERSE_ORDER = c"reverse_order";
    NTT_FORWARD = c"ntt_forward", per_block = true;
    NTT_INVERSE = c"ntt_inverse", per_block = true;
    COMBINE = c"combine";
    DENSE_KEYS = c"dense_keys";
    WIDE_KEYS = c"wide_keys";
    BIT_KEYS = c"bit_keys";
    COUNT_KEYS = c"count_keys";
    SUM_COUNTS = c"sum_counts";
    SPREAD_COUNTS = c"spread_counts";
    SCATTER_KEYS = c"scatter_keys";
    ACCUMULATE_G1 = c"accumulate_g1";
    ACCUMULATE_G2 = c"accumulate_g2";
    MERGE_CARRIES_G1 = c"merge_carries_g1";
    MERGE_CARRIES_G2 = c"merge_carries_g2";
    REDUCE_BUCKETS_G1 = c"reduce_buckets_g1";
    REDUCE_BUCKETS_G2 = c"reduce_buckets_g2";
    SELECT_BUCKETS_G1 = c"select_buckets_g1";
    SELECT_BUCKETS_G2 = c"select_buckets_g2";
    SORT_TILES = c"sort_tiles", per_block = true;
    COUNT_BINS = c"count_bins", per_block = true;
    PLAN_ROUNDS = c"plan_rounds";
    PLACE_BINS = c"place_bins", per_block = true;
    SEED_BUCKETS = c"seed_buckets";
    ADD_ROUNDS = c"add_rounds";
    REDUCE_AFFINE_BUCKETS = c"reduce_affine_buckets";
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

/// A scalar in Montgomery form.
pub(crate) type Fr = [u64; 4];

macro_rules! arguments {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Clone, Copy, Pod, Zeroable)]
        #[repr(C)]
        pub(crate) struct $name { $(pub(crate) $field: $type),* }
    )*};
}

arguments! {
    RankedBits { words: Ptr, ranks: Ptr }
    Group { first_thread: u32, first_row: u32, first_instance: u32, instances: u32 }
    Instance { first_row: u32, first_variable: u32, first_slot: u32 }
    EvaluateRows {
        groups: Ptr, instances: Ptr, slots: Ptr, starts: Ptr, terms: Ptr, coefficients: Ptr,
        bits: Ptr, wide: RankedBits, values: Ptr, factors: Ptr, out: Ptr,
        first_value: u32, end_value: u32, group_count: u32, rows: u32, log_domain: u32, matrix: u32,
        constants: u64,
    }
    ReverseOrder { data: Ptr, log_domain: u64 }

    NttPass {
        data: Ptr, factors: Ptr, twiddles: Ptr, fine: Ptr,
        log_size: u32, first_stage: u32, stages: u32, log_columns: u32, plain: u32, differentiate: u32,
    }
    Combine { x_scale: Fr, y_scale: Fr, x: Ptr, y: Ptr }

    Digits { keys: Ptr, stride: u32, first_bucket: u32, windows: u32, width: u32, wider: u32, padding: u32 }
    DenseKeys { digits: Digits, scalars: Ptr }
    QueryChunk { used: RankedBits, first_variable: u32, first_point: u32 }
    WideKeys {
        digits: Digits, chunk: QueryChunk, wide: RankedBits, values: Ptr, points: Ptr,
        first_value: u32, end_value: u32,
    }
    BitKeys { chunk: QueryChunk, bits: Ptr, keys: Ptr, stride: u32, partitions: u32, buckets: u32, padding: u32 }
    CountKeys { keys: Ptr, counts: Ptr }
    SumCounts { counts: Ptr, totals: Ptr }
    SpreadCounts { counts: Ptr, before: Ptr }
    ScatterKeys { keys: Ptr, points: Ptr, cursors: Ptr, entries: Ptr, stride: u64 }
    Accumulate {
        points: Ptr, entries: Ptr, ends: Ptr, buckets: Ptr, carry_keys: Ptr, carries: Ptr,
        bucket_count: u32, threads: u32,
    }
    MergeCarries { keys: Ptr, carries: Ptr, buckets: Ptr, next_keys: Ptr, next_carries: Ptr, count: u64 }
    ReduceBuckets { sums: Ptr, moments: Ptr, next_sums: Ptr, next_moments: Ptr, fan: u32, log_span: u32 }
    SelectBuckets { buckets: Ptr, sums: Ptr, fan: u32, threads_per_partition: u32 }

    Tiles {
        keys: Ptr, segments: Ptr, tiles: u32, scalars: u32,
        wider: u32, log_group_bins: u32, log_bin: u32, padding: u32,
    }
    CountBins { tiles: Tiles, places: Ptr, peers: Ptr, census: Ptr, crowded: Ptr }
    PlanRounds { census: Ptr, rounds: Ptr }
    PlaceBins { tiles: Tiles, places: Ptr, peers: Ptr, rounds: Ptr, crowded: Ptr, owners: Ptr, entries: Ptr }
    SeedBuckets { seed: [[u64; 6]; 2], buckets: Ptr, padding: u64 }
    AddRounds {
        points: Ptr, entries: Ptr, owners: Ptr, rounds: Ptr, buckets: Ptr, kept: Ptr,
        crowded: Ptr, degenerate: Ptr, threads: u32, padding: u32,
    }

    Decode { points: Ptr, damaged: Ptr }
    Encode { points: Ptr }
    MultiplyBase { table: Ptr, scalars: Ptr, products: Ptr, width: u64 }
    Normalize { points: Ptr, out: Ptr, count: u32, threads: u32 }
    MultiplyPoints { beta: [u64; 6], points: Ptr, scalars: Ptr, log_run: u64, log_stride: u64 }
    AddAndSubtract { points: Ptr, log_half: u64 }
}
