// Scalars that are not reduced between butterflies, and their products with constants.
#pragma once
#include "../field/bls12_381.cuh"

/// Some representative of a scalar: a signed number of nine limbs. Sums and differences are plain.
struct Loose {
    u32 limb[9];

    static INLINE Loose from(const Fr& x) {
        Loose r = {};
        UNROLL for (int i = 0; i < 8; i++) r.limb[i] = x.limb[i];
        return r;
    }

    INLINE Loose operator+(const Loose& b) const {
        Loose r;
        Chain chain;
        UNROLL for (int i = 0; i < 9; i++) r.limb[i] = chain.add(limb[i], b.limb[i], i > 0);
        return r;
    }

    INLINE Loose operator-(const Loose& b) const {
        Loose r;
        Chain chain;
        UNROLL for (int i = 0; i < 9; i++) r.limb[i] = chain.sub(limb[i], b.limb[i], i > 0);
        return r;
    }
};

/// The eight limbs at `low` and `high`.
INLINE Fr join(Quad low, Quad high) {
    return {{low.word[0], low.word[1], low.word[2], low.word[3], high.word[0], high.word[1], high.word[2], high.word[3]}};
}

/// Multiples of the modulus p, by the bits of a loose scalar from 255 up.
///
/// Entry `k + REACH` is the largest multiple that is at most `k 2^255`, modulo 2^256. It is stored as two
/// planes of 16 bytes, so that different entries use different banks of shared memory.
struct Reducer {
    /// A loose scalar must stay within `REACH 2^255` of zero, which is 44 p.
    static constexpr int REACH = 40;
    Quad low[2 * REACH], high[2 * REACH];

    /// A representative below `2^255 + p`. It fits eight limbs, but only `canonical` makes it a proper `Fr`.
    INLINE Fr narrow(const Loose& x) const {
        int k = int32_t(x.limb[8] << 1 | x.limb[7] >> 31) + REACH;
        Fr r = join(low[k], high[k]);
        Chain chain;
        UNROLL for (int i = 0; i < 8; i++) r.limb[i] = chain.sub(x.limb[i], r.limb[i], i > 0);
        return r;
    }

    /// The representative below p.
    INLINE Fr canonical(const Loose& x) const {
        Fr r = narrow(x);
        UNROLL for (int round = 0; round < 2; round++) {
            Fr less;
            Chain chain;
            UNROLL for (int i = 0; i < 8; i++) less.limb[i] = chain.sub(r.limb[i], ScalarField::modulus(i), i > 0);
            bool is_below = chain.borrow_mask() != 0;
            UNROLL for (int i = 0; i < 8; i++) r.limb[i] = is_below ? r.limb[i] : less.limb[i];
        }
        return r;
    }
};

/// Limb `i` of 2^256 - p. The lowest two are 2^32 - 1 and 0, so a row of Montgomery reduction with this number
/// needs no product for them: they just move the row's multiplier up one place.
INLINE u32 negated_modulus(int i) { return ~ScalarField::modulus(i) + (i == 0); }

/// A sum of products, as `even + odd`, both indexed by limb.
///
/// A wide multiplication adds to two limbs, of which the first is even in `even` and odd in `odd`. A row is then
/// two carry chains, as in `Columns`. Rows must come in the order of their places.
struct ProductSum {
    u32 even[11] = {}, odd[11] = {};
    Chain chain;

    /// Adds `a` times `word`, at place 0 or 1. `a` is below 2^255 if there is more than one row at that place.
    /// `earlier` counts those that came before.
    INLINE void add(int place, const Fr& a, u32 word, int earlier) {
        add_half(place, a.limb, 0, word, false, place > 0 || earlier > 0);
        add_half(place, a.limb, 1, word, false, earlier > 1);
    }

    /// Cancels limb 0 or 1 with a multiple of 2^256 - p, and returns the multiplier.
    INLINE u32 cancel(int place) {
        u32 negated[8];
        UNROLL for (int i = 0; i < 8; i++) negated[i] = negated_modulus(i);
        u32 word = place == 0 ? even[0] : chain.add(even[1], odd[1], false);
        u32& above = place == 0 ? even[1] : odd[2];
        above = chain.add(above, word, place > 0);
        add_half(place, negated, 2, word, true, true);
        add_half(place, negated, 3, word, false, true);
        return word;
    }

    /// The nine limbs from `place` up.
    INLINE Loose from(int place) {
        Loose r;
        UNROLL for (int i = 0; i < 9; i++) r.limb[i] = chain.add(even[i + place], odd[i + place], i > 0);
        return r;
    }

    /// What is left above `count` cancelled limbs, given the last two multipliers. Those added multiples of
    /// 2^256 - p rather than of -p, so the multiples of 2^256 come out again.
    INLINE Loose quotient(int count, u32 previous, u32 last) {
        Loose r = from(count);
        if (count > 1) r.limb[6] = chain.sub(r.limb[6], previous, false);
        r.limb[7] = chain.sub(r.limb[7], last, count > 1);
        r.limb[8] = chain.sub(r.limb[8], 0, true);
        return r;
    }

  private:
    /// Adds `word` times every second limb of `a` from `first` up.
    INLINE void add_half(int place, const u32* a, int first, u32 word, bool linked, bool can_carry) {
        u32* sum = ((place + first) % 2 ? odd : even) + place;
        UNROLL for (int j = first; j < 8; j += 2) chain.multiply_add(sum[j], sum[j + 1], a[j], word, linked || j > first);
        if (can_carry) sum[8 + first % 2] = chain.add(sum[8 + first % 2], 0, true);
    }
};

/// Any eight limbs times a small number.
INLINE Loose times_small(const Fr& x, int factor) {
    ProductSum sum;
    sum.add(0, x, factor < 0 ? -factor : factor, 0);
    return factor < 0 ? Loose{} - sum.from(0) : sum.from(0);
}

/// Any eight limbs times `word / 2^32`. The result lies between -p and 2^256.
INLINE Loose times_fraction(const Fr& x, u32 word) {
    ProductSum sum;
    sum.add(0, x, word, 0);
    u32 multiplier = sum.cancel(0);
    return sum.quotient(1, 0, multiplier);
}

/// A constant factor z, as the four numbers `z 2^(64 (c + 1)) mod p`.
///
/// Each multiplies its own 64 bits of the other factor, so the sum is only two limbs longer than a scalar.
/// Two rows of Montgomery reduction remove those: 76 wide multiplications in all, where `Fr`'s product has 112.
struct Twiddle {
    Fr copy[4];

    /// The product with any eight limbs. It lies between -p and 4 p.
    INLINE Loose times(const Fr& x) const {
        ProductSum sum;
        UNROLL for (int c = 0; c < 4; c++) sum.add(0, copy[c], x.limb[2 * c], c);
        u32 first = sum.cancel(0);
        UNROLL for (int c = 0; c < 4; c++) sum.add(1, copy[c], x.limb[2 * c + 1], c);
        u32 second = sum.cancel(1);
        return sum.quotient(2, first, second);
    }
};
