// Converts points, in place, between a parameter file's bytes and Montgomery form.
#pragma once
#include "xyzz.cuh"

/// The flag for infinity in an encoding's first word, read as little-endian.
constexpr u32 INFINITY_FLAG = 0x40;

/// Reads 48 big-endian bytes. False if they are not below the modulus, as with any flag set.
INLINE bool decode(Fp& f) {
    Integer<Fp::N> x;
    UNROLL for (int i = 0; i < Fp::N; i++) x.limb[i] = swap_bytes(f.limb[Fp::N - 1 - i]);
    f = Fp::from_integer(x);
    return Fp::holds(x);
}

INLINE void encode(Fp& f) {
    Integer<Fp::N> x = f.to_integer();
    UNROLL for (int i = 0; i < Fp::N; i++) f.limb[i] = swap_bytes(x.limb[Fp::N - 1 - i]);
}

/// Files hold `c1` first.
INLINE bool decode(Fp2& f) {
    f = {f.c1, f.c0};
    bool low = decode(f.c0), high = decode(f.c1);
    return low && high;
}

INLINE void encode(Fp2& f) {
    f = {f.c1, f.c0};
    encode(f.c0);
    encode(f.c1);
}

INLINE u32& flags(Fp& f) { return f.limb[0]; }
INLINE u32& flags(Fp2& f) { return f.c0.limb[0]; }

/// A quarter of the curve's constant b.
INLINE Fp quarter_b(const Fp&) { return Fp::one(); }
INLINE Fp2 quarter_b(const Fp2&) { return {Fp::one(), Fp::one()}; }

template <class F>
struct Decode {
    Affine<F>* points;
    /// Set to 1 if a point is not on the curve.
    u32* damaged;

    INLINE void operator()(u32 i) const {
        Affine<F> p = points[i], bare = p;
        flags(bare.x) ^= INFINITY_FLAG;
        if (bare.x.is_null() && bare.y.is_null()) {
            points[i] = bare;
            return;
        }
        bool x_fits = decode(p.x), y_fits = decode(p.y);
        F b = quarter_b(p.x);
        b = b + b;
        if (!x_fits || !y_fits || !(p.y.squared() - p.x.squared() * p.x - b - b).is_zero()) *damaged = 1;
        points[i] = p;
    }
};

template <class F>
struct Encode {
    Affine<F>* points;

    INLINE void operator()(u32 i) const {
        Affine<F> p = points[i];
        bool infinite = p.is_infinity();
        encode(p.x);
        encode(p.y);
        if (infinite) flags(p.x) = INFINITY_FLAG;
        points[i] = p;
    }
};
