// A prime field in Montgomery form, on 32-bit limbs.
#pragma once
#include "columns.cuh"

/// The plain value of a field element, as opposed to its Montgomery form. Lowest limb first.
template <int N>
struct Integer {
    u32 limb[N];
};

/// `x R mod p`, always fully reduced. The modulus must leave the top bit of its last limb clear.
template <class Field>
struct alignas(16) Montgomery {
    static constexpr int N = Field::N;
    u32 limb[N];

    static INLINE Montgomery zero() { return {}; }

    static INLINE Montgomery one() {
        Montgomery r;
        UNROLL for (int i = 0; i < N; i++) r.limb[i] = Field::one(i);
        return r;
    }

    /// Whether `x` is below the modulus.
    static INLINE bool holds(const Integer<N>& x) {
        Chain chain;
        UNROLL for (int i = 0; i < N; i++) chain.sub(x.limb[i], Field::modulus(i), i > 0);
        return chain.borrow_mask() != 0;
    }

    static INLINE Montgomery from_integer(const Integer<N>& x) {
        Montgomery plain, r_squared;
        UNROLL for (int i = 0; i < N; i++) {
            plain.limb[i] = x.limb[i];
            r_squared.limb[i] = Field::r_squared(i);
        }
        return r_squared * plain;
    }

    INLINE Integer<N> to_integer() const {
        Columns<Field> sum;
        UNROLL for (int i = 0; i < N; i++) sum.even[i] = limb[i];
        UNROLL for (int i = 0; i < N; i++) {
            if (i > 0) sum.shift();
            sum.cancel_low_word(i > 0);
        }
        // (x + m p) / R < p, since x < p and m < R.
        Integer<N> x;
        sum.finish(x.limb);
        return x;
    }

    INLINE bool is_zero() const {
        u32 any = 0;
        UNROLL for (int i = 0; i < N; i++) any |= limb[i];
        return any == 0;
    }

    INLINE Montgomery operator+(const Montgomery& b) const {
        Montgomery r;
        Chain chain;
        UNROLL for (int i = 0; i < N; i++) r.limb[i] = chain.add(limb[i], b.limb[i], i > 0);
        return r.reduced_once();
    }

    INLINE Montgomery operator-(const Montgomery& b) const {
        Montgomery r;
        Chain chain;
        UNROLL for (int i = 0; i < N; i++) r.limb[i] = chain.sub(limb[i], b.limb[i], i > 0);
        u32 mask = chain.borrow_mask();
        UNROLL for (int i = 0; i < N; i++) r.limb[i] = chain.add(r.limb[i], Field::modulus(i) & mask, i > 0);
        return r;
    }

    INLINE Montgomery operator-() const { return zero() - *this; }

    INLINE Montgomery operator*(const Montgomery& b) const {
        return reduce_rows([&](Columns<Field>& sum, int i) { sum.add_row(limb, b.limb[i], i > 0); });
    }

    /// The square, with each mixed product computed once: row `i` multiplies limb `i` by itself and by
    /// twice the limbs above it.
    INLINE Montgomery squared() const {
        static_assert(N == 12, "needs two spare bits in the modulus");
        return reduce_rows([&](Columns<Field>& sum, int i) {
            u32 row[N] = {};
            UNROLL for (int j = 0; j < N; j++) {
                if (j == i) row[j] = limb[j];
                if (j > i) row[j] = limb[j] << 1 | (j > i + 1 ? limb[j - 1] >> 31 : 0);
            }
            sum.add_row(row, limb[i], i > 0, i);
        });
    }

    /// `a b + c d`, with one reduction for both products.
    static INLINE Montgomery sum_of_products(const Montgomery& a, const Montgomery& b, const Montgomery& c,
                                             const Montgomery& d) {
        static_assert(N == 12, "needs two spare bits in the modulus");
        return reduce_rows([&](Columns<Field>& sum, int i) {
            sum.add_row(a.limb, b.limb[i], i > 0);
            sum.add_row(c.limb, d.limb[i], false);
        });
    }

    /// `x^(p - 2)`: the inverse, or zero for zero.
    OUTLINE Montgomery inverse() const {
        static_assert(N == 12, "subtracts 2 from the lowest limb alone");
        Montgomery x = *this, r = one();
        NO_UNROLL for (int i = N - 1; i >= 0; i--) {
            u32 exponent = Field::modulus(i) - (i == 0 ? 2 : 0);
            NO_UNROLL for (int bit = 31; bit >= 0; bit--) {
                r = r.squared();
                if (exponent >> bit & 1) r = r * x;
            }
        }
        return r;
    }

  private:
    /// Interleaves the rows that `add_row(sum, i)` adds with their reduction (Koc, Acar and Kaliski's
    /// coarsely integrated operand scanning).
    template <class AddRow>
    static INLINE Montgomery reduce_rows(AddRow add_row) {
        Columns<Field> sum;
        UNROLL for (int i = 0; i < N; i++) {
            if (i > 0) sum.shift();
            add_row(sum, i);
            sum.cancel_low_word(false);
        }
        Montgomery r;
        sum.finish(r.limb);
        return r.reduced_once();
    }

    /// Reduces a value below twice the modulus.
    INLINE Montgomery reduced_once() const {
        Montgomery r;
        Chain chain;
        UNROLL for (int i = 0; i < N; i++) r.limb[i] = chain.sub(limb[i], Field::modulus(i), i > 0);
        bool was_reduced = chain.borrow_mask() != 0;
        UNROLL for (int i = 0; i < N; i++) r.limb[i] = was_reduced ? limb[i] : r.limb[i];
        return r;
    }
};
