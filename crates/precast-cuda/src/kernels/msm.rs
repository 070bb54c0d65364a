//! The kernels of `cuda/msm/`.

use super::RankedBits;
use crate::gpu::Ptr;

kernels! {
    DENSE_KEYS = c"dense_keys";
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
    ADD_ROUNDS_XYZZ_G1 = c"add_rounds_xyzz_g1";
    ADD_ROUNDS_XYZZ_G2 = c"add_rounds_xyzz_g2";
    SEED_BUCKETS = c"seed_buckets";
    ADD_ROUNDS_AFFINE_G1 = c"add_rounds_affine_g1";
    ADD_ROUNDS_AFFINE_G2 = c"add_rounds_affine_g2";
    REDUCE_AFFINE_BUCKETS_G1 = c"reduce_affine_buckets_g1";
    REDUCE_AFFINE_BUCKETS_G2 = c"reduce_affine_buckets_g2";
    STAGE_TERMS_G1 = c"stage_terms_g1";
    STAGE_TERMS_G2 = c"stage_terms_g2";
    MERGE_GROUPS_G1 = c"merge_groups_g1";
    MERGE_GROUPS_G2 = c"merge_groups_g2";
    PLAN_FOLD = c"plan_fold";
    FOLD_SQUARES_G1 = c"fold_squares_g1";
    FOLD_SQUARES_G2 = c"fold_squares_g2";
    ORDER_GROUPS = c"order_groups", per_block = true;
    GROUP_TERMS = c"group_terms";
    SCRAMBLE = c"scramble";
}

arguments! {
    DenseKeys { scalars: Ptr, keys: Ptr, stride: u32, sums: u32, windows: u32, width: u32, wider: u32, padding: u32 }
    QueryChunk { used: RankedBits, first_variable: u32, first_point: u32 }
    BitKeys { chunk: QueryChunk, bits: Ptr, keys: Ptr, stride: u32, partitions: u32, buckets: u32, padding: u32 }
    CountKeys { keys: Ptr, counts: Ptr }
    SumCounts { counts: Ptr, totals: Ptr }
    SpreadCounts { counts: Ptr, before: Ptr }
    ScatterKeys { keys: Ptr, cursors: Ptr, entries: Ptr, stride: u64 }
    PointTable { pieces: [Ptr; 4], log_piece: u32, piece_mask: u32 }
    Accumulate {
        points: PointTable, entries: Ptr, ends: Ptr, buckets: Ptr, carry_keys: Ptr, carries: Ptr,
        bucket_count: u32, threads: u32,
    }
    MergeCarries { keys: Ptr, carries: Ptr, buckets: Ptr, next_keys: Ptr, next_carries: Ptr, count: u64 }
    ReduceBuckets { sums: Ptr, moments: Ptr, next_sums: Ptr, next_moments: Ptr, fan: u32, log_span: u32 }
    SelectBuckets { buckets: Ptr, sums: Ptr, fan: u32, threads_per_partition: u32 }

    Tiles {
        keys: Ptr, segments: Ptr, tiles: u32, scalars: u32,
        wider: u32, narrow_bins: u32, log_bin: u32, padding: u32,
    }
    CountBins { tiles: Tiles, places: Ptr, peers: Ptr, census: Ptr, crowded: Ptr }
    PlanRounds { census: Ptr, rounds: Ptr }
    PlaceBins { tiles: Tiles, places: Ptr, peers: Ptr, rounds: Ptr, crowded: Ptr, owners: Ptr, entries: Ptr }
    SortedPoints { points: PointTable, entries: Ptr, owners: Ptr, rounds: Ptr, crowded: Ptr }
    AddRoundsXyzz { sorted: SortedPoints, buckets: Ptr }
    SeedBuckets { seed: [[u64; 6]; 6], buckets: Ptr, quads: u64 }
    AffineRounds { sorted: SortedPoints, buckets: Ptr, kept: Ptr, degenerate: Ptr, threads: u32, padding: u32 }
    PlanFold { rounds: Ptr, owners: Ptr, entries: Ptr, slots: u64 }
    FoldSquares { row_sums: Ptr, column_sums: Ptr, sums: Ptr, moments: Ptr }

    StageTerms {
        chunk: QueryChunk, wide: RankedBits, values: Ptr, chunk_points: Ptr, scalars: Ptr, points: Ptr, count: Ptr,
        first_value: u32, end_variable: u32, sum: u32, sums: u32,
    }
    TermGroups { links: Ptr, followers: Ptr, leaders: Ptr, leader_count: Ptr }
    GroupTerms { groups: TermGroups, scalars: Ptr, table: Ptr, slots: u32, sums: u32 }
    MergeGroups { groups: TermGroups, scalars: Ptr, points: Ptr }
    Scramble { words: Ptr, limbs: u32, top: u32 }
}
