// Sets of variables. A device numbers all of a circuit's variables in one sequence: the inputs, padding
// to a multiple of 64, then the auxiliary variables.
#pragma once
#include "../platform.cuh"

INLINE bool test_bit(const u64* words, u32 i) { return words[i / 64] >> i % 64 & 1; }

/// A bitmap that counts its set bits in constant time.
struct RankedBits {
    const u64* words;
    /// The set bits before each word.
    const u32* ranks;

    INLINE bool contains(u32 i) const { return test_bit(words, i); }

    /// The set bits before `i`.
    INLINE u32 rank(u32 i) const { return ranks[i / 64] + count_ones(words[i / 64] & ((u64(1) << i % 64) - 1)); }
};
