// Many points of G1, each times a scalar of its own, and the sums that make a transform of that.
#pragma once
#include "xyzz.cuh"

/// The point (x / z^2, y / z^3). It doubles in fewer products than `Xyzz`, and every product is a call,
/// so that a whole multiplication stays in the instruction cache. Zeroed memory is infinity.
struct Jacobian {
    Fp x, y, z;

    INLINE bool is_infinity() const { return z.is_null(); }

    /// Doubles a finite point, and multiplies `z` by `2 y`.
    INLINE void double_in_place() {
        Fp xx = called_square(x), m = xx + xx + xx, yy = called_square(y), yy2 = yy + yy, yy4 = yy2 + yy2;
        Fp s = times(x, yy4);
        z = times(y + y, z);
        x = called_square(m) - s - s;
        y = called_sum_of_products(m, s - x, yy2.complement(), yy4);
    }

    /// Adds a finite point to a finite one (madd-2004-hmv), and sets `h` to the factor of `z`. If the two
    /// are equal it changes nothing and returns false.
    INLINE bool add(const Fp& other_x, const Fp& other_y, Fp& h) {
        Fp zz = called_square(z), r = times(other_y, times(zz, z)) - y;
        h = times(other_x, zz) - x;
        if (h.is_zero()) {
            if (r.is_zero()) return false;
            z = Fp::zero();
            return true;
        }
        z = times(z, h);
        Fp hh = called_square(h), hhh = times(hh, h), v = times(x, hh);
        x = called_square(r) - hhh - v - v;
        y = called_sum_of_products(r, v - x, y.complement(), hhh);
        return true;
    }
};

/// The multiples 1 to 8 of a point, over one denominator `z`.
///
/// No formula uses the curve's constant, so points with a common denominator can pass for affine ones of
/// an isomorphic curve. Whatever is computed from them gets the denominator back at the end.
struct Multiples {
    static constexpr int COUNT = 8;
    /// `x[1]` is `x[0]` times a cube root of unity.
    Fp x[2][COUNT], y[COUNT], z;

    OUTLINE void fill(Fp base_x, Fp base_y, Fp beta) {
        // Until the second loop, `x[1]` holds each multiple's `z` over that of the one before.
        Jacobian sum = {base_x, base_y, Fp::one()};
        x[0][0] = base_x;
        y[0] = base_y;
        x[1][0] = Fp::one();
        sum.double_in_place();
        Fp ratio = sum.z;
        NO_UNROLL for (int i = 1; i < COUNT; i++) {
            if (i > 1) sum.add(base_x, base_y, ratio);
            x[0][i] = sum.x;
            y[i] = sum.y;
            x[1][i] = ratio;
        }
        z = sum.z;
        Fp scale = Fp::one();
        NO_UNROLL for (int i = COUNT - 1; i >= 0; i--) {
            Fp square = called_square(scale), scaled = times(x[0][i], square);
            y[i] = times(y[i], times(square, scale));
            scale = times(scale, x[1][i]);
            x[0][i] = scaled;
            x[1][i] = times(scaled, beta);
        }
    }
};

/// The scalar `k[0] + k[1] u^2`, where `u` is the curve's parameter and `u^2 (x, y) = (beta x, -y)`
/// (Gallant, Lambert and Vanstone). Each half is 32 signed digits, each stored in four bits with 8 added.
struct SplitScalar {
    u32 k[2][4];
};

/// One thread for each product. A run of points shares a scalar.
struct MultiplyPoints {
    Fp beta;
    Xyzz<Fp>* points;
    const SplitScalar* scalars;
    /// The length of a run, and the distance from its start to the next one's.
    u64 log_run, log_stride;

    INLINE void operator()(u32 i) const {
        u32 run = i >> log_run;
        Xyzz<Fp>& point = points[(run << log_stride) + i - (run << log_run)];
        if (point.is_infinity()) return;
        Multiples multiples;
        multiples.fill(point.x, point.y, beta);

        Jacobian sum = {};
        int doublings = 0;
        // A step is an addition, after the doublings that the last one left to do.
        NO_UNROLL for (int step = 63;; step--) {
            NO_UNROLL for (; doublings > 0 && !sum.is_infinity(); doublings--) sum.double_in_place();
            if (step < 0) break;
            int window = step / 2, half = step % 2;
            int digit = int(scalars[run].k[half][window / 8] >> window % 8 * 4 & 15) - 8;
            doublings = half == 0 && window > 0 ? 4 : 0;
            if (digit == 0) continue;
            int entry = (digit < 0 ? -digit : digit) - 1;
            Fp x = multiples.x[half][entry], y = multiples.y[entry], h;
            if ((digit < 0) != (half == 1)) y = -y;
            if (sum.is_infinity()) sum = {x, y, Fp::one()};
            else if (!sum.add(x, y, h)) doublings++;
        }
        if (sum.is_infinity()) {
            point = Xyzz<Fp>::infinity();
            return;
        }
        Fp z = times(sum.z, multiples.z), zz = called_square(z);
        point = {sum.x, sum.y, times(zz, point.zz), times(times(zz, z), point.zzz)};
    }
};

/// Replaces two points by their sum and their difference. One thread for each pair of a block's halves.
struct AddAndSubtract {
    Xyzz<Fp>* points;
    u64 log_half;

    INLINE void operator()(u32 i) const {
        u32 low = i + (i >> log_half << log_half), high = low + (1u << log_half);
        Xyzz<Fp> a = points[low], b = points[high];
        NO_UNROLL for (int side = 0; side < 2; side++) {
            Xyzz<Fp> sum = a;
            sum.add(b);
            points[side == 0 ? low : high] = sum;
            b.y = -b.y;
        }
    }
};
