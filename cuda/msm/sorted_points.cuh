// What the kernels that add rounds read.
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

    /// The entry of `slot` in round `r`, or `NO_KEY` if its bucket has no more.
    INLINE u32 entry(u32 r, u32 slot) const {
        Round round = rounds[r];
        return slot < round.slots ? entries[round.first_entry + slot] : NO_KEY;
    }
};
