// Exposes the field operations: to tests, on the host and on a device alike, and to measurements.
#pragma once
#include "fp2.cuh"

/// Thread `i` writes `a + b`, `a - b`, `a b`, `a^2`, `a b + b^2` and `1 / a` for its pair of operands.
template <class F>
struct ProbeField {
    const F* operands;
    F* results;

    INLINE void operator()(u32 i) const {
        F a = operands[2 * i], b = operands[2 * i + 1], *out = results + 6 * i;
        out[0] = a + b;
        out[1] = a - b;
        out[2] = a * b;
        // The scalar field has no spare bits for the other three, and no kernel needs them.
        if constexpr (sizeof(F) != sizeof(Fr)) {
            out[3] = a.squared();
            out[4] = F::difference_of_products(a, b, b, -b);
            out[5] = a.inverse();
        }
    }
};

/// The device's limit: `2 pairs` products in each thread, in registers alone.
template <class F>
struct RepeatProducts {
    F* values;
    u64 pairs;

    INLINE void operator()(u32 i) const {
        F a = values[i], b = a + a;
        NO_UNROLL for (u32 left = pairs; left > 0; left--) {
            a = a * b;
            b = b * a;
        }
        values[i] = b;
    }
};

/// One thread for each word of some made-up field elements, on which a card can be timed.
struct Scramble {
    u32* words;
    /// The words of an element, and what its highest word stays below.
    u32 limbs, top;

    INLINE void operator()(u32 i) const {
        u64 x = (i + u64(1)) * 0x9e3779b97f4a7c15;
        UNROLL for (int round = 0; round < 2; round++) x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9;
        u32 word = x >> 32;
        words[i] = i % limbs == limbs - 1 ? u64(word) * top >> 32 : word;
    }
};
