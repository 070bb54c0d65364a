// Up to nine stages of a number-theoretic transform, in place, through shared memory.
//
// Stage s splits each of 2^s blocks, a polynomial mod x^2m - z^2, into its remainders mod x^m - z and
// x^m + z. The twiddle z belongs to the whole block and is found at index 2^s + block, as in a heap.
// Coefficients are in natural order and evaluations in bit-reversed order, so nothing is ever permuted,
// and a coset only changes the table of twiddles.
#pragma once
#include "../field/bls12_381.cuh"

constexpr u32 LOG_TILE = 10, LOG_FINE = 9;

/// Elements as two planes of 16 bytes, so that neighbouring threads use different banks.
struct Tile {
    Quad low[1 << LOG_TILE], high[1 << LOG_TILE];

    INLINE Fr get(u32 i) const {
        Quad a = low[i], b = high[i];
        return {{a.word[0], a.word[1], a.word[2], a.word[3], b.word[0], b.word[1], b.word[2], b.word[3]}};
    }

    INLINE void set(u32 i, const Fr& x) {
        low[i] = {{x.limb[0], x.limb[1], x.limb[2], x.limb[3]}};
        high[i] = {{x.limb[4], x.limb[5], x.limb[6], x.limb[7]}};
    }
};

/// One block of threads for each tile: 2^stages rows of 2^log_columns adjacent elements.
/// The inverse undoes the same stages, last first, and doubles the values at each.
template <bool INVERSE>
struct NttPass {
    Fr* data;
    /// If set, each evaluation is multiplied by its twin here: before an inverse pass, after a forward one.
    const Fr* factors;
    const Fr* twiddles;
    /// If set, twiddle `i` is `twiddles[i >> 9] * fine[i & 511]`, and the tile has one column. The last
    /// stages' twiddles would otherwise take as much memory as the data.
    const Fr* fine;
    u32 log_size, first_stage, stages, log_columns;
    /// Whether the first block of each stage has the twiddle 1, as it has off a coset.
    u32 plain;
    /// Whether a forward pass first multiplies coefficient k by k / 2^32.
    u32 differentiate;

    INLINE void operator()(u32 block) const {
        SHARED Tile tile;
        constexpr u32 SPARE = 1 << LOG_FINE;
        u32 log_stride = log_size - first_stage - stages, log_across = log_stride - log_columns;
        u32 size = 1 << (stages + log_columns), root = (1 << first_stage) + (block >> log_across);
        u32 origin = (block >> log_across << (log_size - first_stage)) + (low_bits(block, log_across) << log_columns);
        auto position = [&](u32 i) { return origin + (i >> log_columns << log_stride) + low_bits(i, log_columns); };

        across_block(size, [&](u32 i) {
            Fr x = data[position(i)];
            if (INVERSE && factors) x = x * Fr(factors[position(i)]);
            if (!INVERSE && differentiate) x = x.times_word(position(i));
            tile.set(i, x);
            if (!fine || i == 0) return;
            u32 level = 31 - leading_zeros(i), index = (root << level) + low_bits(i, level);
            tile.set(SPARE + i, Fr(twiddles[index >> LOG_FINE]) * Fr(fine[low_bits(index, LOG_FINE)]));
        });
        NO_UNROLL for (u32 step = 0; step < stages; step++) {
            u32 level = INVERSE ? stages - 1 - step : step, log_half = stages - 1 - level + log_columns;
            across_block(size / 2, [&](u32 t) {
                u32 group = t >> log_half, i = t + (group << log_half), j = i + (1 << log_half);
                Fr z = fine ? tile.get(SPARE + (1 << level) + group) : twiddles[(root << level) + group];
                Fr a = tile.get(i), b = tile.get(j);
                bool trivial = plain && root == 1 && group == 0;
                if (!INVERSE && !trivial) b = b * z;
                tile.set(i, a + b);
                b = a - b;
                if (INVERSE && !trivial) b = b * z;
                tile.set(j, b);
            });
        }
        across_block(size, [&](u32 i) {
            Fr x = tile.get(i);
            data[position(i)] = !INVERSE && factors ? x * Fr(factors[position(i)]) : x;
        });
    }

  private:
    static INLINE u32 low_bits(u32 x, u32 bits) { return x & ((1 << bits) - 1); }
};

/// `x = x * x_scale - y * y_scale`: the quotient, with every transform's scaling folded in.
struct Combine {
    Fr x_scale, y_scale;
    Fr* x;
    const Fr* y;

    INLINE void operator()(u32 i) const { x[i] = Fr(x[i]) * x_scale - Fr(y[i]) * y_scale; }
};
