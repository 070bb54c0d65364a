// Many multiples of one point, for development parameters.
#pragma once
#include "xyzz.cuh"

/// One thread for each scalar.
template <class F>
struct MultiplyBase {
    /// Entry `(w << width) + d` is the base times `d << (w width)`.
    const Affine<F>* table;
    const Fr* scalars;
    Xyzz<F>* products;
    /// A divisor of 32, below 32.
    u64 width;

    INLINE void operator()(u32 i) const {
        Integer<Fr::N> scalar = scalars[i].to_integer();
        Xyzz<F> sum = Xyzz<F>::infinity();
        NO_UNROLL for (u32 bit = 0, w = 0; bit < 32 * Fr::N; bit += width, w++) {
            u32 digit = scalar.limb[bit / 32] >> bit % 32 & ((1u << width) - 1);
            sum.add(Affine<F>(table[(w << width) + digit]));
        }
        products[i] = sum;
    }
};

/// Thread `t` makes every `threads`-th point affine, with one inversion for all (Montgomery's trick).
template <class F>
struct Normalize {
    const Xyzz<F>* points;
    Affine<F>* out;
    u32 count, threads;

    INLINE void operator()(u32 t) const {
        F product = F::one();
        u32 i = t;
        NO_UNROLL for (; i < count; i += threads) {
            out[i].x = product;
            if (!points[i].is_infinity()) product = product * F(points[i].zzz);
        }
        F inverse = F(product).inverse();
        NO_UNROLL while (i > t) {
            i -= threads;
            Xyzz<F> p = points[i];
            F over_zzz = inverse * F(out[i].x), over_zz = (over_zzz * p.zz).squared();
            if (!p.is_infinity()) inverse = inverse * p.zzz;
            out[i] = p.is_infinity() ? Affine<F>{} : Affine<F>{p.x * over_zz, p.y * over_zzz};
        }
    }
};
