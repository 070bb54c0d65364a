// The running sum of a word-by-word Montgomery product.
#pragma once
#include "carry.cuh"

/// A number below 2^(32 (N + 1)), held as `even + 2^32 odd`.
///
/// The 64-bit products of one word with a number's even limbs do not overlap, nor do those with its odd
/// limbs. Kept apart, each half of a row is a single carry chain of wide multiply-adds.
template <class Field>
struct Columns {
    static constexpr int N = Field::N;
    u32 even[N] = {}, odd[N] = {};
    Chain chain;

    /// Adds `word` times the limbs of `a` from `first` up. `shifted` takes the carry that `shift` left.
    INLINE void add_row(const u32* a, u32 word, bool shifted, int first = 0) {
        add_chains(shifted, first, [&](u32& low, u32& high, int j, bool linked) {
            chain.multiply_add(low, high, a[j], word, linked);
        });
    }

    /// Adds the multiple of the modulus that clears the lowest word.
    INLINE void cancel_low_word(bool shifted) {
        // The scalar field's two lowest limbs are 1 and 2^32 - 1, so m is the word's negative and needs no
        // multiplier for them. Negating through the chain also stops the assembler from folding the sign
        // into the other products, which would split each into two instructions.
        constexpr bool SPECIAL = Field::INVERSE == ~0u;
        u32 word = even[0], m = SPECIAL ? chain.sub(0, word, false) : word * Field::INVERSE;
        u32 m_high = SPECIAL ? chain.sub(m, 0, true) : 0;
        add_chains(shifted, 0, [&](u32& low, u32& high, int j, bool linked) {
            u32 limb = Field::modulus(j);
            if (!SPECIAL || (limb != 1 && limb != ~0u)) return chain.multiply_add(low, high, limb, m, linked);
            low = chain.add(low, limb == 1 ? m : word, linked);
            high = chain.add(high, limb == 1 ? 0 : m_high, true);
        });
    }

    /// Drops the lowest word, which is zero. The halves change roles, which costs only a renaming of
    /// registers. The next call must have `shifted` set.
    INLINE void shift() {
        u32 spill = even[1];
        UNROLL for (int i = 0; i < N; i++) {
            u32 next = i + 2 < N ? even[i + 2] : 0;
            even[i] = odd[i];
            odd[i] = next;
        }
        even[0] = chain.add(even[0], spill, false);
    }

    /// Drops the lowest word, which is zero, and joins the halves.
    INLINE void finish(u32* out) {
        UNROLL for (int i = 0; i < N; i++) out[i] = chain.add(odd[i], i + 1 < N ? even[i + 1] : 0, i > 0);
    }

  private:
    template <class Step>
    INLINE void add_chains(bool shifted, int first, Step step) {
        bool linked = shifted;
        UNROLL for (int j = 1; j < N; j += 2) {
            if (j >= first) {
                step(odd[j - 1], odd[j], j, linked);
                linked = true;
            } else if (linked) {
                odd[j - 1] = chain.add(odd[j - 1], 0, true);
                odd[j] = chain.add(odd[j], 0, true);
            }
        }
        linked = false;
        UNROLL for (int j = 0; j < N; j += 2) {
            if (j < first) continue;
            step(even[j], even[j + 1], j, linked);
            linked = true;
        }
        if (linked) odd[N - 1] = chain.add(odd[N - 1], 0, true);
    }
};
