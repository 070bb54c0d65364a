// Adds rounds of points to affine buckets, at six products each: all of a thread's additions in a round
// share one inversion (Montgomery's trick).
//
// Only the chord rule is here. Buckets start from a point that no parameters hold, so infinity, doubling
// and cancelling come only with degenerate points. They set `degenerate`, and the host turns to XYZZ.
#pragma once
#include "../curve/xyzz.cuh"
#include "../inbox.cuh"
#include "rounds.cuh"

/// Starts each four buckets at P, -P, -P, P. Both their sum and their moment are then zero.
struct SeedBuckets {
    Affine<Fp> seed;
    Affine<Fp>* buckets;
    u64 padding;

    INLINE void operator()(u32 i) const { buckets[i] = {seed.x, (i + 1) & 2 ? -seed.y : seed.y}; }
};

/// Thread `t` owns every `threads`-th slot. Each sweep over them finishes one round's additions and begins
/// the next one's. Inverses come out in the reverse of the order in which they went in, so sweeps alternate.
///
/// Between the two halves a slot keeps the bucket's x, and the slope's numerator times the denominators
/// before it. The bucket's y can go, because the added point is on the chord too.
struct AddRounds {
    static constexpr u32 BLOCK = 128;

    const Affine<Fp>* points;
    const u32* entries;
    const u32* owners;
    const Round* rounds;
    Affine<Fp>* buckets;
    /// Two field elements for each slot, and for a whole last warp.
    Quad* kept;
    const u32* crowded;
    u32* degenerate;
    u32 threads, padding;

    INLINE void operator()(u32 t) const {
        if (*crowded) return;
        Mail inbox;
        Round last = {0, 0};
        Fp inverse = Fp::one();
        NO_UNROLL for (u32 r = 0; t < (r ? last.slots : rounds[0].slots); r++) {
            Round next = rounds[r];
            Fp product = sweep(inbox, t, r & 1, last, inverse, next);
            if (product.is_zero()) *degenerate = 1;
            if (t < next.slots) inverse = product.inverse();
            last = next;
        }
    }

  private:
    /// The inbox holds what the next slot needs, and the indices of the slot after that.
    static constexpr u32 FIELD = sizeof(Fp) / sizeof(Quad), PAIR = 2 * FIELD;
    static constexpr u32 ENDING = 0, KEPT = PAIR, BEGINNING = 2 * PAIR, INDICES = 3 * PAIR;
    using Mail = Inbox<INDICES + 1, BLOCK>;

    /// Returns the product of the next round's denominators. `inverse` is the inverse of the last one's.
    INLINE Fp sweep(Mail& inbox, u32 t, bool downwards, Round last, Fp inverse, Round next) const {
        // The first sweep ends nothing: it takes the bucket where the others take the last round's point.
        bool first = last.slots == 0;
        u32 left = ((first ? next.slots : last.slots) - 1 - t) / threads;
        u32 slot = downwards ? t + left * threads : t, step = downwards ? 0 - threads : threads;
        // The second index is the next round's entry or, where there is none, the bucket to write.
        auto order_indices = [&](u32 s) {
            inbox.order(inbox[INDICES].word[0], first ? owners + s : entries + last.first_entry + s);
            inbox.order(inbox[INDICES].word[1], s < next.slots ? entries + next.first_entry + s : owners + s);
        };
        auto order_first_half = [&](u32 s, u32 entry) {
            order_point(inbox, ENDING, first ? buckets : points, entry);
            if (!first) UNROLL for (u32 i = 0; i < PAIR; i++) inbox.order(inbox[KEPT + i], kept_at(s) + 32 * i);
        };
        auto order_second_half = [&](u32 s, u32 entry) {
            if (s < next.slots) order_point(inbox, BEGINNING, points, entry);
        };

        order_indices(slot);
        inbox.wait();
        u32 ending = inbox[INDICES].word[0], beginning = inbox[INDICES].word[1];
        order_first_half(slot, ending);
        order_second_half(slot, beginning);
        if (left) order_indices(slot + step);

        Fp product = Fp::one();
        NO_UNROLL for (;; slot += step, left--) {
            inbox.wait();
            Fp x = read(inbox, ENDING), y, slope, kept_x = read(inbox, KEPT);
            if (!first) {
                slope = read(inbox, KEPT + FIELD) * inverse;
                inverse = inverse * (x - kept_x);
                Fp sum_x = slope.squared() - kept_x - x;
                y = slope * (x - sum_x) - read_y(inbox, ENDING, ending);
                x = sum_x;
            } else {
                y = read(inbox, ENDING + FIELD);
            }
            Fp run = read(inbox, BEGINNING) - x, rise = read_y(inbox, BEGINNING, beginning) - y;
            bool infinite = read(inbox, BEGINNING + FIELD).is_null();
            u32 bucket = beginning;
            if (left) {
                ending = inbox[INDICES].word[0], beginning = inbox[INDICES].word[1];
                order_first_half(slot + step, ending);
                order_second_half(slot + step, beginning);
                if (left > 1) order_indices(slot + 2 * step);
            }
            if (slot < next.slots) {
                if (infinite) *degenerate = 1;
                write(kept_at(slot), x);
                write(kept_at(slot) + 32 * FIELD, rise * product);
                product = product * run;
            } else {
                buckets[bucket] = {x, y};
            }
            if (!left) return product;
        }
    }

    static INLINE void order_point(Mail& inbox, u32 to, const Affine<Fp>* from, u32 entry) {
        UNROLL for (u32 i = 0; i < PAIR; i++) inbox.order(inbox[to + i], (const Quad*)(from + (entry & ~NEGATE)) + i);
    }

    static INLINE Fp read(Mail& inbox, u32 at) {
        Fp f;
        UNROLL for (u32 i = 0; i < FIELD; i++) {
            Quad q = inbox[at + i];
            UNROLL for (u32 k = 0; k < 4; k++) f.limb[4 * i + k] = q.word[k];
        }
        return f;
    }

    static INLINE Fp read_y(Mail& inbox, u32 point, u32 entry) {
        Fp y = read(inbox, point + FIELD);
        return entry & NEGATE ? y.complement() : y;
    }

    /// A slot's quads lie 32 apart, so that each access of a warp is one run of memory.
    INLINE Quad* kept_at(u32 slot) const { return kept + (slot / 32 * (32 * PAIR) + slot % 32); }

    static INLINE void write(Quad* to, const Fp& f) {
        UNROLL for (u32 i = 0; i < FIELD; i++)
            to[32 * i] = {{f.limb[4 * i], f.limb[4 * i + 1], f.limb[4 * i + 2], f.limb[4 * i + 3]}};
    }
};
