// Adds a run of affine points to one point, at seven products and two squares each. `Xyzz::add` takes eight and two.
//
// An addition needs the sum's y only to find how far the next point lies above it. The point that was just added is
// on the chord, so its y gives that height as well, and the sum's own y is never computed.
#pragma once
#include "xyzz.cuh"

/// Only the chord rule is here. No point may be at infinity, and one that doubles or cancels the sum spoils the run.
template <class F>
struct Chords {
    /// `first_y` belongs to the first point that will be added.
    INLINE Chords(const Xyzz<F>& start, const F& first_y)
        : x(start.x), zz(start.zz), zzz(start.zzz), rise(times(first_y, start.zzz) - start.y) {}

    /// Adds a point. `both_ys()` is its y plus the next point's, or its y alone if it is the last. It is called late,
    /// so the next point may still be on its way.
    template <class BothYs>
    INLINE void add(const F& point_x, BothYs both_ys) {
        F run = times(point_x, zz) - x;
        // The new scale is `run` times the old one.
        auto [new_zz, scaled_x, cube] = times_all(square(run), zz, x, run);
        zz = new_zz;
        zzz = times(zzz, cube);
        F scaled_point_x = scaled_x + cube, both_xs = scaled_x + scaled_point_x;
        x = square(rise) - both_xs;
        F past_point = x - scaled_point_x;
        rise = F::sum_of_products(both_ys(), zzz, rise, past_point);
    }

    /// Whether some point had the x of the sum before it. That makes `zz` zero, and it stays so.
    INLINE bool is_spoilt() const { return zz.is_zero(); }

    /// The sum, once the last point is added.
    INLINE Xyzz<F> sum() const { return {x, -rise, zz, zzz}; }

  private:
    F x, zz, zzz;
    /// The next point's y less the sum's, at the sum's scale.
    F rise;
};
