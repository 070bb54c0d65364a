// The list of kernels. A kernel is a plain struct of arguments whose call operator does the work of one
// thread, or of one block. The host's twins of these structs are in crates/precast-cuda/src/kernels.rs.
#include "curve/encoding.cuh"
#include "curve/fixed_base.cuh"
#include "curve/multiply.cuh"
#include "field/probe.cuh"
#include "msm/accumulate.cuh"
#include "msm/affine.cuh"
#include "msm/reduce.cuh"
#include "msm/sort.cuh"
#include "ntt/pass.cuh"
#include "rows/evaluate.cuh"

#ifdef __CUDACC__

// The host reads the size of a block from its bound. `blocks` must fit on a multiprocessor at once, which
// sets the budget of registers.
#define ENTRY(name, Kernel, threads, blocks, index)                                            \
    extern "C" __global__ void __launch_bounds__(threads, blocks) name(Kernel kernel, u32 count) { \
        u32 i = index;                                                                         \
        if (i < count) kernel(i);                                                              \
    }

#else

#include "host_table.h"
#define ENTRY(name, Kernel, threads, blocks, index) static const HostEntry name(#name, (Kernel*)nullptr);

#endif

#define PER_THREAD(name, Kernel, threads, blocks) \
    ENTRY(name, Kernel, threads, blocks, blockIdx.x * threads + threadIdx.x)
#define PER_BLOCK(name, Kernel, threads, blocks) ENTRY(name, Kernel, threads, blocks, blockIdx.x)
#define PER_CURVE(name, Kernel, g1_blocks)            \
    PER_THREAD(name##_g1, Kernel<Fp>, 128, g1_blocks) \
    PER_THREAD(name##_g2, Kernel<Fp2>, 128, 2)

PER_THREAD(evaluate_rows, EvaluateRows, 256, 4)
PER_THREAD(reverse_order, ReverseOrder, 256, 4)

PER_BLOCK(ntt_forward, NttPass<false>, 128, 6)
PER_BLOCK(ntt_inverse, NttPass<true>, 128, 6)
PER_THREAD(combine, Combine, 256, 4)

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

PER_CURVE(decode, Decode, 4)
PER_CURVE(encode, Encode, 4)
PER_CURVE(multiply_base, MultiplyBase, 2)
PER_CURVE(normalize, Normalize, 2)
PER_THREAD(multiply_points, MultiplyPoints, 128, 3)
PER_THREAD(add_and_subtract, AddAndSubtract, 128, 2)

PER_THREAD(probe_fr, ProbeField<Fr>, 128, 2)
PER_CURVE(probe_field, ProbeField, 2)
PER_THREAD(repeat_products_fr, RepeatProducts<Fr>, 128, 4)
PER_THREAD(repeat_products_fp, RepeatProducts<Fp>, 128, 4)
