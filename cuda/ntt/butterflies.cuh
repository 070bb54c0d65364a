// The butterflies of a number-theoretic transform (NTT), on scalars in one thread's registers.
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
    /// The first quarter of the twiddles again, for the tensor cores. See `TwiddleMatrix`.
    const Quad (*matrices)[3][32];

    INLINE Twiddle operator[](u32 block) const {
        const Quad* first = quads + (block / GROUP * 8 * GROUP + block % GROUP);
        Twiddle z;
        UNROLL for (int c = 0; c < 4; c++) z.copy[c] = join(first[2 * c * GROUP], first[(2 * c + 1) * GROUP]);
        return z;
    }

    /// The block whose twiddle is `-1 / z`, for any block but 0. One table thus serves both directions.
    static INLINE u32 mirror(u32 block) { return block ^ (0x7fffffffu >> leading_zeros(block)); }

    /// The matrix of one of the pieces that `stages` stages make of a block.
    INLINE auto& matrix(u32 block, u32 stages, u32 piece) const { return (matrices + (block << stages))[piece]; }

    /// The matrix of `-1 / z` for such a piece, after at most two stages. Mirroring reverses the pieces' order. Those
    /// of block 0 follow no such rule, so the table has theirs before its start.
    INLINE auto& mirrored_matrix(u32 block, u32 stages, u32 piece) const {
        u32 next = block ? mirror(block) + 1 : 0;
        return (matrices + (next << stages))[-1 - int(piece)];
    }
};

/// The factors of the lower and of the upper half of a column, in a pass that twists.
struct Twist {
    Twiddle halves[2];
};

/// The ordinary butterflies of a tile, with the table that they need in shared memory.
struct Butterflies {
    Reducer reducer;

    /// The first stage of a tile that starts as block `root`. A twist includes that stage's twiddle.
    INLINE void split_first(Loose& a, Loose& b, TwiddleTable table, u32 root, bool twisted, const Twist& twist) const {
        if (twisted) a = times(a, twist.halves[0]);
        if (twisted) b = times(b, twist.halves[1]);
        else if (root) b = times(b, table[root]);
        add_and_subtract(a, b);
    }

    /// The reverse of `split_first`.
    INLINE void merge_first(Loose& a, Loose& b, TwiddleTable table, u32 root, bool twisted, const Twist& twist) const {
        add_and_subtract(a, b);
        if (twisted) a = times(a, twist.halves[0]);
        if (twisted) b = times(b, twist.halves[1]);
        else if (root) b = times(Loose{} - b, table[TwiddleTable::mirror(root)]);
    }

    /// Multiplies each of two elements by its weight over 2^32. With `has_stage`, it first undoes the first stage of
    /// block 0, and then runs that again.
    INLINE void reweigh_pair(Loose& a, Loose& b, u32 a_weight, u32 b_weight, bool has_stage) const {
        if (has_stage) add_and_subtract(a, b);
        a = times_fraction(reducer.narrow(a), a_weight);
        b = times_fraction(reducer.narrow(b), b_weight);
        if (has_stage) add_and_subtract(a, b);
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

  private:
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
};
