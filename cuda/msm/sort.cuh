// A counting sort of points by bucket: count, sum up, scatter.
//
// Keys lie window by window, so the counters and the entries in use at any moment are those of one
// window, and stay in the cache.
#pragma once
#include "keys.cuh"

/// One thread for each key.
struct CountKeys {
    const u32* keys;
    u32* counts;

    INLINE void operator()(u32 i) const {
        u32 key = keys[i];
        if (key != NO_KEY) fetch_add(counts + (key & ~NEGATE), 1);
    }
};

/// A thread of the prefix sum takes this many quads of counters.
constexpr u32 SCAN_QUADS = 4;

/// Up the tree of a prefix sum: the total of each run of counters.
struct SumCounts {
    const Quad* counts;
    u32* totals;

    INLINE void operator()(u32 t) const {
        u32 total = 0;
        UNROLL for (u32 i = 0; i < SCAN_QUADS; i++) {
            Quad q = counts[t * SCAN_QUADS + i];
            total += q.word[0] + q.word[1] + q.word[2] + q.word[3];
        }
        totals[t] = total;
    }
};

/// Down the tree: replaces each counter by the sum of all before it.
struct SpreadCounts {
    Quad* counts;
    /// The sum before each run; null at the root.
    const u32* before;

    INLINE void operator()(u32 t) const {
        u32 total = before ? before[t] : 0;
        Quad q[SCAN_QUADS];
        UNROLL for (u32 i = 0; i < SCAN_QUADS; i++) q[i] = counts[t * SCAN_QUADS + i];
        UNROLL for (u32 i = 0; i < SCAN_QUADS; i++) {
            UNROLL for (int k = 0; k < 4; k++) {
                u32 count = q[i].word[k];
                q[i].word[k] = total;
                total += count;
            }
            counts[t * SCAN_QUADS + i] = q[i];
        }
    }
};

/// One thread for each key. Afterwards each cursor marks the end of its bucket's entries.
struct ScatterKeys {
    const u32* keys;
    u32* cursors;
    /// Receives point indices, with their keys' signs.
    u32* entries;
    /// The keys of a window: key `i` belongs to point `i % stride`.
    u64 stride;

    INLINE void operator()(u32 i) const {
        u32 key = keys[i];
        if (key == NO_KEY) return;
        entries[fetch_add(cursors + (key & ~NEGATE), 1)] = i % u32(stride) | (key & NEGATE);
    }
};
