// Adds rounds of points to affine buckets. All of a thread's additions in a round share one inversion
// (Montgomery's trick).
//
// Only the chord rule is here. Buckets start from a point that no parameters hold, so infinity, doubling
// and cancelling come only with degenerate points. They set `degenerate`, and the host turns to XYZZ.
#pragma once
#include "sorted_points.cuh"

/// Starts each four buckets at P, -P, -P, P. Both their sum and their moment are then zero. One thread for each quad.
struct SeedBuckets {
    /// P's x, its y, and the opposite of y. In G1 they leave half of the room empty.
    Quad seed[3 * sizeof(Fp2) / sizeof(Quad)];
    Quad* buckets;
    /// The quads of a coordinate.
    u64 quads;

    INLINE void operator()(u32 i) const {
        u32 coordinate = i / u32(quads), bucket = coordinate / 2;
        u32 which = coordinate % 2 == 0 ? 0 : (bucket + 1) & 2 ? 2 : 1;
        buckets[i] = seed[which * u32(quads) + i % u32(quads)];
    }
};

/// One pass of a thread over its slots. It finishes the additions of round `last` and begins those of `next`.
struct Sweep {
    Round last, next;
    /// The slot that it starts at, the way to the following one, and how many follow.
    u32 slot, step, left;

    /// The first sweep ends nothing: it takes the bucket where the others take the last round's point.
    INLINE bool is_first() const { return last.slots == 0; }
};

/// Thread `t` owns every `threads`-th slot. Inverses come out in the reverse of the order in which they went
/// in, so its sweeps alternate in direction.
///
/// Between the two halves of an addition a slot keeps `KEPT` elements of Fp. The bucket's y is not among them,
/// because the added point is on the chord too.
template <class F, u32 KEPT>
struct AffineRounds {
    static constexpr u32 KEPT_ELEMENTS = KEPT;
    static constexpr u32 FP_QUADS = sizeof(Fp) / sizeof(Quad);

    SortedPoints<F> sorted;
    Affine<F>* buckets;
    /// Room for every slot, and for a whole last warp.
    Quad* kept;
    u32* degenerate;
    u32 threads, padding;

    /// `add(sweep, inverse)` gets the inverse of the product of the last round's denominators, and returns the
    /// product of the next round's.
    template <class Add>
    INLINE void run(u32 t, Add add) const {
        if (*sorted.crowded) return;
        Round last = {0, 0};
        Fp inverse = Fp::one();
        NO_UNROLL for (u32 r = 0; t < (r ? last.slots : sorted.rounds[0].slots); r++) {
            Round next = sorted.rounds[r];
            u32 left = ((r ? last.slots : next.slots) - 1 - t) / threads;
            bool downwards = r & 1;
            Sweep sweep = {last, next, downwards ? t + left * threads : t, downwards ? 0 - threads : threads, left};
            Fp product = add(sweep, inverse);
            if (product.is_zero()) *degenerate = 1;
            if (t < next.slots) inverse = product.inverse();
            last = next;
        }
    }

    /// The entry whose addition ends in this sweep or, in the first, the bucket to read.
    INLINE const u32* ending_of(const Sweep& sweep, u32 slot) const {
        return sweep.is_first() ? sorted.owners + slot : sorted.entries + sweep.last.first_entry + slot;
    }

    /// The entry whose addition begins or, where there is none, the bucket to write.
    INLINE const u32* beginning_of(const Sweep& sweep, u32 slot) const {
        return slot < sweep.next.slots ? sorted.entries + sweep.next.first_entry + slot : sorted.owners + slot;
    }

    INLINE const Affine<F>* ending_point(const Sweep& sweep, u32 ending) const {
        return sweep.is_first() ? buckets + ending : sorted.points.at(ending);
    }

    /// Quad `i` of a slot. A slot's quads lie 32 apart, so that each access of a warp is one run of memory.
    INLINE Quad* kept_quad(u32 slot, u32 i) const { return kept + (slot / 32 * (32 * KEPT * FP_QUADS) + slot % 32) + 32 * i; }

    INLINE void keep(u32 slot, u32 element, const Fp& f) const {
        UNROLL for (u32 i = 0; i < FP_QUADS; i++)
            *kept_quad(slot, element * FP_QUADS + i) = {{f.limb[4 * i], f.limb[4 * i + 1], f.limb[4 * i + 2], f.limb[4 * i + 3]}};
    }
};
