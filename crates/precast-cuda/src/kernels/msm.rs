//! The kernels of `cuda/msm/`.

use super::RankedBits;
use crate::gpu::Ptr;

kernels! {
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
}

arguments! {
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
}
