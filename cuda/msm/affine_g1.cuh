// Affine additions in G1, at six products each. This is the innermost loop of the prover.
#pragma once
#include "../field/common_factor.cuh"
#include "../inbox.cuh"
#include "affine.cuh"

/// A slot keeps the bucket's x, and the slope's numerator times the denominators before it.
struct AddRoundsAffineG1 : AffineRounds<Fp, 2> {
    static constexpr u32 BLOCK = 128;

    INLINE void operator()(u32 t) const {
        Mail inbox;
        run(t, [&](const Sweep& sweep, const Fp& inverse) { return add(inbox, sweep, inverse); });
    }

  private:
    /// The inbox holds what the next slot needs, and the indices of the slot after that.
    static constexpr u32 PAIR = 2 * FP_QUADS, ENDING = 0, KEPT = PAIR, BEGINNING = 2 * PAIR, INDICES = 3 * PAIR;
    using Mail = Inbox<INDICES + 1, BLOCK>;

    INLINE Fp add(Mail& inbox, const Sweep& sweep, Fp inverse) const {
        u32 slot = sweep.slot, left = sweep.left, ending, beginning;
        auto order_indices = [&](u32 s) {
            inbox.order(inbox[INDICES].word[0], ending_of(sweep, s));
            inbox.order(inbox[INDICES].word[1], beginning_of(sweep, s));
        };
        auto order_operands = [&](u32 s) {
            ending = inbox[INDICES].word[0];
            beginning = inbox[INDICES].word[1];
            inbox.order_all(ENDING, ending_point(sweep, ending));
            if (!sweep.is_first()) UNROLL for (u32 i = 0; i < PAIR; i++) inbox.order(inbox[KEPT + i], kept_quad(s, i));
            if (s < sweep.next.slots) inbox.order_all(BEGINNING, sorted.points.at(beginning));
        };

        order_indices(slot);
        inbox.wait();
        order_operands(slot);
        if (left) order_indices(slot + sweep.step);

        Fp product = Fp::one();
        NO_UNROLL for (;; slot += sweep.step, left--) {
            inbox.wait();
            Fp x = read(inbox, ENDING), y, kept_x = read(inbox, KEPT);
            if (sweep.is_first()) {
                y = read(inbox, ENDING + FP_QUADS);
            } else {
                CommonFactor by_inverse(inverse);
                inverse = by_inverse * (x - kept_x);
                Fp slope = by_inverse * read(inbox, KEPT + FP_QUADS);
                CommonFactor by_slope(slope);
                Fp sum_x = by_slope * slope - read(inbox, KEPT) - read(inbox, ENDING);
                y = by_slope * (read(inbox, ENDING) - sum_x) - read_y(inbox, ENDING, ending);
                x = sum_x;
            }
            Fp run = read(inbox, BEGINNING) - x, rise = read_y(inbox, BEGINNING, beginning) - y;
            bool infinite = read(inbox, BEGINNING + FP_QUADS).is_null();
            u32 bucket = beginning;
            if (left) {
                order_operands(slot + sweep.step);
                if (left > 1) order_indices(slot + 2 * sweep.step);
            }
            if (slot < sweep.next.slots) {
                if (infinite) *degenerate = 1;
                keep(slot, 0, x);
                CommonFactor by_product(product);
                keep(slot, 1, by_product * rise);
                product = by_product * run;
            } else {
                buckets[bucket] = {x, y};
            }
            if (!left) return product;
        }
    }

    static INLINE Fp read(Mail& inbox, u32 at) { return inbox.read<Fp>(at); }

    static INLINE Fp read_y(Mail& inbox, u32 point, u32 entry) {
        Fp y = read(inbox, point + FP_QUADS);
        return entry & NEGATE ? y.complement() : y;
    }
};
