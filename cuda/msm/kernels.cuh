// The kernels of the MSMs.
#pragma once
#include "../entry.cuh"
#include "accumulate.cuh"
#include "affine.cuh"
#include "reduce.cuh"
#include "sort.cuh"

PER_THREAD(dense_keys, DenseKeys, 256, 4)
PER_THREAD(wide_keys, WideKeys, 256, 4)
PER_THREAD(bit_keys, BitKeys, 256, 4)
PER_THREAD(count_keys, CountKeys, 256, 4)
PER_THREAD(sum_counts, SumCounts, 256, 4)
PER_THREAD(spread_counts, SpreadCounts, 256, 4)
PER_THREAD(scatter_keys, ScatterKeys, 256, 4)
PER_CURVE(accumulate, Accumulate, 4)
PER_CURVE(merge_carries, MergeCarries, 2)
PER_CURVE(reduce_buckets, ReduceBuckets, 2)
PER_CURVE(select_buckets, SelectBuckets, 2)

PER_BLOCK(sort_tiles, SortTiles, 512, 2)
PER_BLOCK(count_bins, CountBins, 512, 2)
PER_THREAD(plan_rounds, PlanRounds, 128, 1)
PER_BLOCK(place_bins, PlaceBins, 512, 2)
PER_THREAD(seed_buckets, SeedBuckets, 256, 4)
PER_THREAD(add_rounds, AddRounds, AddRounds::BLOCK, 4)
PER_THREAD(reduce_affine_buckets, ReduceAffineBuckets, 128, 3)
