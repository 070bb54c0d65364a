// Adds rounds of points to buckets in XYZZ coordinates.
#pragma once
#include "../curve/chords.cuh"
#include "../inbox.cuh"
#include "sorted_points.cuh"

/// G2's blocks are smaller, so that several fit the shared memory of a Turing multiprocessor.
template <class F>
constexpr u32 XYZZ_BLOCK = sizeof(F) == sizeof(Fp) ? 128 : 64;

/// The points of one slot, in order and with their signs. Each is fetched while the one before it is added.
template <class F>
struct SlotPoints {
    /// Whether any point that was taken is at infinity.
    bool met_infinity = false;

    /// The slot must have an entry.
    INLINE SlotPoints(const SortedPoints<F>& sorted, u32 slot) : sorted(sorted), slot(slot) { order(sorted.entry(0, slot)); }

    /// Whether a point is on order.
    INLINE bool has_next() const { return ordered != NO_KEY; }

    /// Waits for the point that is on order, and returns its y.
    INLINE F take_y() {
        inbox.wait();
        F y = inbox.template read<F>(Y);
        met_infinity |= y.is_null();
        if (ordered & NEGATE) y = -y;
        inbox.write(TAKEN_Y, y);
        return y;
    }

    /// What `take_y` returned last.
    INLINE F taken_y() { return inbox.template read<F>(TAKEN_Y); }

    /// The x that goes with that y. It makes room for the next point.
    INLINE F take_x() {
        F x = inbox.template read<F>(X);
        order(inbox[FOLLOWING].word[0]);
        return x;
    }

  private:
    static constexpr u32 QUADS = sizeof(F) / sizeof(Quad), X = 0, Y = QUADS, TAKEN_Y = 2 * QUADS, FOLLOWING = 3 * QUADS;

    const SortedPoints<F>& sorted;
    Inbox<FOLLOWING + 1, XYZZ_BLOCK<F>> inbox;
    /// `ordered` is the entry of round `round`.
    u32 slot, ordered, round = 0;

    /// Orders the point of `entry`, and the entry after it.
    INLINE void order(u32 entry) {
        ordered = entry;
        if (entry == NO_KEY) return;
        inbox.order_all(X, sorted.points.at(entry));
        Round next = sorted.rounds[++round];
        if (slot < next.slots) inbox.order(inbox[FOLLOWING].word[0], sorted.entries + next.first_entry + slot);
        else inbox[FOLLOWING].word[0] = NO_KEY;
    }
};

/// One thread for each slot. Neighbouring slots have equally many entries, so a warp stays together, and a bucket is
/// read and written once however many it has.
template <class F>
struct AddRoundsXyzz {
    SortedPoints<F> sorted;
    Xyzz<F>* buckets;

    INLINE void operator()(u32 slot) const {
        if (*sorted.crowded || slot >= sorted.rounds[0].slots) return;
        if (!add_by_chords(slot)) add_any_points(slot);
    }

  private:
    /// Returns false, and leaves the bucket as it was, if the chord rule does not serve for some point.
    INLINE bool add_by_chords(u32 slot) const {
        SlotPoints<F> points(sorted, slot);
        Xyzz<F> sum = buckets[sorted.owners[slot]];
        if (sum.is_infinity()) {
            F y = points.take_y();
            sum = {points.take_x(), y, F::one(), F::one()};
        }
        if (points.has_next()) {
            Chords<F> chords(sum, points.take_y());
            NO_UNROLL do {
                chords.add(points.take_x(), [&] {
                    F y = points.taken_y();
                    return points.has_next() ? y + points.take_y() : y;
                });
            } while (points.has_next());
            if (chords.is_spoilt()) return false;
            sum = chords.sum();
        }
        if (points.met_infinity) return false;
        buckets[sorted.owners[slot]] = sum;
        return true;
    }

    OUTLINE void add_any_points(u32 slot) const {
        Xyzz<F> sum = buckets[sorted.owners[slot]];
        NO_UNROLL for (u32 round = 0, entry; (entry = sorted.entry(round, slot)) != NO_KEY; round++) {
            Affine<F> point = *sorted.points.at(entry);
            if (entry & NEGATE) point.y = -point.y;
            sum.add(point);
        }
        buckets[sorted.owners[slot]] = sum;
    }
};
