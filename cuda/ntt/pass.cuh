// Up to nine stages of an NTT, in place, and what is done to the values on their way in and out.
//
// The twiddles of the last stages would take more memory than the data. So a pass between two others also
// twists: it multiplies each column by the power of a root of unity that makes the next pass independent of the
// one before. The table then needs only the blocks that two passes make.
#pragma once
#include "../rows/codes.cuh"
#include "tile.cuh"

/// What the transforms of one domain read.
struct NttTables {
    TwiddleTable twiddles;
    const Reducer* reducer;
    /// The scalar for each code of `RowCodes`.
    const Fr* small_values;
    /// The domain's root to the power `e` is `coarse[e >> log_fine]` times `fine[e % 2^log_fine]`.
    const Twiddle* coarse;
    const Fr* fine;
    u32 log_fine, log_size;
};

/// What a pass does with its result `x`.
enum class Finish : u32 {
    /// Stores any eight limbs that represent it, for the next pass.
    Continue,
    /// Stores it.
    Store,
    /// Stores its product with the row of `factors`, whose wide values are in `other`.
    Multiply,
    /// Adds its product with the row of `factors` to `other`. Where that row is wide, stores `x` instead.
    Accumulate,
    /// Replaces coefficient k of `other` by `(other - k x) / 2^32`.
    SubtractDerivative,
};

/// One block of threads for each tile. `INVERSE` undoes the pass's stages and `FORWARD` runs them.
/// With both, coefficient k is multiplied by k / n in between, which suits the pass of the first stages.
template <bool INVERSE, bool FORWARD>
struct NttPass {
    NttTables tables;
    Fr* data;
    Fr* other;
    /// The values that an inverse pass takes in place of those in `data`.
    RowCodes input;
    RowCodes factors;
    /// The pass's stages, those of the pass before it, and the number of all that come after it.
    u32 stages, stages_before, log_stride;
    u32 log_columns;
    Finish finish;
    u32 padding;

    INLINE void operator()(u32 block) const {
        SHARED Tile tile;
        SHARED uint8_t factor_codes[Tile::SIZE];
        u32 origin = origin_of(block);
        TileShape shape = {stages, log_columns, root_at(origin)};
        bool twisted = is_twisted();

        // A thread orders all of its loads before it waits for one.
        across_block(Tile::SIZE / 4, [&](u32 thread) {
            Fr x[4];
            u32 codes[4];
            UNROLL for (u32 k = 0; k < 4; k++) {
                u32 at = position(origin, (thread + k * Tile::SIZE / 4) & (shape.size() - 1));
                x[k] = load(at, INVERSE ? input.code(reverse_bits(at, tables.log_size)) : RowCodes::WIDE);
                if (FORWARD) codes[k] = factors.code(reverse_bits(at, tables.log_size));
            }
            prepare(tile, origin, thread);
            UNROLL for (u32 k = 0; k < 4; k++) {
                u32 i = thread + k * Tile::SIZE / 4;
                tile.set(Tile::slot(i), Loose::from(x[k]));
                if (FORWARD) factor_codes[i] = codes[k];
                if (i < shape.size() && reads_other(FORWARD ? codes[k] : 0)) prefetch(other + position(origin, i));
            }
        });
        auto fraction = [&](u32 i) { return u32(u64(position(origin, i)) << (32 - tables.log_size)); };
        if (INVERSE && FORWARD) tile.reweigh(shape, tables.twiddles, fraction);
        else if (INVERSE) tile.inverse(shape, tables.twiddles, twisted);
        else tile.forward(shape, tables.twiddles, twisted);
        across_block(shape.size(), [&](u32 i) {
            store(tile.reducer, tile.get(Tile::slot(i)), position(origin, i), FORWARD ? factor_codes[i] : 0);
        });
    }

  protected:
    /// The position of a tile's first element.
    ///
    /// The last pass takes its tiles in bit-reversed order. Neighbours then share their twiddles, and their small
    /// rows are adjacent bytes. In the other passes a tile's columns are adjacent elements.
    INLINE u32 origin_of(u32 block) const {
        if (log_stride == 0) return reverse_bits(block << log_columns, tables.log_size - stages) << stages;
        u32 log_across = log_stride - log_columns;
        return (block >> log_across << (log_stride + stages)) + (low_bits(block, log_across) << log_columns);
    }

