// Modular division by Bernstein and Yang's division steps ("Fast constant-time gcd computation and modular
// inversion", 2019). It costs about a fifteenth of an exponentiation. Its operands are public, so it stops
// as soon as it is done.
#pragma once
#include "../platform.cuh"

/// A signed number in limbs of 30 bits, with at least seven bits to spare over `WORDS` words of a lazy field.
template <int WORDS>
struct Signed30 {
    static constexpr int N = 32 * WORDS / 30 + 1;
    static constexpr int32_t MASK = (1 << 30) - 1;
    /// Only the last may be negative.
    int32_t limb[N];

    template <class Word>
    static INLINE Signed30 from_words(Word word) {
        Signed30 r;
        UNROLL for (int i = 0; i < N; i++) {
            int at = 30 * i / 32;
            u64 pair = (at + 1 < WORDS ? u64(word(at + 1)) << 32 : 0) | word(at);
            r.limb[i] = int32_t(pair >> 30 * i % 32) & MASK;
        }
        return r;
    }

    INLINE u32 word(int i) const {
        int at = 32 * i / 30;
        return u32((u64(limb[at + 1]) << 30 | u32(limb[at])) >> 32 * i % 30);
    }

    INLINE bool is_zero() const {
        int32_t any = 0;
        UNROLL for (int i = 0; i < N; i++) any |= limb[i];
        return any == 0;
    }

    /// `(u a + v b + w c) / 2^30`, which must be whole.
    static INLINE Signed30 mix(int32_t u, const Signed30& a, int32_t v, const Signed30& b, int32_t w = 0,
                               const Signed30* c = nullptr) {
        Signed30 r;
        int64_t sum = 0;
        UNROLL for (int i = 0; i < N; i++) {
            sum = multiply_add(v, b.limb[i], multiply_add(u, a.limb[i], sum));
            if (c) sum = multiply_add(w, c->limb[i], sum);
            if (i > 0) r.limb[i - 1] = int32_t(sum) & MASK;
            sum >>= 30;
        }
        r.limb[N - 1] = int32_t(sum);
        return r;
    }
};

/// Thirty steps, which the lowest limbs decide: they take (f, g) to (u f + v g, q f + r g) / 2^30.
struct DivisionSteps {
    /// In two's complement.
    u32 u = 1, v = 0, q = 0, r = 1;

    /// `lead` is the paper's delta, less the half at which it starts.
    INLINE DivisionSteps(int32_t& lead, u32 f, u32 g) {
        UNROLL_BY_SIX for (int i = 0; i < 30; i++) {
            bool odd = g & 1, swap = odd && lead >= 0;
            // Selections, not branches: the threads of a warp all go different ways.
            auto step = [&](u32& top, u32& bottom) {
                u32 term = swap ? 0 - top : top;
                top = swap ? bottom : top;
                bottom += odd ? term : 0;
            };
            step(f, g), step(u, q), step(v, r);
            g >>= 1, u *= 2, v *= 2;
            lead = swap ? -lead : lead + 1;
        }
    }
};

/// Writes `Field::inversion_seed / (2^30 x)`, below twice the modulus, to `out`. `x` must have an inverse.
template <class Field>
INLINE void divide_seed(const u32* x, u32* out) {
    using Number = Signed30<Field::N>;
    const Number p = Number::from_words([](int i) { return Field::modulus(i); });
    // Adds 1/2 to 3/2 of the modulus. The 882 steps that can be needed leave the result well inside its limbs.
    auto mix_mod_p = [&](int32_t u, const Number& a, int32_t v, const Number& b) {
        u32 cancel = (u32(u) * a.limb[0] + u32(v) * b.limb[0]) * Field::INVERSE;
        return Number::mix(u, a, v, b, ((cancel + (1 << 29)) & Number::MASK) + (1 << 29), &p);
    };
    // Throughout, f = d x / seed and g = e x / seed.
    Number f = p, g = Number::from_words([&](int i) { return x[i]; });
    Number d = {}, e = Number::from_words([](int i) { return Field::inversion_seed(i); });
    int32_t lead = 0;
    NO_UNROLL while (!g.is_zero()) {
        DivisionSteps steps(lead, f.limb[0], g.limb[0]);
        Number next_f = Number::mix(steps.u, f, steps.v, g), next_d = mix_mod_p(steps.u, d, steps.v, e);
        g = Number::mix(steps.q, f, steps.r, g);
        e = mix_mod_p(steps.q, d, steps.r, e);
        f = next_f;
        d = next_d;
    }
    // f is now 1 or -1. One more division by 2^30 brings d into range.
    d = mix_mod_p(f.limb[Number::N - 1] < 0 ? -1 : 1, d, 0, e);
    UNROLL for (int i = 0; i < Field::N; i++) out[i] = d.word(i);
}
