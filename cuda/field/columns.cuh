// The running sum of a word-by-word Montgomery product.
#pragma once
#include "carry.cuh"

/// A number below 2^(32 (N + 1)), held as `even + 2^32 odd`.
///
/// The 64-bit products of one word with a number's even limbs do not overlap, nor do those with its odd
/// limbs. Kept apart, each half of a row is a single carry chain of wide multiply-adds.
template <int N>
struct Columns {
    u32 even[N] = {}, odd[N] = {};
    Chain chain;

    /// Adds `word` times the limbs of `a` from `first` up. `shifted` takes the carry that `shift` left.
    INLINE void add_row(const u32* a, u32 word, bool shifted, int first = 0) {
        add_odd(a, word, first, shifted);
        add_even(a, word, first, false);
    }

    /// Adds the lowest word times `a`, whose lowest limbs are 2^32 - 1 and 0. That just moves the word up
    /// one place, and saves two of the row's products.
    INLINE void add_row_of_lowest_word(const u32* a) {
        u32 word = even[0];
        add_odd(a, word, 2, false);
        even[1] = chain.add(even[1], word, false);
        add_even(a, word, 2, true);
    }

    /// Drops the lowest word, which has been cancelled. The halves change roles, which costs only a
    /// renaming of registers. The next call must be `add_row` with `shifted` set.
    INLINE void shift() {
        u32 spill = even[1];
        UNROLL for (int i = 0; i < N; i++) {
            u32 next = i + 2 < N ? even[i + 2] : 0;
            even[i] = odd[i];
            odd[i] = next;
        }
        even[0] = chain.add(even[0], spill, false);
    }

    /// Drops the lowest word, which has been cancelled, and joins the halves.
    INLINE void finish(u32* out) {
        UNROLL for (int i = 0; i < N; i++) out[i] = chain.add(odd[i], i + 1 < N ? even[i + 1] : 0, i > 0);
    }

  private:
    INLINE void add_odd(const u32* a, u32 word, int first, bool linked) {
        UNROLL for (int j = 1; j < N; j += 2) {
            if (j >= first) {
                chain.multiply_add(odd[j - 1], odd[j], a[j], word, linked);
                linked = true;
            } else if (linked) {
                odd[j - 1] = chain.add(odd[j - 1], 0, true);
                odd[j] = chain.add(odd[j], 0, true);
            }
        }
    }

    INLINE void add_even(const u32* a, u32 word, int first, bool linked) {
        UNROLL for (int j = 0; j < N; j += 2) {
            if (j < first) continue;
            chain.multiply_add(even[j], even[j + 1], a[j], word, linked);
            linked = true;
        }
        if (linked) odd[N - 1] = chain.add(odd[N - 1], 0, true);
    }
};
