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
        // Adding zero subtracts p once, where that leaves the number positive.
        return narrow(x) + Fr::zero() + Fr::zero();
    }
};

/// Any eight limbs times a small number.
INLINE Loose times_small(const Fr& x, int factor) {
    u32 size = factor < 0 ? -factor : factor;
    Loose product;
    u64 carry = 0;
    UNROLL for (int i = 0; i < 8; i++) {
        carry += u64(x.limb[i]) * size;
        product.limb[i] = u32(carry);
        carry >>= 32;
    }
    product.limb[8] = u32(carry);
    return factor < 0 ? Loose{} - product : product;
}

/// A constant factor z, as the four numbers `z 2^(64 (c + 1)) mod p`.
///
/// Each multiplies its own 64 bits of the other factor, so the sum is only two limbs longer than a scalar.
/// Two rows of Montgomery reduction remove those: 76 wide multiplications in all, where `Fr`'s product has 112.
struct Twiddle {
    Fr copy[4];

    /// The product with any eight limbs. It lies between -p and 4 p.
    INLINE Loose times(const Fr& x) const {
        // The sum is `even + odd`, both indexed by limb. A wide multiplication adds to two limbs, of which the
        // first is even in `even` and odd in `odd`. A row is then two carry chains, as in `Columns`.
        u32 even[11] = {}, odd[11] = {};
        u32 negated[8];
        UNROLL for (int i = 0; i < 8; i++) negated[i] = ~ScalarField::modulus(i) + (i == 0);
        Chain chain;
        // Adds `word` times every second limb of `a` from `first` up. The last carry is dropped unless it `can_carry`.
        auto add_row = [&](u32* sum, const u32* a, int first, u32 word, bool linked, bool can_carry) {
            UNROLL for (int j = first; j < 8; j += 2) {
                chain.multiply_add(sum[j], sum[j + 1], a[j], word, linked || j > first);
            }
            if (can_carry) sum[8 + first % 2] = chain.add(sum[8 + first % 2], 0, true);
        };

        // A copy is below 2^255, so two rows of its odd limbs cannot carry.
        UNROLL for (int c = 0; c < 4; c++) {
            add_row(even, copy[c].limb, 0, x.limb[2 * c], false, c > 0);
            add_row(odd, copy[c].limb, 1, x.limb[2 * c], false, c > 1);
        }
        // The lowest limbs of 2^256 - p are 2^32 - 1 and 0. They just move the multiplier up one place.
        u32 first = even[0];
        even[1] = chain.add(even[1], first, false);
        add_row(even, negated, 2, first, true, true);
        add_row(odd, negated, 3, first, false, true);

        UNROLL for (int c = 0; c < 4; c++) {
            add_row(odd + 1, copy[c].limb, 0, x.limb[2 * c + 1], false, true);
            add_row(even + 1, copy[c].limb, 1, x.limb[2 * c + 1], false, c > 1);
        }
        u32 second = chain.add(even[1], odd[1], false);
        odd[2] = chain.add(odd[2], second, true);
        add_row(odd + 1, negated, 2, second, true, true);
        add_row(even + 1, negated, 3, second, false, true);

        // The reduction added multiples of 2^256 - p rather than of -p, so those of 2^256 come out again.
        Loose r;
        UNROLL for (int i = 0; i < 9; i++) r.limb[i] = chain.add(even[i + 2], odd[i + 2], i > 0);
        r.limb[6] = chain.sub(r.limb[6], first, false);
        r.limb[7] = chain.sub(r.limb[7], second, true);
        r.limb[8] = chain.sub(r.limb[8], 0, true);
        return r;
    }
};
