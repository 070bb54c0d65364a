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
            each_pair(shape, [&](Loose& a, Loose& b, u32 column) {
                if (twisted) a = times(a, twists[column][0]);
                if (twisted) b = times(b, twists[column][1]);
                else if (shape.root) b = times(b, table[shape.root]);
                add_and_subtract(a, b);
            });
        }
        NO_UNROLL for (u32 stage = shape.stages % 2; stage < shape.stages; stage += 2) {
            each_four(shape, stage, [&](Loose* x, u32 block) {
                if (block == 0) split_four<true>(x, table, block);
                else split_four<false>(x, table, block);
            });
        }
    }

    /// Undoes the stages, last first, and doubles the values at each.
    INLINE void inverse(TileShape shape, TwiddleTable table, bool twisted) {
        NO_UNROLL for (u32 end = shape.stages; end >= 2; end -= 2) {
            each_four(shape, end - 2, [&](Loose* x, u32 block) {
                if (block == 0) merge_four<true>(x, table, 0);
                else merge_four<false>(x, table, TwiddleTable::mirror(block));
            });
        }
        if (shape.stages % 2) {
            each_pair(shape, [&](Loose& a, Loose& b, u32 column) {
                add_and_subtract(a, b);
                if (twisted) a = times(a, twists[column][0]);
                if (twisted) b = times(b, twists[column][1]);
                else if (shape.root) b = times(Loose{} - b, table[TwiddleTable::mirror(shape.root)]);
            });
        }
    }

  private:
    INLINE Loose times(const Loose& x, const Twiddle& z) const { return z.times(reducer.narrow(x)); }

    /// `x` times a twiddle that may be known to be 1.
    template <bool IS_ONE>
    INLINE Loose scaled(const Loose& x, const Twiddle& z) const {
        return IS_ONE ? Loose::from(reducer.narrow(x)) : times(x, z);
    }

    static INLINE void add_and_subtract(Loose& a, Loose& b) {
        Loose difference = a - b;
        a = a + b;
        b = difference;
    }

    /// Two forward stages on an element of each quarter of a block, which may be the `FIRST`.
    template <bool FIRST>
    INLINE void split_four(Loose* x, TwiddleTable table, u32 block) const {
        Twiddle z = table[block];
        x[2] = scaled<FIRST>(x[2], z);
        x[3] = scaled<FIRST>(x[3], z);
        add_and_subtract(x[0], x[2]);
        add_and_subtract(x[1], x[3]);
        x[1] = scaled<FIRST>(x[1], table[2 * block]);
        x[3] = times(x[3], table[2 * block + 1]);
        add_and_subtract(x[0], x[1]);
        add_and_subtract(x[2], x[3]);
    }

    /// The reverse of `split_four`, given the block's mirror. Mirrored twiddles are negated, so the differences
    /// that they multiply are too.
    template <bool FIRST>
    INLINE void merge_four(Loose* x, TwiddleTable table, u32 mirror) const {
        Loose lower_sum = x[0] + x[1];
        Loose upper_sum = x[2] + x[3];
        Loose lower = scaled<FIRST>(FIRST ? x[0] - x[1] : x[1] - x[0], table[2 * mirror + 1]);
        Loose upper = times(x[3] - x[2], table[FIRST ? 1 : 2 * mirror]);
        Twiddle z = table[mirror];
        x[0] = Loose::from(reducer.narrow(lower_sum + upper_sum));
        x[1] = lower + upper;
        x[2] = scaled<FIRST>(FIRST ? lower_sum - upper_sum : upper_sum - lower_sum, z);
        x[3] = scaled<FIRST>(FIRST ? lower - upper : upper - lower, z);
    }

    /// Runs `body(a, b, column)` on each element of the tile's lower half and its twin in the upper half.
    template <class Body>
    INLINE void each_pair(TileShape shape, Body body) {
        u32 half = shape.size() / 2;
        across_block(half, [&](u32 i) {
            Loose a = get(slot(i));
            Loose b = get(slot(i) ^ slot(half));
            body(a, b, i % 2);
            set(slot(i), a);
            set(slot(i) ^ slot(half), b);
        });
    }

    /// Runs `body(x, block)` on every four elements that `stage` and the next one combine.
    template <class Body>
    INLINE void each_four(TileShape shape, u32 stage, Body body) {
        u32 log_quarter = shape.stages + shape.log_columns - stage - 2;
        across_block(shape.size() / 4, [&](u32 thread) {
            u32 group = thread >> log_quarter;
            u32 first = slot(thread + (3 * group << log_quarter));
            Loose x[4];
            UNROLL for (u32 k = 0; k < 4; k++) x[k] = get(first ^ slot(k << log_quarter));
            body(x, (shape.root << stage) + group);
            UNROLL for (u32 k = 0; k < 4; k++) set(first ^ slot(k << log_quarter), x[k]);
        });
    }
};
