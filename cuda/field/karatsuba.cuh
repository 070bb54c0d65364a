// Double-width products that trade multiplications for additions, which run on another unit.
#pragma once
#include "carry.cuh"

/// `out[0..2H) = a[0..H) * b[0..H)`, for even `H`. Products at even and at odd positions are summed apart.
template <int H>
INLINE void schoolbook(u32* out, const u32* a, const u32* b) {
    u32 sums[2][2 * H + 1] = {};
    Chain chain;
    UNROLL for (int i = 0; i < H; i++) {
        UNROLL for (int first = 0; first < 2; first++) {
            u32* sum = sums[(i + first) % 2];
            UNROLL for (int j = first; j < H; j += 2) chain.multiply_add(sum[i + j], sum[i + j + 1], a[j], b[i], j > first);
            if (i > 0) sum[i + first + H] = chain.add(sum[i + first + H], 0, true);
        }
    }
    out[0] = sums[0][0];
    UNROLL for (int i = 1; i < 2 * H; i++) out[i] = chain.add(sums[0][i], sums[1][i], i > 1);
}

/// `out[0..2N) = a[0..N) * b[0..N)` by three half-size products.
template <int N>
INLINE void karatsuba(u32* out, const u32* a, const u32* b) {
    constexpr int H = N / 2;
    u32 a_sum[H], b_sum[H], middle[N + 1];
    Chain chain;
    UNROLL for (int i = 0; i < H; i++) a_sum[i] = chain.add(a[i], a[H + i], i > 0);
    u32 a_top = chain.add(0, 0, true);
    UNROLL for (int i = 0; i < H; i++) b_sum[i] = chain.add(b[i], b[H + i], i > 0);
    u32 b_top = chain.add(0, 0, true);
    schoolbook<H>(middle, a_sum, b_sum);
    middle[N] = a_top & b_top;
    UNROLL for (int i = 0; i <= H; i++) middle[H + i] = chain.add(middle[H + i], i < H && a_top ? b_sum[i] : 0, i > 0);
    UNROLL for (int i = 0; i <= H; i++) middle[H + i] = chain.add(middle[H + i], i < H && b_top ? a_sum[i] : 0, i > 0);
    UNROLL for (int half = 0; half < 2; half++) {
        schoolbook<H>(out + N * half, a + H * half, b + H * half);
        UNROLL for (int i = 0; i <= N; i++) middle[i] = chain.sub(middle[i], i < N ? out[N * half + i] : 0, i > 0);
    }
    UNROLL for (int i = H; i < 2 * N; i++) out[i] = chain.add(out[i], i - H <= N ? middle[i - H] : 0, i > H);
}
