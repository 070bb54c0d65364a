// What differs between a device and the host on which tests run the same kernels.
#pragma once
#include <stdint.h>
#include <string.h>

using u32 = uint32_t;
using u64 = uint64_t;

/// Sixteen bytes: the widest single access.
struct alignas(16) Quad {
    u32 word[4];
};

#ifdef __CUDACC__

#define INLINE __device__ __forceinline__
#define OUTLINE __device__ __noinline__
#define SHARED __shared__
#define UNROLL _Pragma("unroll")
#define UNROLL_BY_SIX _Pragma("unroll 6")
#define NO_UNROLL _Pragma("unroll 1")

INLINE u32 count_ones(u64 x) { return __popcll(x); }
INLINE u32 leading_zeros(u32 x) { return __clz(x); }
INLINE u32 reverse_word(u32 x) { return __brev(x); }
INLINE u32 swap_bytes(u32 x) { return __byte_perm(x, 0, 0x0123); }
INLINE u32 fetch_add(u32* counter, u32 x) { return atomicAdd(counter, x); }
/// Adds 1 with one atomic operation for all callers in a warp, which must name the same counter.
INLINE u32 fetch_increment(u32* counter) {
    u32 callers = __activemask(), earlier = __popc(callers & ((1u << threadIdx.x % 32) - 1));
    u32 first = earlier ? 0 : atomicAdd(counter, __popc(callers));
    return __shfl_sync(callers, first, __ffs(callers) - 1) + earlier;
}
INLINE u32 exchange(u32* word, u32 x) { return atomicExch(word, x); }
INLINE u32 compare_swap(u32* word, u32 expected, u32 x) { return atomicCAS(word, expected, x); }
INLINE int64_t multiply_add(int32_t a, int32_t b, int64_t c) {
    asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(c) : "r"(a), "r"(b));
    return c;
}
/// A plain copy may be split into four loads.
INLINE Quad load_quad(const Quad* from) {
    uint4 q = *(const uint4*)from;
    return {{q.x, q.y, q.z, q.w}};
}
/// Reads a quad that this kernel does not write, so that the load may come before any store.
INLINE Quad load_constant_quad(const Quad* from) {
    uint4 q = __ldg((const uint4*)from);
    return {{q.x, q.y, q.z, q.w}};
}
/// Reads a word that this kernel does not write, and brings its whole line of 128 bytes into the L2 cache.
INLINE u32 load_with_line(const u32* from) {
    u32 word;
    asm("ld.global.nc.L2::128B.u32 %0, [%1];" : "=r"(word) : "l"(from));
    return word;
}
INLINE void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

/// A value in dynamic shared memory, which may exceed 48 KiB. The launch must ask for its size.
template <class T>
struct DynamicShared {
    INLINE T& operator*() {
        extern __shared__ Quad dynamic[];
        return *(T*)dynamic;
    }
};

INLINE void wait_for_block() { __syncthreads(); }

/// Runs `body(i)` for every `i < count` on the threads of a block, then waits for all of them.
template <class Body>
INLINE void across_block(u32 count, Body body) {
    NO_UNROLL for (u32 i = threadIdx.x; i < count; i += blockDim.x) body(i);
    __syncthreads();
}

/// The same, except that with `own_warp_only` a thread waits just for the others of its warp.
template <class Body>
INLINE void across_warps(u32 count, bool own_warp_only, Body body) {
    NO_UNROLL for (u32 i = threadIdx.x; i < count; i += blockDim.x) body(i);
    if (own_warp_only) __syncwarp();
    else __syncthreads();
}

/// `x`, of which the compiler may then assume nothing.
INLINE u32 opaque(u32 x) {
    asm volatile("" : "+r"(x));
    return x;
}

#else

#define INLINE inline
#define OUTLINE inline
#define SHARED
#define UNROLL
#define UNROLL_BY_SIX
#define NO_UNROLL

INLINE u32 count_ones(u64 x) { return __builtin_popcountll(x); }
INLINE u32 leading_zeros(u32 x) { return x ? __builtin_clz(x) : 32; }
INLINE u32 reverse_word(u32 x) {
    u32 reversed = 0;
    for (int i = 0; i < 32; i++) reversed |= (x >> i & 1) << (31 - i);
    return reversed;
}
INLINE u32 swap_bytes(u32 x) { return __builtin_bswap32(x); }
INLINE u32 fetch_add(u32* counter, u32 x) { return (*counter += x) - x; }
INLINE u32 fetch_increment(u32* counter) { return (*counter)++; }
INLINE u32 exchange(u32* word, u32 x) {
    u32 held = *word;
    *word = x;
    return held;
}
INLINE u32 compare_swap(u32* word, u32 expected, u32 x) { return *word == expected ? exchange(word, x) : *word; }
INLINE int64_t multiply_add(int32_t a, int32_t b, int64_t c) { return int64_t(a) * b + c; }
INLINE Quad load_quad(const Quad* from) { return *from; }
INLINE Quad load_constant_quad(const Quad* from) { return *from; }
INLINE u32 load_with_line(const u32* from) { return *from; }
INLINE void prefetch(const void*) {}

template <class T>
struct DynamicShared {
    T value;
    T& operator*() { return value; }
};

INLINE void wait_for_block() {}

template <class Body>
INLINE void across_block(u32 count, Body body) {
    for (u32 i = 0; i < count; i++) body(i);
}

template <class Body>
INLINE void across_warps(u32 count, bool, Body body) {
    across_block(count, body);
}

INLINE u32 opaque(u32 x) { return x; }

#endif

INLINE u32 lesser(u32 a, u32 b) { return a < b ? a : b; }
INLINE u32 greater(u32 a, u32 b) { return a > b ? a : b; }

/// The value whose quad `i` is `quad_at(i)`.
template <class T, class QuadAt>
INLINE T from_quads(QuadAt quad_at) {
    T value;
    UNROLL for (u32 i = 0; i < sizeof(T) / sizeof(Quad); i++) {
        Quad quad = quad_at(i);
        memcpy((Quad*)&value + i, &quad, sizeof quad);
    }
    return value;
}

/// The low `bits` bits of `x`, in reverse order.
INLINE u32 reverse_bits(u32 x, u32 bits) { return bits ? reverse_word(x) >> (32 - bits) : 0; }
