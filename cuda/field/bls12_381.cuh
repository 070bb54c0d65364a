// The two prime fields of BLS12-381, with the limbs and the Montgomery radix that blst uses.
#pragma once
#include "montgomery.cuh"

/// The field of coordinates: 381 bits.
struct BaseField {
    static constexpr int N = 12, SPARE_BITS = 3;
    /// -1 / modulus, mod 2^32.
    static constexpr u32 INVERSE = 0xfffcfffd;

    /// The prime.
    static INLINE u32 modulus(int i) {
        constexpr u32 v[N] = {0xffffaaab, 0xb9feffff, 0xb153ffff, 0x1eabfffe, 0xf6b0f624, 0x6730d2a0,
                              0xf38512bf, 0x64774b84, 0x434bacd7, 0x4b1ba7b6, 0x397fe69a, 0x1a0111ea};
        return v[i];
    }

    /// R = 2^(32 N), reduced.
    static INLINE u32 one(int i) {
        constexpr u32 v[N] = {0x0002fffd, 0x76090000, 0xc40c0002, 0xebf4000b, 0x53c758ba, 0x5f489857,
                              0x70525745, 0x77ce5853, 0xa256ec6d, 0x5c071a97, 0xfa80e493, 0x15f65ec3};
        return v[i];
    }

    /// R^2, reduced.
    static INLINE u32 r_squared(int i) {
        constexpr u32 v[N] = {0x1c341746, 0xf4df1f34, 0x09d104f1, 0x0a76e6a6, 0x4c95b6d5, 0x8de5476c,
                              0x939d83c0, 0x67eb88a9, 0xb519952d, 0x9a793e85, 0x92cae3aa, 0x11988fe5};
        return v[i];
    }

    /// 2^30 R^2, reduced.
    static INLINE u32 inversion_seed(int i) {
        constexpr u32 v[N] = {0xe68735b4, 0xbdf11440, 0xc23f610d, 0x41e199b1, 0x827901d3, 0x07d7d881,
                              0x876bb33e, 0xc583c06a, 0xc99d3568, 0xaa39e32a, 0x4c67bf09, 0x0a24c27e};
        return v[i];
    }
};

/// The field of witnesses and exponents: 255 bits.
struct ScalarField {
    static constexpr int N = 8, SPARE_BITS = 1;
    /// -1 / modulus, mod 2^32.
    static constexpr u32 INVERSE = 0xffffffff;

    /// The prime.
    static INLINE u32 modulus(int i) {
        constexpr u32 v[N] = {0x00000001, 0xffffffff, 0xfffe5bfe, 0x53bda402,
                              0x09a1d805, 0x3339d808, 0x299d7d48, 0x73eda753};
        return v[i];
    }

    /// R = 2^(32 N), reduced.
    static INLINE u32 one(int i) {
        constexpr u32 v[N] = {0xfffffffe, 0x00000001, 0x00034802, 0x5884b7fa,
                              0xecbc4ff5, 0x998c4fef, 0xacc5056f, 0x1824b159};
        return v[i];
    }

    /// R^2, reduced.
    static INLINE u32 r_squared(int i) {
        constexpr u32 v[N] = {0xf3f29c6d, 0xc999e990, 0x87925c23, 0x2b6cedcb,
                              0x7254398f, 0x05d31496, 0x9f59ff11, 0x0748d9d9};
        return v[i];
    }
};

using Fp = Montgomery<BaseField>;
using Fr = Montgomery<ScalarField>;
