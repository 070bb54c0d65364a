// Packs the keys of the scalars that are not zero into full tiles. A sort's time goes by its tiles, and a third of a
// PoRep's scalars are zero.
//
// Each stretch of scalars fills the first of its own places. A key then needs few bits to say where its scalar is.
#pragma once
#include "keys.cuh"

constexpr u32 LOG_KEY_TILE = 13, KEY_TILE = 1 << LOG_KEY_TILE, LOG_STRETCH = 18, STRETCH = 1 << LOG_STRETCH;

/// A counter with a line of the cache to itself.
struct Tally {
    u32 count, padding[31];
};

/// Where the keys are, in every window alike.
struct Packing {
    /// The tiles that are in use, and then each stretch's places that are.
    Tally* tallies;
    /// The tiles that are in use, in any order.
    u32* used_tiles;
    /// For each place, where its scalar is in the stretch.
    u32* offsets;

    INLINE u32 used_tile_count() const { return tallies[0].count; }

    /// The places of `tile` that are in use.
    INLINE u32 length(u32 tile) const {
        u32 first = tile * KEY_TILE;
        return lesser(tallies[1 + first / STRETCH].count - first % STRETCH, KEY_TILE);
    }
};

/// One thread for each scalar, in whole stretches if there are several. The tallies start at zero.
struct PackKeys {
    /// Runs of so many threads take the stretches in turn, so that they do not all wait for one tally.
    static constexpr u32 RUN = 256;

    DenseKeys digits;
    Packing packing;
    u32 scalars, stretches;

    INLINE void operator()(u32 t) const {
        u32 stretch = t / RUN % stretches, offset = t / RUN / stretches * RUN + t % RUN, i = stretch * STRETCH + offset;
        if (i >= scalars) return;
        Fr x = digits.scalars[i];
        if (x.is_null()) return;
        u32 place = stretch * STRETCH + fetch_increment(&packing.tallies[1 + stretch].count);
        if (place % KEY_TILE == 0) packing.used_tiles[fetch_add(&packing.tallies[0].count, 1)] = place / KEY_TILE;
        packing.offsets[place] = offset;
        digits.cut(x, i % digits.sums, place);
    }
};
