// Affine additions in G2, at the cost of 13.5 products in Fp where XYZZ takes 28.
//
// The inverse of a denominator is its conjugate over its norm, so Montgomery's trick runs on the norms, in Fp.
#pragma once
#include "affine.cuh"

/// An addition takes so long that prefetching to the L2 cache hides its loads.
struct AddRoundsAffineG2 : AffineRounds<Fp2, 6> {
    INLINE void operator()(u32 t) const {
        run(t, [&](const Sweep& sweep, const Fp& inverse) { return add(sweep, inverse); });
    }

  private:
    /// A slot keeps the bucket's x, the slope's numerator, its denominator's norm, and the product of the
    /// norms before it.
    static constexpr u32 X = 0, RISE = 2, NORM = 4, BEFORE = 5, ELEMENTS = 6;

    INLINE Fp add(const Sweep& sweep, Fp inverse) const {
        u32 slot = sweep.slot, ending = *ending_of(sweep, slot), beginning = *beginning_of(sweep, slot);
        Fp product = Fp::one();
        NO_UNROLL for (u32 left = sweep.left;; left--) {
            u32 following = left ? slot + sweep.step : slot;
            u32 next_ending = *ending_of(sweep, following), next_beginning = *beginning_of(sweep, following);
            bool begins = slot < sweep.next.slots;
            Affine<Fp2> sum = sweep.is_first() ? buckets[ending] : end_addition(slot, ending, inverse);
            // A call waits for every load before it, so the loads come together and wait once.
            Affine<Fp2> point = begins ? *sorted.points.at(beginning) : sum;
            prefetch_all(ending_point(sweep, next_ending));
            if (following < sweep.next.slots) prefetch_all(sorted.points.at(next_beginning));
            if (!sweep.is_first()) UNROLL for (u32 i = 0; i < ELEMENTS * FP_QUADS; i++) prefetch(kept_quad(following, i));
            if (begins) begin_addition(slot, {point.x, signed_y(point.y, beginning)}, sum, product);
            else buckets[beginning] = sum;
            if (!left) return product;
            slot = following;
            ending = next_ending;
            beginning = next_beginning;
        }
    }

    INLINE void begin_addition(u32 slot, const Affine<Fp2>& point, const Affine<Fp2>& bucket, Fp& product) const {
        if (point.is_infinity()) *degenerate = 1;
        keep_pair(slot, X, bucket.x);
        keep_pair(slot, RISE, point.y - bucket.y);
        keep(slot, BEFORE, product);
        Fp norm = (point.x - bucket.x).norm();
        keep(slot, NORM, norm);
        product = times(product, norm);
    }

    INLINE Affine<Fp2> end_addition(u32 slot, u32 entry, Fp& inverse) const {
        Affine<Fp2> point = *sorted.points.at(entry);
        Fp2 norm_and_before = kept_pair(slot, NORM), x = kept_pair(slot, X), rise = kept_pair(slot, RISE);
        Fp2 unwound = norm_and_before.scaled(inverse);
        inverse = unwound.c0;
        Fp over_norm = unwound.c1;
        Fp2 slope = (point.x - x).conjugate().scaled(over_norm) * rise;
        Fp2 sum_x = slope.squared() - x - point.x;
        return {sum_x, slope * (point.x - sum_x) - signed_y(point.y, entry)};
    }

    static INLINE Fp2 signed_y(const Fp2& y, u32 entry) { return entry & NEGATE ? -y : y; }

    INLINE void keep_pair(u32 slot, u32 element, const Fp2& f) const {
        keep(slot, element, f.c0);
        keep(slot, element + 1, f.c1);
    }

    INLINE Fp2 kept_pair(u32 slot, u32 element) const {
        return {from_quads([&](u32 i) { return load_quad(kept_quad(slot, element * FP_QUADS + i)); }),
                from_quads([&](u32 i) { return load_quad(kept_quad(slot, (element + 1) * FP_QUADS + i)); })};
    }
};
