// Stages of an NTT on a tile in shared memory.
#pragma once
#include "butterflies.cuh"

/// Which part of a transform a tile holds: 2^stages rows of 2^log_columns elements. The columns are
/// transformed alike, and each starts as block `root`.
struct TileShape {
    u32 stages, log_columns, root;

    INLINE u32 size() const { return 1 << (stages + log_columns); }

    /// The elements in a quarter of each block that `stage` splits, as a logarithm.
    INLINE u32 log_quarter(u32 stage) const { return stages + log_columns - stage - 2; }
};

/// Loose scalars in shared memory, row by row.
///
/// A forward stage moves a value by less than 4 p, so nine stages stay within the reach of `Reducer`. An
/// inverse stage doubles its sums, but two stages leave every value between -2 p and 8 p, since they narrow the
/// sum of all four.
struct Tile : Butterflies {
    static constexpr u32 SIZE = 1 << 10, TWISTED_COLUMNS = 2;
    Quad low[SIZE], high[SIZE];
    u32 top[SIZE];
    Twist twists[TWISTED_COLUMNS];

    /// Where element `i` is kept. The threads of a warp then use different banks at every stage.
    /// The slot of `i ^ j` is `slot(i) ^ slot(j)`.
    static INLINE u32 slot(u32 i) { return i ^ (i >> 2 & 30); }

    INLINE Loose get(u32 slot) const {
        Loose x = Loose::from(join(low[slot], high[slot]));
        x.limb[8] = top[slot];
        return x;
    }

    INLINE void set(u32 slot, const Loose& x) {
        low[slot] = {{x.limb[0], x.limb[1], x.limb[2], x.limb[3]}};
        high[slot] = {{x.limb[4], x.limb[5], x.limb[6], x.limb[7]}};
        top[slot] = x.limb[8];
    }

    /// Runs the stages. A tile that is `twisted` has an odd number of them.
    INLINE void forward(TileShape shape, TwiddleTable table, bool twisted) {
        if (shape.stages % 2) {
            each_pair(shape, [&](Loose& a, Loose& b, u32 i) {
                split_first(a, b, table, shape.root, twisted, twists[i % 2]);
            });
        }
        forward_by_fours(shape, table);
    }

    /// Undoes the stages, last first, and doubles the values at each.
    INLINE void inverse(TileShape shape, TwiddleTable table, bool twisted) {
        inverse_by_fours(shape, table);
        if (shape.stages % 2) {
            each_pair(shape, [&](Loose& a, Loose& b, u32 i) {
                merge_first(a, b, table, shape.root, twisted, twists[i % 2]);
            });
        }
    }

    /// Undoes the stages of block 0, multiplies element `i` by `weight(i) / 2^32`, and runs them again.
    template <class Weight>
    INLINE void reweigh(TileShape shape, TwiddleTable table, Weight weight) {
        inverse_by_fours(shape, table);
        each_pair(shape, [&](Loose& a, Loose& b, u32 i) {
            reweigh_pair(a, b, weight(i), weight(i + shape.size() / 2), shape.stages % 2);
        });
        forward_by_fours(shape, table);
    }

  private:
    /// A warp's fours are 128 adjacent elements as long as they are at most this far apart, as a logarithm.
    static constexpr u32 LOG_WARP = 5;

    /// All stages but an odd first one, two at a time.
    INLINE void forward_by_fours(TileShape shape, TwiddleTable table) {
        NO_UNROLL for (u32 stage = shape.stages % 2; stage < shape.stages; stage += 2) {
            bool stays_in_warps = stage + 2 < shape.stages && shape.log_quarter(stage) <= LOG_WARP;
            each_four(shape, stage, stays_in_warps, [&](Loose* x, u32 block) { split_four(x, table, block); });
        }
    }

    INLINE void inverse_by_fours(TileShape shape, TwiddleTable table) {
        NO_UNROLL for (u32 end = shape.stages; end >= 2; end -= 2) {
            u32 stage = end - 2;
            bool stays_in_warps = stage >= 2 && shape.log_quarter(stage - 2) <= LOG_WARP;
            each_four(shape, stage, stays_in_warps, [&](Loose* x, u32 block) { merge_four(x, table, block); });
        }
    }

    /// Runs `body(a, b, i)` on each element `i` of the tile's lower half and its twin in the upper half.
    /// A tile of one element is both of its halves.
    template <class Body>
    INLINE void each_pair(TileShape shape, Body body) {
        u32 half = shape.size() / 2;
        across_block(greater(half, 1), [&](u32 i) {
            Loose a = get(slot(i));
            Loose b = get(slot(i) ^ slot(half));
            body(a, b, i);
            set(slot(i), a);
            set(slot(i) ^ slot(half), b);
        });
    }

    /// Runs `body(x, block)` on every four elements that `stage` and the next one combine. If the work after that
    /// `stays_in_warps`, each reads only what it wrote itself, and need not wait for the others.
    template <class Body>
    INLINE void each_four(TileShape shape, u32 stage, bool stays_in_warps, Body body) {
        u32 log_quarter = shape.log_quarter(stage);
        across_warps(shape.size() / 4, stays_in_warps, [&](u32 thread) {
            u32 group = thread >> log_quarter;
            u32 first = slot(thread + (3 * group << log_quarter));
            u32 quarter = slot(1 << log_quarter);
            u32 half = slot(2 << log_quarter);
            u32 slots[4] = {first, first ^ quarter, first ^ half, first ^ quarter ^ half};
            Loose x[4];
            UNROLL for (u32 k = 0; k < 4; k++) x[k] = get(slots[k]);
            body(x, (shape.root << stage) + group);
            UNROLL for (u32 k = 0; k < 4; k++) set(slots[k], x[k]);
        });
    }
};
