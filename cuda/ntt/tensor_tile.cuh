// Stages of an NTT on the tensor cores, on a tile in shared memory.
#pragma once
#include "butterflies.cuh"
#include "sixteen.cuh"

/// 512 rows of four scalars in parts. See `Sixteen`.
///
/// Six inverse stages leave at most 32 products in a sum, and six forward ones fewer, which `join_parts` allows.
struct TensorTile : Butterflies {
    static constexpr u32 STAGES = 9, LOG_COLUMNS = 2;
    static constexpr u32 TWISTED_COLUMNS = 1 << LOG_COLUMNS, SIZE = 1 << (STAGES + LOG_COLUMNS);
    /// Word `t` of a quad in plane `q` is word `q` of the element's part `t`.
    Quad planes[3][SIZE];
    /// The gap puts the columns' twists in different banks.
    struct : Twist {
        Quad gap;
    } twists[TWISTED_COLUMNS];
    /// The code of each element's row, in the pass's input or in its factors.
    uint8_t codes[SIZE];

    INLINE void set(u32 i, const Loose& x) {
        UNROLL for (int q = 0; q < 2; q++)
            planes[q][slot(i)] = {{x.limb[q], x.limb[2 + q], x.limb[4 + q], x.limb[6 + q]}};
        planes[2][slot(i)] = {{0, 0, 0, x.limb[8]}};
    }

    /// An element that no stage has changed since `set`.
    INLINE Loose get(u32 i) const {
        Loose x = Loose::from(low_words(i));
        x.limb[8] = planes[2][slot(i)].word[3];
        return x;
    }

    /// Any element.
    INLINE Loose joined(u32 i) const { return Loose::from(join_parts(low_words(i), load_quad(&planes[2][slot(i)]))); }

    /// Splits `block` three times, or undoes that, on sixteen adjacent elements from each of its eighths.
    template <bool INVERSE, u32 EIGHTH>
    INLINE void three_stages(u32 first, TwiddleTable table, u32 block) {
        auto quads = [&](u32 k, int q) {
            // Adding the offset last lets it be a constant in the instruction.
            u32 offset = k * EIGHTH;
            return [=](u32 row) { return &planes[q][(slot(first + row) ^ slot(offset) ^ offset) + offset]; };
        };
        Sixteen x[8];
        UNROLL for (u32 k = 0; k < 8; k++) UNROLL for (int q = 0; q < 3; q++) load_words(x[k], q, quads(k, q));
        UNROLL for (u32 step = 0; step < 3; step++) {
            u32 stage = INVERSE ? 2 - step : step;
            u32 half = 4 >> stage;
            UNROLL for (u32 piece = 0; piece < 4; piece++) if (piece < 1u << stage) {
                TwiddleMatrix z(INVERSE ? table.mirrored_matrix(block, stage, piece)
                                        : table.matrix(block, stage, piece));
                UNROLL for (u32 k = 0; k < 4; k++) if (k < half) {
                    Sixteen& a = x[2 * half * piece + k];
                    Sixteen& b = x[2 * half * piece + half + k];
                    if (!INVERSE) b = z.times(b);
                    add_and_subtract_parts<INVERSE ? -1 : 1>(a, b);
                    if (INVERSE) b = z.times(b);
                }
            }
        }
        UNROLL for (u32 k = 0; k < 8; k++) UNROLL for (int q = 0; q < 3; q++) store_words(x[k], q, quads(k, q));
    }

  private:
    /// Where element `i` is kept. Threads that are four rows apart then use different banks.
    static INLINE u32 slot(u32 i) { return i ^ (i >> 2 & 4); }

    /// The two low words of each part.
    INLINE Fr low_words(u32 i) const {
        Fr x;
        UNROLL for (int q = 0; q < 2; q++) {
            Quad words = load_quad(&planes[q][slot(i)]);
            UNROLL for (int t = 0; t < 4; t++) x.limb[2 * t + q] = words.word[t];
        }
        return x;
    }
};
