// Exposes each field operation, so that tests hold it to a reference on the host and on a device alike.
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
