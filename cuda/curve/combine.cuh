// Adds points to a vector's: whole rows of them, or multiples that share one chain of doublings (Straus).
#pragma once
#include "digits.cuh"

/// One thread for each sum.
template <class F>
struct AddRows {
    /// One row after another, each with a point for every sum.
    const Affine<F>* points;
    Xyzz<F>* sums;
    u32 rows, row_length;

    INLINE void operator()(u32 i) const {
        Xyzz<F> sum = sums[i];
        NO_UNROLL for (u32 row = 0; row < rows; row++) sum.add(Affine<F>(points[row * row_length + i]));
        sums[i] = sum;
    }
};

/// One thread for each point, which is in the group or at infinity.
struct TabulateMultiples {
    Fp beta;
    const Affine<Fp>* points;
    /// They are affine.
    DigitMultiples* tables;
    Walk walk;
    u64 padding;

    INLINE void operator()(u32 i) const {
        Affine<Fp> base = points[i];
        if (base.is_infinity()) memset(&tables[i], 0, sizeof(DigitMultiples));
        else tables[i].fill<true>(base.x, base.y, beta, walk);
    }
};

/// A term's table and scalar.
struct IndexedTerm {
    u32 table, scalar;
};

/// The terms of one sum, which are consecutive.
struct TermRange {
    u32 sum, start, end;
    /// The length of their longest scalar.
    u32 digits;
};

/// One thread for each range. No two have the same sum.
struct AddMultiples {
    const DigitMultiples* tables;
    /// They skip no bits.
    const SplitScalar* scalars;
    const IndexedTerm* terms;
    const TermRange* ranges;
    Xyzz<Fp>* sums;

    INLINE void operator()(u32 i) const {
        TermRange range = ranges[i];
        Jacobian sum = {};
        NO_UNROLL for (int place = int(range.digits) - 1; place >= 0; place--) {
            NO_UNROLL for (int bit = 0; bit < 3 && !sum.is_infinity(); bit++) sum.double_in_place();
            NO_UNROLL for (u32 next = range.start; next < range.end; next++) {
                IndexedTerm term = terms[next];
                u32 digit = scalars[term.scalar].digit(place);
                if (digit == 0) continue;
                Affine<Fp> multiple = tables[term.table].get(digit);
                if (!multiple.is_infinity()) sum.add(multiple.x, multiple.y);
            }
        }
        Xyzz<Fp> total = sums[range.sum];
        total.add(sum.over(Fp::one(), Fp::one()));
        sums[range.sum] = total;
    }
};
