// The butterflies of a number-theoretic transform (NTT), on a tile in shared memory.
//
// A stage splits each block, a polynomial mod x^2m - z^2, into its remainders mod x^m - z and x^m + z. Block b
// becomes blocks 2b and 2b + 1. The twiddle z depends on b alone, whatever the stage, and is 1 for block 0.
// Coefficients are in natural order and evaluations in bit-reversed order, so nothing is ever permuted.
#pragma once
#include "loose.cuh"

INLINE u32 low_bits(u32 x, u32 bits) { return x & ((1 << bits) - 1); }

/// Each block's twiddle. Those of `GROUP` blocks are interleaved, so that a warp's loads are contiguous.
struct TwiddleTable {
    static constexpr u32 GROUP = 8;
    const Quad* quads;

    INLINE Twiddle operator[](u32 block) const {
        const Quad* first = quads + (block / GROUP * 8 * GROUP + block % GROUP);
        Twiddle z;
        UNROLL for (int c = 0; c < 4; c++) z.copy[c] = join(first[2 * c * GROUP], first[(2 * c + 1) * GROUP]);
        return z;
    }

    /// The block whose twiddle is `-1 / z`, for any block but 0. One table thus serves both directions.
    static INLINE u32 mirror(u32 block) { return block ^ (0x7fffffffu >> leading_zeros(block)); }
};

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
struct Tile {
    static constexpr u32 SIZE = 1 << 10;
    Quad low[SIZE], high[SIZE];
    u32 top[SIZE];
    Reducer reducer;
    /// If a pass twists, the factors of the lower and of the upper half of each of its two columns.
    Twiddle twists[2][2];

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
                if (twisted) a = times(a, twists[i % 2][0]);
                if (twisted) b = times(b, twists[i % 2][1]);
                else if (shape.root) b = times(b, table[shape.root]);
                add_and_subtract(a, b);
            });
        }
        forward_by_fours(shape, table);
    }

    /// Undoes the stages, last first, and doubles the values at each.
    INLINE void inverse(TileShape shape, TwiddleTable table, bool twisted) {
        inverse_by_fours(shape, table);
        if (shape.stages % 2) {
            each_pair(shape, [&](Loose& a, Loose& b, u32 i) {
                add_and_subtract(a, b);
                if (twisted) a = times(a, twists[i % 2][0]);
                if (twisted) b = times(b, twists[i % 2][1]);
                else if (shape.root) b = times(Loose{} - b, table[TwiddleTable::mirror(shape.root)]);
            });
        }
    }

    /// Undoes the stages of block 0, multiplies element `i` by `weight(i) / 2^32`, and runs them again.
    template <class Weight>
    INLINE void reweigh(TileShape shape, TwiddleTable table, Weight weight) {
        inverse_by_fours(shape, table);
        each_pair(shape, [&](Loose& a, Loose& b, u32 i) {
            if (shape.stages % 2) add_and_subtract(a, b);
            a = times_fraction(reducer.narrow(a), weight(i));
            b = times_fraction(reducer.narrow(b), weight(i + shape.size() / 2));
            if (shape.stages % 2) add_and_subtract(a, b);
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

    /// Two forward stages on an element of each quarter of a block.
    INLINE void split_four(Loose* x, TwiddleTable table, u32 block) const {
        Twiddle z = table[block];
        x[2] = times_unless_first<1>(x[2], z, block);
        x[3] = times_unless_first<1>(x[3], z, block);
        z = table[2 * block];
        add_and_subtract(x[0], x[2]);
        add_and_subtract(x[1], x[3]);
        x[1] = times_unless_first<1>(x[1], z, block);
        z = table[2 * block + 1];
        add_and_subtract(x[0], x[1]);
        x[3] = times(x[3], z);
        add_and_subtract(x[2], x[3]);
    }

    /// The reverse of `split_four`.
    INLINE void merge_four(Loose* x, TwiddleTable table, u32 block) const {
        // Mirroring swaps a block's halves. Block 1, the upper half of block 0, is its own mirror.
        u32 mirror = block ? TwiddleTable::mirror(block) : 0;
        merge(x[2], x[3], table[block ? 2 * mirror : 1], block | 1);
        merge(x[0], x[1], table[2 * mirror + 1], block);
        Twiddle z = table[mirror];
        merge(x[0], x[2], z, block);
        merge(x[1], x[3], z, block);
        x[0] = Loose::from(reducer.narrow(x[0]));
    }

    /// An inverse butterfly. A mirror's twiddle is negated, so the difference that it multiplies is too.
    INLINE void merge(Loose& a, Loose& b, const Twiddle& mirrored, u32 block) const {
        Loose difference = b - a;
        a = a + b;
        b = times_unless_first<-1>(difference, mirrored, block);
    }

    INLINE Loose times(const Loose& x, const Twiddle& z) const { return z.times(reducer.narrow(x)); }

    /// `x z`, or `SIGN x` for block 0.
    ///
    /// Each product keeps a branch of its own. The assembler would otherwise interleave neighbouring products,
    /// and run out of registers and carry flags.
    template <int SIGN>
    INLINE Loose times_unless_first(const Loose& x, const Twiddle& z, u32 block) const {
        u32 hidden_block = opaque(block);
        Fr narrow = reducer.narrow(x);
        if (hidden_block) return z.times(narrow);
        return SIGN < 0 ? Loose{} - Loose::from(narrow) : Loose::from(narrow);
    }

    static INLINE void add_and_subtract(Loose& a, Loose& b) {
        Loose difference = a - b;
        a = a + b;
        b = difference;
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
