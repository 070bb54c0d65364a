// Affine additions in G2, at the cost of 12.5 products in Fp where XYZZ takes 21.5.
//
// The inverse of a denominator is its conjugate over its norm, so Montgomery's trick runs on the norms, in Fp.
#pragma once
#include "../inbox.cuh"
#include "affine.cuh"

struct AddRoundsAffineG2 : AffineRounds<Fp2, 6> {
    static constexpr u32 BLOCK = 128;

    INLINE void operator()(u32 t) const {
        Mail inbox;
        run(t, [&](const Sweep& sweep, const Fp& inverse) { return add(inbox, sweep, inverse); });
    }

  private:
    /// A slot keeps the bucket's x, the slope's numerator, its denominator's norm, and the product of the
    /// norms before it.
    static constexpr u32 X = 0, RISE = 2, NORM = 4, BEFORE = 5;
    /// The inbox holds the point of the next half of an addition, and the indices of the next slot.
    static constexpr u32 POINT = 0, INDICES = 4 * FP_QUADS;
    using Mail = Inbox<INDICES + 1, BLOCK>;

    INLINE Fp add(Mail& inbox, const Sweep& sweep, Fp inverse) const {
        u32 slot = sweep.slot, ending = *ending_of(sweep, slot), beginning = *beginning_of(sweep, slot);
        inbox.order_all(POINT, ending_point(sweep, ending));
        Fp product = Fp::one();
        NO_UNROLL for (u32 left = sweep.left;; left--) {
            u32 following = left ? slot + sweep.step : slot;
            bool begins = slot < sweep.next.slots;

            inbox.wait();
            Affine<Fp2> sum = inbox.read<Affine<Fp2>>(POINT);
            if (begins) inbox.order_all(POINT, sorted.points.at(beginning));
            inbox.order(inbox[INDICES].word[0], ending_of(sweep, following));
            inbox.order(inbox[INDICES].word[1], beginning_of(sweep, following));
            if (!sweep.is_first()) sum = end_addition(slot, sum, ending, inverse);

            inbox.wait();
            Affine<Fp2> point = inbox.read<Affine<Fp2>>(POINT);
            ending = inbox[INDICES].word[0];
            if (left) inbox.order_all(POINT, ending_point(sweep, ending));
            if (begins) begin_addition(slot, {point.x, signed_y(point.y, beginning)}, sum, product);
            else buckets[beginning] = sum;

            if (!left) return product;
            slot = following;
            beginning = inbox[INDICES].word[1];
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

    INLINE Affine<Fp2> end_addition(u32 slot, const Affine<Fp2>& point, u32 entry, Fp& inverse) const {
        // A call waits for every load before it, so the loads come together and wait once.
        Fp2 norm_and_before = kept_pair(slot, NORM), x = kept_pair(slot, X), rise = kept_pair(slot, RISE);
        Fp2 run = point.x - x;
        Fp2 unwound = norm_and_before.scaled(inverse);
        inverse = unwound.c0;
        Fp over_norm = unwound.c1;
        Fp2 slope = run.conjugate().scaled(over_norm) * rise;
        Fp2 sum_x = slope.squared() - x - point.x;
        return {sum_x, slope * (point.x - sum_x) - signed_y(point.y, entry)};
    }

    static INLINE Fp2 signed_y(const Fp2& y, u32 entry) { return entry & NEGATE ? -y : y; }

    INLINE void keep_pair(u32 slot, u32 element, const Fp2& f) const {
        keep(slot, element, f.c0);
        keep(slot, element + 1, f.c1);
    }

    INLINE Fp2 kept_pair(u32 slot, u32 element) const {
        return from_quads<Fp2>([&](u32 i) { return load_quad(kept_quad(slot, element * FP_QUADS + i)); });
    }
};