    /// The block that a tile's columns start as.
    INLINE u32 root_at(u32 origin) const { return low_bits(origin >> (log_stride + stages), stages_before); }

    INLINE bool is_twisted() const { return INVERSE != FORWARD && stages_before > 0 && log_stride > 0; }

    INLINE u32 position(u32 origin, u32 i) const {
        u32 column_stride = log_stride == 0 ? 1 << tables.log_size >> log_columns : 1;
        return origin + (i >> log_columns << log_stride) + low_bits(i, log_columns) * column_stride;
    }

    INLINE Fr load(u32 at, u32 code) const {
        return *(code == RowCodes::WIDE ? data + at : tables.small_values + code);
    }

    /// Does the share of one of 256 threads in filling a tile's reducer and twists.
    template <class AnyTile>
    INLINE void prepare(AnyTile& tile, u32 origin, u32 thread) const {
        if (thread < 2 * Reducer::REACH) {
            tile.reducer.low[thread] = tables.reducer->low[thread];
            tile.reducer.high[thread] = tables.reducer->high[thread];
        }
        if (!is_twisted() || thread < 256 - 8 * AnyTile::TWISTED_COLUMNS) return;
        u32 column = thread / 8 % AnyTile::TWISTED_COLUMNS, half = thread / 4 % 2, copy = thread % 4;
        tile.twists[column].halves[half].copy[copy] = twist(origin, column, half, copy);
    }

    /// One copy of the factor for half of a column. The upper half's includes the first stage's twiddle.
    INLINE Fr twist(u32 origin, u32 column, u32 half, u32 copy) const {
        u32 log_block = log_stride + stages;
        u32 coefficient = low_bits(origin, log_stride) + column + (half << (log_block - 1));
        u32 power = reverse_bits(root_at(origin), stages_before);
        u32 exponent = power * coefficient << (tables.log_size - log_block - stages_before);
        if (INVERSE) exponent = low_bits(-exponent, tables.log_size);
        Fr coarse = tables.coarse[exponent >> tables.log_fine].copy[copy];
        return coarse * Fr(tables.fine[low_bits(exponent, tables.log_fine)]);
    }

    INLINE bool reads_other(u32 code) const {
        if (!FORWARD) return finish == Finish::SubtractDerivative;
        if (code == RowCodes::WIDE) return finish == Finish::Multiply;
        return finish == Finish::Accumulate && code != RowCodes::ZERO;
    }

    INLINE void store(const Reducer& reducer, Loose x, u32 at, u32 code) const {
        if (finish == Finish::Continue) {
            data[at] = reducer.narrow(x);
        } else if (!FORWARD && finish == Finish::SubtractDerivative) {
            other[at] = reducer.canonical(times_fraction(Fr(other[at]), 1) - times_fraction(reducer.narrow(x), at));
        } else if (FORWARD && code != RowCodes::WIDE) {
            x = times_small(reducer.narrow(x), int(code) - int(RowCodes::ZERO));
            if (finish == Finish::Multiply) data[at] = reducer.canonical(x);
            else if (code != RowCodes::ZERO) other[at] = reducer.canonical(x + Loose::from(Fr(other[at])));
        } else {
            Fr value = reducer.canonical(x);
            data[at] = FORWARD && finish == Finish::Multiply ? value * Fr(other[at]) : value;
        }
    }
};

/// `Finish::SubtractDerivative` by itself, on a piece of the coefficients. One thread for each.
struct SubtractDerivative {
    const Fr* minuends;
    /// Each `x` becomes `(minuend - k x) / 2^32`, where `k` counts from `first`.
    Fr* coefficients;
    u64 first;

    INLINE void operator()(u32 i) const {
        coefficients[i] = Fr(minuends[i]).times_word(1) - Fr(coefficients[i]).times_word(first + i);
    }
};

using NttForward = NttPass<false, true>;
using NttInverse = NttPass<true, false>;
using NttDerivative = NttPass<true, true>;
