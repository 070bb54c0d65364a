// The digits in which a scalar multiplies a point of G1, and that point's multiples for them.
#pragma once
#include "jacobian.cuh"

// With `u` for the size of the curve's parameter, `w = u^2` is a sixth root of unity among the scalars, and
// `w (x, y) = (beta x, -y)` (Gallant, Lambert and Vanstone). So a scalar is `a + b w` with halves of 127 bits.

/// A scalar in digits of three bits in Z[w], lowest first.
///
/// A byte's low six bits are zero, or else `1 + 6 e + j` for `w^j` times entry `e` of `DigitMultiples`. Its top two
/// count the zero bits that are skipped below the digit.
struct SplitScalar {
    static constexpr u32 SKIP_SHIFT = 6;
    uint8_t digits[48];
    u32 length;

    INLINE u32 digit(u32 place) const { return digits[place] & ((1 << SKIP_SHIFT) - 1); }
    INLINE u32 skipped(u32 place) const { return digits[place] >> SKIP_SHIFT; }
};

/// Numbers of Z[w] from which the powers of `w` make all digits. They start at 1, and each step adds a power of `w`.
struct Walk {
    /// The exponent of each step, in octal, the first step lowest.
    u32 steps;
    u32 stops;
};

/// A point times each stop of a walk, over one denominator `z`.
struct DigitMultiples {
    static constexpr int MOST_STOPS = 11;
    /// `x[1]` is `x[0]` times beta.
    Fp x[2][MOST_STOPS], y[MOST_STOPS], z;

    /// With `IS_AFFINE` it spends an inversion to make `z` one.
    template <bool IS_AFFINE>
    OUTLINE void fill(Fp base_x, Fp base_y, Fp beta, Walk walk) {
        // Until the second loop, each later `x[1]` holds its multiple's `z` over that of the one before.
        x[0][0] = base_x;
        x[1][0] = times(base_x, beta);
        y[0] = base_y;
        Jacobian sum = {base_x, base_y, Fp::one()};
        NO_UNROLL for (u32 i = 1; i < walk.stops; i++) {
            Affine<Fp> step = get(1 + (walk.steps >> 3 * (i - 1) & 7));
            Fp ratio;
            if (!sum.add(step.x, step.y, ratio)) {
                ratio = sum.y + sum.y;
                sum.double_in_place();
            }
            x[0][i] = sum.x;
            y[i] = sum.y;
            x[1][i] = ratio;
        }
        int i = walk.stops - 1;
        z = IS_AFFINE ? Fp::one() : sum.z;
        Fp scale = IS_AFFINE ? Fp(sum.z).inverse() : x[1][i];
        if (!IS_AFFINE) x[1][i--] = times(sum.x, beta);
        NO_UNROLL for (; i >= 0; i--) {
            Fp square = called_square(scale), scaled = times(x[0][i], square);
            y[i] = times(y[i], times(square, scale));
            if (i > 0) scale = times(scale, x[1][i]);
            x[0][i] = scaled;
            x[1][i] = times(scaled, beta);
        }
    }

    /// The multiple for a digit other than zero. The three cube roots of unity add up to zero.
    INLINE Affine<Fp> get(u32 digit) const {
        u32 entry = (digit - 1) / 6, power = (digit - 1) % 6;
        Affine<Fp> point = {x[power % 3 != 0][entry], y[entry]};
        if (power % 3 == 2) point.x = -(point.x + x[0][entry]);
        if (power % 2 == 1) point.y = -point.y;
        return point;
    }
};
