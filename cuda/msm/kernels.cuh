// The kernels of the MSMs.
#pragma once
#include "../entry.cuh"
#include "accumulate.cuh"
#include "affine_g1.cuh"
#include "affine_g2.cuh"
#include "fold.cuh"
#include "reduce.cuh"
#include "sort.cuh"
#include "terms.cuh"
#include "xyzz_rounds.cuh"

PER_THREAD(dense_keys, DenseKeys, 256, 4)
PER_THREAD(bit_keys, BitKeys, 256, 4)
PER_THREAD(count_keys, CountKeys, 256, 4)
PER_THREAD(sum_counts, SumCounts, 256, 4)
PER_THREAD(spread_counts, SpreadCounts, 256, 4)
PER_THREAD(scatter_keys, ScatterKeys, 256, 4)
PER_CURVE(accumulate, Accumulate, 3)
PER_CURVE(merge_carries, MergeCarries, 2)
PER_CURVE(reduce_buckets, ReduceBuckets, 3)
PER_CURVE(select_buckets, SelectBuckets, 2)

PER_THREAD(pack_keys, PackKeys, PackKeys::RUN, 4)
PER_BLOCK(sort_tiles, SortTiles, 512, 2)
PER_BLOCK(count_bins, CountBins, 512, 4)
PER_THREAD(plan_rounds, PlanRounds, 128, 1)
PER_BLOCK(place_bins, PlaceBins, 512, 2)
// With more blocks these spill registers, and the spills reach device memory.
PER_THREAD(add_rounds_xyzz_g1, AddRoundsXyzz<Fp>, XYZZ_BLOCK<Fp>, 3)
PER_THREAD(add_rounds_xyzz_g2, AddRoundsXyzz<Fp2>, XYZZ_BLOCK<Fp2>, 4)
PER_THREAD(seed_buckets, SeedBuckets, 256, 4)
// Two blocks keep the multipliers busy, and make half the inversions of four. Their registers hold more of each
// common factor, and they fit the shared memory of a consumer card.
PER_THREAD(add_rounds_affine_g1, AddRoundsAffineG1, AddRoundsAffineG1::BLOCK, 2)
PER_THREAD(add_rounds_affine_g2, AddRoundsAffineG2, AddRoundsAffineG2::BLOCK, 2)
PER_CURVE(reduce_affine_buckets, ReduceAffineBuckets, 3)
PER_THREAD(plan_fold, PlanFold, 256, 4)
PER_CURVE(fold_squares, FoldSquares, 3)

PER_CURVE(stage_terms, StageTerms, 8)
PER_THREAD(group_terms, GroupTerms, 256, 4)
PER_BLOCK(order_groups, OrderGroups, 256, 4)
PER_CURVE(merge_groups, MergeGroups, 3)
