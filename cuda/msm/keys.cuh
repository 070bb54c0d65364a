// Turns scalars and bits into keys. A key names the bucket that a point goes to, and its sign.
#pragma once
#include "../field/bls12_381.cuh"
#include "../rows/variables.cuh"

constexpr u32 NO_KEY = ~0u, NEGATE = 1u << 31;

/// Cuts a scalar's 255 bits into `windows` signed digits: the lowest `wider` of `width + 1` bits, the rest of `width`.
///
/// It cuts the Montgomery form as it stands, and the host takes the radix out of the sum. That saves a
/// reduction, and spreads small values over the buckets as it does large ones.
struct DenseKeys {
    const Fr* scalars;
    /// The key of window `w` and place `i` goes to `keys[w * stride + i]`.
    u32* keys;
    /// Scalar `i` belongs to sum `i % sums`. Buckets lie by window, and within a window by sum.
    u32 stride, sums, windows, width, wider, padding;

    /// One thread for each scalar, whose keys keep its place.
    INLINE void operator()(u32 i) const { cut(scalars[i], i % sums, i); }

    /// Booth's recoding: a window borrows the top bit of the one below, and its own top bit counts negative.
    INLINE void cut(Fr x, u32 sum, u32 place) const {
        // Of a scalar and its opposite one is below 2^254, which leaves the last window's sign clear.
        u32 sign = x.limb[Fr::N - 1] >> 30 ? NEGATE : 0;
        if (sign) x = x.complement();
        u32 first_bucket = 0, carry = 0;
        NO_UNROLL for (u32 w = 0; w < windows; w++) {
            u32 bits = width + (w < wider), raw = x.limb[0] & ((1u << bits) - 1), top = raw >> (bits - 1);
            u32 size = top ? (1u << bits) - raw - carry : raw + carry;
            u32 bucket = first_bucket + (sum << (bits - 1)) + size - 1;
            keys[w * stride + place] = size ? bucket | (sign ^ top << 31) : NO_KEY;
            carry = top;
            first_bucket += sums << (bits - 1);
            UNROLL for (int k = 0; k < Fr::N; k++)
                x.limb[k] = x.limb[k] >> bits | (k + 1 < Fr::N ? x.limb[k + 1] << (32 - bits) : 0);
        }
    }
};

/// The variables that have a point in one chunk of a query. Thread `t` takes variable `first_variable + t`.
struct QueryChunk {
    RankedBits used;
    u32 first_variable, first_point;

    INLINE u32 point(u32 variable) const { return used.rank(variable) - first_point; }
};

/// One key a point for a whole batch: its low bits are the variable's bit in each partition. The bits
/// above come from the position, so that a pattern which most variables share fills many buckets.
struct BitKeys {
    QueryChunk chunk;
    /// The partitions' bitmaps, `stride` words apart.
    const u64* bits;
    u32* keys;
    u32 stride, partitions, buckets, padding;

    INLINE void operator()(u32 t) const {
        u32 variable = chunk.first_variable + t, pattern = 0;
        if (!chunk.used.contains(variable)) return;
        for (u32 p = 0; p < partitions; p++) pattern |= u32(test_bit(bits + u64(p) * stride, variable)) << p;
        keys[chunk.point(variable)] = pattern ? (pattern | variable << partitions) & (buckets - 1) : NO_KEY;
    }
};
