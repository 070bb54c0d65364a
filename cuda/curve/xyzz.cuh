// Points of y^2 = x^3 + b over any field: G1 over Fp, G2 over Fp2.
// Formula names are those of Bernstein and Lange's Explicit-Formulas Database.
#pragma once
#include "../field/fp2.cuh"

/// A point by its coordinates. (0, 0), which is on neither curve, stands for infinity.
template <class F>
struct Affine {
    F x, y;

    /// Both groups have odd order, so no other point has y = 0.
    INLINE bool is_infinity() const { return y.is_null(); }
};

/// The point (x / zz, y / zzz), where zz^3 = zzz^2. Zeroed memory is infinity.
template <class F>
struct Xyzz {
    F x, y, zz, zzz;

    static INLINE Xyzz infinity() { return {}; }

    INLINE bool is_infinity() const { return zz.is_null(); }

    /// Adds any affine point (madd-2008-s).
    INLINE void add(const Affine<F>& b) {
        if (b.is_infinity()) return;
        if (is_infinity()) {
            *this = {b.x, b.y, F::one(), F::one()};
            return;
        }
        F p = times(b.x, zz) - x, r = times(b.y, zzz) - y;
        if (p.is_zero()) return add_same_x(r);
        chord(p, r);
    }

    /// Adds any point (add-2008-s).
    OUTLINE void add(const Xyzz& b) {
        if (b.is_infinity()) return;
        if (is_infinity()) {
            *this = b;
            return;
        }
        Xyzz a = {times(x, b.zz), times(y, b.zzz), zz, zzz};
        F p = times(b.x, zz) - a.x, r = times(b.y, zzz) - a.y;
        if (p.is_zero()) return add_same_x(r);
        a.zz = times(zz, b.zz);
        a.zzz = times(zzz, b.zzz);
        a.chord(p, r);
        *this = a;
    }

    /// Doubles any point (dbl-2008-s-1).
    OUTLINE void double_in_place() {
        if (is_infinity()) return;
        F u = y + y, v = u.squared(), w = times(u, v), s = times(x, v), xx = x.squared(), m = xx + xx + xx;
        x = m.squared() - s - s;
        y = F::difference_of_products(m, s - x, w, y);
        zz = times(zz, v);
        zzz = times(zzz, w);
    }

  private:
    /// Adds the point that lies `p` across and `r` up from this one, at this one's scale.
    INLINE void chord(const F& p, const F& r) {
        auto [new_zz, q, ppp] = times_all(square(p), zz, x, p);
        zz = new_zz;
        zzz = times(zzz, ppp);
        x = square(r) - ppp - q - q;
        y = F::difference_of_products(r, q - x, ppp, y);
    }

    /// Adds this point itself if `r` is zero, else its opposite. The call gets a copy, because a point
    /// whose address escapes cannot live in registers.
    INLINE void add_same_x(const F& r) {
        Xyzz copy = r.is_zero() ? *this : infinity();
        copy.double_in_place();
        *this = copy;
    }
};
