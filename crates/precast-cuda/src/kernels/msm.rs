//! The kernels of `cuda/msm/`.

use super::Ptr;
use super::RankedBits;

kernels! {
    DENSE_KEYS: DenseKeys = c"dense_keys";
    BIT_KEYS: BitKeys = c"bit_keys";
    COUNT_KEYS: CountKeys = c"count_keys";
    SUM_COUNTS: SumCounts = c"sum_counts";
    SPREAD_COUNTS: SpreadCounts = c"spread_counts";
    SCATTER_KEYS: ScatterKeys = c"scatter_keys";
    ACCUMULATE_G1: Accumulate = c"accumulate_g1";
    ACCUMULATE_G2: Accumulate = c"accumulate_g2";
    MERGE_CARRIES_G1: MergeCarries = c"merge_carries_g1";
    MERGE_CARRIES_G2: MergeCarries = c"merge_carries_g2";
    REDUCE_BUCKETS_G1: ReduceBuckets = c"reduce_buckets_g1";
    REDUCE_BUCKETS_G2: ReduceBuckets = c"reduce_buckets_g2";
    SELECT_BUCKETS_G1: SelectBuckets = c"select_buckets_g1";
    SELECT_BUCKETS_G2: SelectBuckets = c"select_buckets_g2";
    PACK_KEYS: PackKeys = c"pack_keys";
    SORT_TILES: SortTiles = c"sort_tiles", per_block = true;
    COUNT_BINS: CountBins = c"count_bins", per_block = true;
    PLAN_ROUNDS: PlanRounds = c"plan_rounds";
    PLACE_BINS: PlaceBins = c"place_bins", per_block = true;
    ADD_ROUNDS_XYZZ_G1: AddRoundsXyzz = c"add_rounds_xyzz_g1";
    ADD_ROUNDS_XYZZ_G2: AddRoundsXyzz = c"add_rounds_xyzz_g2";
    SEED_BUCKETS: SeedBuckets = c"seed_buckets";
    ADD_ROUNDS_AFFINE_G1: AffineRounds = c"add_rounds_affine_g1";
    ADD_ROUNDS_AFFINE_G2: AffineRounds = c"add_rounds_affine_g2";
    REDUCE_AFFINE_BUCKETS_G1: ReduceBuckets = c"reduce_affine_buckets_g1";
    REDUCE_AFFINE_BUCKETS_G2: ReduceBuckets = c"reduce_affine_buckets_g2";
    STAGE_TERMS_G1: StageTerms = c"stage_terms_g1";
    STAGE_TERMS_G2: StageTerms = c"stage_terms_g2";
    MERGE_GROUPS_G1: MergeGroups = c"merge_groups_g1";
    MERGE_GROUPS_G2: MergeGroups = c"merge_groups_g2";
    PLAN_FOLD: PlanFold = c"plan_fold";
    FOLD_SQUARES_G1: FoldSquares = c"fold_squares_g1";
    FOLD_SQUARES_G2: FoldSquares = c"fold_squares_g2";
    ORDER_GROUPS: OrderGroups = c"order_groups", per_block = true;
    GROUP_TERMS: GroupTerms = c"group_terms";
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

    Tally { count: u32, padding: [u32; 31] }
    Packing { tallies: Ptr, used_tiles: Ptr, offsets: Ptr }
    PackKeys { digits: DenseKeys, packing: Packing, scalars: u32, stretches: u32 }
    Tiles { packing: Packing, keys: Ptr, segments: Ptr, tiles: u32, wider: u32, narrow_bins: u32, log_bin: u32 }
    SortTiles { pass: Tiles, windows: u64 }
    CountBins { pass: Tiles, places: Ptr, peers: Ptr, census: Ptr, crowded: Ptr }
    PlanRounds { census: Ptr, rounds: Ptr }
    PlaceBins { pass: Tiles, places: Ptr, peers: Ptr, rounds: Ptr, crowded: Ptr, owners: Ptr, entries: Ptr }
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
    OrderGroups { groups: TermGroups }
    MergeGroups { groups: TermGroups, scalars: Ptr, points: Ptr }
}

constants! {
    /// The keys in a tile, which is also the most that a bin should get of a pass.
    LOG_KEY_TILE: u32 = 13, twin "LOG_KEY_TILE";
    /// The scalars whose keys are packed together.
    STRETCH: usize = 1 << 18, twin "STRETCH";
    /// The most buckets in a bin, and the most bins in a window.
    BIN_BUCKETS: usize = 1024, twin "BIN_BUCKETS";
    MOST_BINS: usize = 4096, twin "MOST_BINS";
    /// The bins that one block counts.
    RUN_BINS: usize = 8, twin "RUN_BINS";
    /// A bucket has fewer entries than this.
    ROUNDS: usize = 128, twin "ROUNDS";
    /// The counters that a thread of the prefix sum takes, and the carries that a thread merges.
    SCAN_FAN: usize = 16, twin "4 * SCAN_QUADS";
    MERGE_FAN: usize = 4, twin "MERGE_FAN";
    /// The fewest entries that an accumulating thread takes.
    LEAST_ENTRIES: usize = 8, twin "Accumulate<Fp>::LEAST_ENTRIES";
    /// A square of buckets has 16 rows and 16 columns.
    LOG_SIDE: u32 = 4, twin "LOG_SIDE";
    /// A term's index has 26 bits in the hash table.
    MOST_TERMS: usize = (1 << 26) - 1, twin "GroupTerms::INDEX_MASK";
    /// The leaders that one block orders.
    ORDERED_RUN: usize = 4096, twin "OrderGroups::RUN";
    /// The elements of Fp that a slot keeps between the halves of an affine addition.
    KEPT_G1: usize = 2, twin "AddRoundsAffineG1::KEPT_ELEMENTS";
    KEPT_G2: usize = 6, twin "AddRoundsAffineG2::KEPT_ELEMENTS";
}
