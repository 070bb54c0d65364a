// Folds buckets into the few points that the host combines.
#pragma once
#include "../curve/xyzz.cuh"

/// One level of a tree over buckets B_j. A node holds the sum of its buckets and, if wanted, their moment:
/// the sum of j B_j, with j counted from the node's first bucket. One thread for each new node.
template <class F, class Child = Xyzz<F>>
struct ReduceBuckets {
    const Child* sums;
    /// Null for the buckets themselves.
    const Xyzz<F>* moments;
    Xyzz<F>* next_sums;
    /// Null if moments are not wanted.
    Xyzz<F>* next_moments;
    /// The children of a node, and the logarithm of the buckets under each child.
    u32 fan, log_span;

    INLINE void operator()(u32 t) const {
        Xyzz<F> sum = Xyzz<F>::infinity(), moment = sum;
        NO_UNROLL for (u32 i = fan; i-- > 0;) {
            sum.add(sums[t * fan + i]);
            if (next_moments && i > 0) moment.add(sum);
        }
        next_sums[t] = sum;
        if (!next_moments) return;
        NO_UNROLL for (u32 i = 0; i < log_span; i++) moment.double_in_place();
        NO_UNROLL for (u32 i = 0; moments && i < fan; i++) moment.add(moments[t * fan + i]);
        next_moments[t] = moment;
    }
};

template <class F>
using ReduceAffineBuckets = ReduceBuckets<F, Affine<F>>;

/// The first level over bit patterns: for each partition, sums of `fan` buckets in which its bit is set.
template <class F>
struct SelectBuckets {
    const Xyzz<F>* buckets;
    Xyzz<F>* sums;
    u32 fan, threads_per_partition;

    INLINE void operator()(u32 t) const {
        u32 bit = 1u << t / threads_per_partition, first = t % threads_per_partition * fan;
        Xyzz<F> sum = Xyzz<F>::infinity();
        NO_UNROLL for (u32 i = first; i < first + fan; i++) sum.add(buckets[(i & (0 - bit)) << 1 | bit | (i & (bit - 1))]);
        sums[t] = sum;
    }
};
