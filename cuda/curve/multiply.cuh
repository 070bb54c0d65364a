// Many points of G1, each times a scalar of its own, and the sums that make a transform of that.
#pragma once
#include "digits.cuh"

/// A vector that falls into equal transforms. Consecutive threads take the same element of each, so where there are
/// enough transforms, the threads of a warp share a scalar.
struct Elements {
    Xyzz<Fp>* points;
    /// The logarithms of the number of transforms, of the elements of each, and of the distance between those.
    u64 log_count, log_length, log_stride;

    /// The entry of a list of elements that thread `i` works on.
    INLINE u32 entry_of(u32 i) const { return i >> log_count; }

    /// That `element` of thread `i`'s transform.
    INLINE Xyzz<Fp>& point_of(u32 i, u32 element) const {
        u32 transform = i - (entry_of(i) << log_count), group = transform >> log_stride;
        return points[(((group << log_length) + element - group) << log_stride) + transform];
    }
};

/// An element, and what it is multiplied by.
struct ElementFactor {
    SplitScalar scalar;
    u32 element;
};

/// One thread for each factor and transform.
struct MultiplyPoints {
    Fp beta;
    Elements elements;
    const ElementFactor* factors;
    Walk walk;

    INLINE void operator()(u32 i) const {
        const ElementFactor& factor = factors[elements.entry_of(i)];
        Xyzz<Fp>& point = elements.point_of(i, factor.element);
        if (point.is_infinity()) return;
        DigitMultiples multiples;
        if (factor.scalar.length > 0) multiples.fill<false>(point.x, point.y, beta, walk);

        Jacobian sum = {};
        NO_UNROLL for (int place = int(factor.scalar.length) - 1; place >= 0; place--) {
            if (u32 digit = factor.scalar.digit(place)) {
                Affine<Fp> multiple = multiples.get(digit);
                sum.add(multiple.x, multiple.y);
            }
            u32 doublings = factor.scalar.skipped(place) + (place > 0 ? 3 : 0);
            NO_UNROLL for (; doublings > 0 && !sum.is_infinity(); doublings--) sum.double_in_place();
        }
        if (!sum.is_infinity()) sum.z = times(sum.z, multiples.z);
        point = sum.over(point.zz, point.zzz);
    }
};

/// `u` times any finite point of the curve: 63 doublings and 5 additions.
OUTLINE Jacobian times_u(Fp x, Fp y) {
    constexpr u64 U = 0xd201000000010000;
    Jacobian sum = {x, y, Fp::one()};
    NO_UNROLL for (int bit = 62; bit >= 0; bit--) {
        if (!sum.is_infinity()) sum.double_in_place();
        if (U >> bit & 1) sum.add(x, y);
    }
    return sum;
}

/// Multiplies points by a fourth root of unity, `u^3` or its negative. One thread for each turned element and
/// transform.
struct TurnPoints {
    Fp beta;
    Elements elements;
    const u32* turned;
    u64 is_negative;

    INLINE void operator()(u32 i) const {
        Xyzz<Fp>& point = elements.point_of(i, turned[elements.entry_of(i)]);
        if (point.is_infinity()) return;
        Fp y = point.y;
        point = times_u(times(point.x, beta), is_negative ? y : -y).over(point.zz, point.zzz);
    }
};

/// Tests that `u^2 (x, y) = (beta x, -y)`, which holds in G1 and nowhere else on the curve (Scott). One thread for
/// each point.
struct FindOutsideGroup {
    Fp beta;
    const Affine<Fp>* points;
    /// Set to 1 plus the index of some point that fails.
    u32* found;

    INLINE void operator()(u32 i) const {
        Affine<Fp> point = points[i];
        if (!point.is_infinity() && !is_in_group(point)) *found = i + 1;
    }

    INLINE bool is_in_group(const Affine<Fp>& point) const {
        Jacobian once = times_u(point.x, point.y);
        if (once.is_infinity()) return false;
        Jacobian twice = times_u(once.x, once.y);
        if (twice.is_infinity()) return false;
        Fp z = times(once.z, twice.z), zz = called_square(z);
        return (twice.x - times(times(point.x, beta), zz)).is_zero()
            && (twice.y + times(point.y, times(zz, z))).is_zero();
    }
};

/// Replaces two points by their sum and their difference. One thread for each pair of a block's halves.
struct AddAndSubtract {
    Xyzz<Fp>* points;
    u64 log_half;

    INLINE void operator()(u32 i) const {
        u32 low = i + (i >> log_half << log_half), high = low + (1u << log_half);
        if (add_on_chords(points[low], points[high])) return;
        Xyzz<Fp> a = points[low], b = points[high];
        NO_UNROLL for (int side = 0; side < 2; side++) {
            Xyzz<Fp> sum = a;
            sum.add(b);
            points[side == 0 ? low : high] = sum;
            b.y = -b.y;
        }
    }

    /// The usual case, in which the two share most products. It changes nothing and returns false unless the
    /// points are finite and differ in `x`.
    static INLINE bool add_on_chords(Xyzz<Fp>& a, Xyzz<Fp>& b) {
        if (a.is_infinity() || b.is_infinity()) return false;
        Fp a_x = times(a.x, b.zz), p = times(b.x, a.zz) - a_x;
        if (p.is_zero()) return false;
        Fp a_y = times(a.y, b.zzz), b_y = times(b.y, a.zzz);
        Fp pp = called_square(p), ppp = times(pp, p), q = times(a_x, pp);
        a.zz = b.zz = times(times(a.zz, b.zz), pp);
        a.zzz = b.zzz = times(times(a.zzz, b.zzz), ppp);
        NO_UNROLL for (int side = 0; side < 2; side++) {
            Xyzz<Fp>& out = side == 0 ? a : b;
            Fp r = b_y - a_y, x = called_square(r) - ppp - q - q;
            out.x = x;
            out.y = called_sum_of_products(r, q - x, a_y.complement(), ppp);
            b_y = -b_y;
        }
        return true;
    }
};
