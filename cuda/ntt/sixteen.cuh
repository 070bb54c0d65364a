// Butterflies on the tensor cores, for sixteen pairs of scalars that share a twiddle.
//
// A product with a constant is linear in the other factor's bytes. So it is a product with a matrix, whose rows are
// the constant times the weight of each byte, and it needs neither a wide multiplication nor a reduction.
#pragma once
#include "loose.cuh"
#include "warp.cuh"

/// Sixteen scalars in a warp, each in four lanes.
///
/// Lane `t` of a scalar has its part `t`: a signed number of three words, which weighs `2^(64 t)`. The parts
/// overlap, so no carry passes between lanes. A part's third word, its top, stays within 2^23 of zero.
using Sixteen = Lanes<RowWords>;

/// A twiddle as a matrix of 48 rows, which are numbers below p in 32 bytes each.
///
/// Row `12 t + k` is the twiddle times the weight of byte `k` of part `t`. A part's last byte only repeats its sign,
/// as 0 or 255, so it weighs -1/255 of its place.
struct TwiddleMatrix {
    /// Column `2 t + c` of slice `j` is byte `8 t + 2 j + c` of the rows, so that lane `t` gets all of its own part.
    Lanes<ColumnWords> slices[4];

    /// A table holds three quads for each lane. The lane's first and second words of each slice fill two of them, and
    /// its third words the last.
    INLINE TwiddleMatrix(const Quad (&stored)[3][32]) {
        each_lane([&](u32 lane) {
            Quad quads[3];
            UNROLL for (int i = 0; i < 3; i++) quads[i] = load_constant_quad(&stored[i][lane]);
            UNROLL for (int j = 0; j < 4; j++) {
                const u32* pair = quads[j / 2].word + j % 2 * 2;
                slices[j][lane] = {pair[0], pair[1], quads[2].word[j]};
            }
        });
    }

    /// The products. Each is below `48 * 255 p`, and its tops are below 2^14.
    INLINE Sixteen times(Sixteen x) const {
        Lanes<DotProducts> sums[4];
        UNROLL for (int j = 0; j < 4; j++) sums[j] = multiply_bytes(x, slices[j]);
        each_lane([&](u32 lane) {
            UNROLL for (int n = 0; n < 2; n++) {
                // These weigh `2^(16 j)`.
                u32 digit[4];
                UNROLL for (int j = 0; j < 4; j++) digit[j] = sums[j][lane].of[n][0] + (sums[j][lane].of[n][1] << 8);
                u32* part = x[lane].of[n];
                Chain chain;
                part[0] = chain.add(digit[0], digit[1] << 16, false);
                part[1] = chain.add(digit[2], u32((u64(digit[3]) << 32 | digit[1]) >> 16), true);
                part[2] = chain.add(0, digit[3] >> 16, true);
            }
        });
        return x;
    }
};

/// Replaces `a` by `a + b`, and `b` by `SIGN (a - b)`.
template <int SIGN>
INLINE void add_and_subtract_parts(Sixteen& a, Sixteen& b) {
    each_lane([&](u32 lane) {
        UNROLL for (int n = 0; n < 2; n++) {
            u32* x = a[lane].of[n];
            u32* y = b[lane].of[n];
            u32 difference[3];
            Chain chain;
            UNROLL for (int i = 0; i < 3; i++)
                difference[i] = SIGN > 0 ? chain.sub(x[i], y[i], i > 0) : chain.sub(y[i], x[i], i > 0);
            UNROLL for (int i = 0; i < 3; i++) x[i] = chain.add(x[i], y[i], i > 0);
            UNROLL for (int i = 0; i < 3; i++) y[i] = difference[i];
        }
    });
}

/// Eight limbs that represent a scalar, given the two low words of its four parts, and their tops. The parts' sum must
/// be within `2^19 p` of zero.
///
/// This is Barrett's reduction, modulo 2^256. It first adds `2^20 p`, which makes the quotient positive. That number's
/// limbs are also far enough from 0 and from 2^32 to take in the tops with no carry.
INLINE Fr join_parts(Fr low, Quad tops) {
    constexpr int LOG_BIAS = 20;
    // 2^285 / p.
    constexpr int32_t RECIPROCAL = 0x46aa129d;
    // The quotient has 41 bits of fraction. Lowering it by 2^-8 outweighs every rounding, so it is never too large.
    constexpr int64_t OFFSET = (int64_t(1) << (41 + LOG_BIAS)) - (int64_t(1) << 33);
    int32_t from_bit_244 = tops.word[3] << 12 | low.limb[7] >> 20;
    u32 quotient = multiply_add(from_bit_244, RECIPROCAL, OFFSET) >> 41;

    // As in `ProductSum`, the products that start at even limbs and those at odd ones have separate sums.
    u32* even = low.limb;
    u32 odd[8];
    UNROLL for (int i = 0; i < 8; i++) odd[i] = ScalarField::modulus(i) << LOG_BIAS;
    UNROLL for (int i = 1; i < 8; i++) odd[i] |= ScalarField::modulus(i - 1) >> (32 - LOG_BIAS);
    UNROLL for (int t = 0; t < 3; t++) odd[2 * t + 2] += tops.word[t];
    Chain chain;
    UNROLL for (int i = 0; i < 8; i += 2) chain.multiply_add(even[i], even[i + 1], negated_modulus(i), quotient, i > 0);
    UNROLL for (int i = 3; i < 7; i += 2) chain.multiply_add(odd[i], odd[i + 1], negated_modulus(i), quotient, i > 3);
    odd[7] = chain.add(odd[7], negated_modulus(7) * quotient, true);
    Fr r;
    UNROLL for (int i = 0; i < 8; i++) r.limb[i] = chain.add(even[i], odd[i], i > 0);
    return r;
}
