// Adds sorted points into their buckets.
//
// Every thread takes the same number of entries, wherever buckets begin and end, so no distribution of
// scalars unbalances a warp. A bucket belongs to the thread that holds its first entry; a thread that
// starts inside a bucket sets its share aside as a carry, which later launches merge.
#pragma once
#include "point_table.cuh"

template <class F>
struct Accumulate {
    /// Below this many entries a thread, merging carries would cost more than the threads gain.
    static constexpr u32 LEAST_ENTRIES = 8;

    PointTable<F> points;
    const u32* entries;
    /// Where each bucket's entries end.
    const u32* ends;
    Xyzz<F>* buckets;
    /// For each thread, the bucket of its carry or `NO_KEY`, and the carry.
    u32* carry_keys;
    Xyzz<F>* carries;
    u32 bucket_count, threads;

    INLINE void operator()(u32 t) const {
        u32 total = ends[bucket_count - 1], share = greater((total + threads - 1) / threads, LEAST_ENTRIES);
        u32 i = t * share, end = lesser(i + share, total);
        carry_keys[t] = NO_KEY;
        if (i >= total) return;

        u32 bucket = bucket_of(i, 0), stop = ends[bucket];
        Xyzz<F>* target = buckets + bucket;
        if (i > (bucket ? ends[bucket - 1] : 0)) {
            carry_keys[t] = bucket;
            target = carries + t;
            *target = Xyzz<F>::infinity();
        }
        Xyzz<F> sum = *target;
        u32 next = entries[i];
        NO_UNROLL for (; i < end; i++) {
            if (i == stop) {
                *target = sum;
                bucket = bucket_of(i, bucket + 1);
                stop = ends[bucket];
                target = buckets + bucket;
                sum = *target;
            }
            Affine<F> point = *points.at(next);
            if (next & NEGATE) point.y = -point.y;
            next = entries[lesser(i + 1, end - 1)];
            sum.add(point);
        }
        *target = sum;
    }

  private:
    /// The bucket of entry `i`, which is `low` or later and most often `low` itself.
    INLINE u32 bucket_of(u32 i, u32 low) const {
        u32 high = low;
        for (u32 step = 1; ends[high] <= i; step *= 2) {
            low = high + 1;
            high = lesser(high + step, bucket_count - 1);
        }
        while (low < high) {
            u32 middle = (low + high) / 2;
            if (ends[middle] <= i) low = middle + 1;
            else high = middle;
        }
        return low;
    }
};

constexpr u32 MERGE_FAN = 4;

/// Adds carries to their buckets by the same rule, leaving `MERGE_FAN` times fewer for the next launch.
template <class F>
struct MergeCarries {
    const u32* keys;
    const Xyzz<F>* carries;
    Xyzz<F>* buckets;
    u32* next_keys;
    Xyzz<F>* next_carries;
    u64 count;

    INLINE void operator()(u32 t) const {
        u32 first = t * MERGE_FAN, end = lesser(first + MERGE_FAN, count);
        u32 carried = t > 0 && keys[first - 1] == keys[first] ? keys[first] : NO_KEY;
        next_keys[t] = carried;
        if (carried != NO_KEY) next_carries[t] = Xyzz<F>::infinity();
        NO_UNROLL for (u32 i = first; i < end; i++) {
            u32 key = keys[i];
            if (key != NO_KEY) (key == carried ? next_carries[t] : buckets[key]).add(carries[i]);
        }
    }
};
