// What the 32 lanes of a warp do together, and its twin on the host, where one thread plays them all.
#pragma once
#include "../platform.cuh"

/// A value in each lane.
template <class T>
struct Lanes {
#ifdef __CUDACC__
    T own;
    INLINE T& operator[](u32) { return own; }
#else
    T all[32];
    T& operator[](u32 lane) { return all[lane]; }
#endif
};

/// Sixteen rows of 48 bytes. Lane `4 g + t` has three words of row `g + 8 n` in `of[n]`.
struct RowWords {
    u32 of[2][3];
};

/// Eight columns of 48 bytes. Lane `4 g + t` has the three words of column `g` that meet lane `t`'s of a row.
struct ColumnWords {
    u32 first, second, third;
};

/// Lane `4 g + t` has the product of row `g + 8 n` and column `2 t + c` in `of[n][c]`.
struct DotProducts {
    u32 of[2][2];
};

#ifdef __CUDACC__

/// Runs `body(warp)` in each of the `count` warps of the block, then waits for all of them.
template <class Body>
INLINE void across_whole_warps(u32 count, Body body) {
    body(threadIdx.x / 32);
    __syncthreads();
}

/// Runs `body(lane)` in each lane.
template <class Body>
INLINE void each_lane(Body body) {
    body(threadIdx.x % 32);
}

/// Lets each lane read what the others have written to shared memory.
INLINE void wait_for_warp() { __syncwarp(); }

/// Gives lane `t` of each row `r` word `t` of the quad at `quad_of(r)` in shared memory, as its word `q`.
template <class QuadOf>
INLINE void load_words(Lanes<RowWords>& rows, int q, QuadOf quad_of) {
    u32 address = __cvta_generic_to_shared(quad_of(threadIdx.x % 16));
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];"
                 : "=r"(rows.own.of[0][q]), "=r"(rows.own.of[1][q]) : "r"(address) : "memory");
}

/// The reverse of `load_words`. Cards before Hopper lack the instruction.
template <class QuadOf>
INLINE void store_words(Lanes<RowWords>& rows, int q, QuadOf quad_of) {
    u32 address = __cvta_generic_to_shared(quad_of(threadIdx.x % 16));
    asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%2], {%0,%1};"
                 :: "r"(rows.own.of[0][q]), "r"(rows.own.of[1][q]), "r"(address) : "memory");
}

/// Multiplies every row by every column on the tensor cores. The bytes are unsigned.
INLINE Lanes<DotProducts> multiply_bytes(Lanes<RowWords> rows, Lanes<ColumnWords> columns) {
    Lanes<DotProducts> products;
    auto& a = rows.own.of;
    auto& c = products.own.of;
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {0,0,0,0};"
                 : "=r"(c[0][0]), "=r"(c[0][1]), "=r"(c[1][0]), "=r"(c[1][1])
                 : "r"(a[0][0]), "r"(a[1][0]), "r"(a[0][1]), "r"(a[1][1]),
                   "r"(columns.own.first), "r"(columns.own.second));
    asm volatile("mma.sync.aligned.m16n8k16.row.col.s32.u8.u8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                 : "+r"(c[0][0]), "+r"(c[0][1]), "+r"(c[1][0]), "+r"(c[1][1])
                 : "r"(a[0][2]), "r"(a[1][2]), "r"(columns.own.third));
    return products;
}

#else

template <class Body>
INLINE void across_whole_warps(u32 count, Body body) {
    across_block(count, body);
}

template <class Body>
INLINE void each_lane(Body body) {
    across_block(32, body);
}

INLINE void wait_for_warp() {}

template <class QuadOf>
INLINE void load_words(Lanes<RowWords>& rows, int q, QuadOf quad_of) {
    for (u32 i = 0; i < 64; i++) rows[i % 32].of[i / 32][q] = quad_of(i / 4)->word[i % 4];
}

template <class QuadOf>
INLINE void store_words(Lanes<RowWords>& rows, int q, QuadOf quad_of) {
    for (u32 i = 0; i < 64; i++) quad_of(i / 4)->word[i % 4] = rows[i % 32].of[i / 32][q];
}

INLINE Lanes<DotProducts> multiply_bytes(Lanes<RowWords> rows, Lanes<ColumnWords> columns) {
    uint8_t row[16][48], column[8][48];
    for (u32 i = 0; i < 64; i++) memcpy(row[i / 4] + i % 4 * 12, rows[i % 32].of[i / 32], 12);
    memcpy(column, columns.all, sizeof column);
    Lanes<DotProducts> products;
    for (u32 r = 0; r < 16; r++) for (u32 c = 0; c < 8; c++) {
        u32 sum = 0;
        for (u32 k = 0; k < 48; k++) sum += row[r][k] * column[c][k];
        products[r % 8 * 4 + c / 2].of[r / 8][c % 2] = sum;
    }
    return products;
}

#endif
