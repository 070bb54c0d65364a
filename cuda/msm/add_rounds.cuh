// What the kernels that add rounds have in common, and the simplest of them.
#pragma once
#include "point_table.cuh"
#include "rounds.cuh"

/// Points that `rounds.cuh` has sorted.
template <class F>
struct SortedPoints {
    PointTable<F> points;
    const u32* entries;
    const u32* owners;
    const Round* rounds;
    const u32* crowded;
};

/// Adds in XYZZ coordinates, one thread for each slot. Neighbouring slots have equally many entries, so a warp
/// stays together, and a bucket is read and written once however many it has.
template <class F>
struct AddRoundsXyzz {
    SortedPoints<F> sorted;
    Xyzz<F>* buckets;

    INLINE void operator()(u32 slot) const {
        if (*sorted.crowded || slot >= sorted.rounds[0].slots) return;
        u32 next = entry_of(0, slot), after_next = entry_of(1, slot);
        Xyzz<F> sum = buckets[sorted.owners[slot]];
        NO_UNROLL for (u32 r = 2; next != NO_KEY; r++) {
            Affine<F> point = *sorted.points.at(next);
            if (next & NEGATE) point.y = -point.y;
            next = after_next;
            if (next != NO_KEY) {
                prefetch_all(sorted.points.at(next));
                after_next = entry_of(r, slot);
            }
            sum.add(point);
        }
        buckets[sorted.owners[slot]] = sum;
    }

  private:
    INLINE u32 entry_of(u32 r, u32 slot) const {
        Round round = sorted.rounds[r];
        return slot < round.slots ? sorted.entries[round.first_entry + slot] : NO_KEY;
    }
};
