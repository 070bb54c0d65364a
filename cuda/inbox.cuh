// Loads that a thread orders now and reads later. They wait in shared memory, so they hold no registers
// and stall nothing meanwhile.
#pragma once
#include <string.h>

#include "platform.cuh"

/// `QUADS` quads for one thread of a block of `THREADS`. A kernel may have one.
template <u32 QUADS, u32 THREADS>
struct Inbox {
#ifdef __CUDACC__
    Quad* mine;

    INLINE Inbox() {
        __shared__ Quad all[QUADS * THREADS];
        mine = all + threadIdx.x;
    }

    INLINE Quad& operator[](u32 i) { return mine[i * THREADS]; }
#else
    Quad mine[QUADS] = {};

    Quad& operator[](u32 i) { return mine[i]; }
#endif

    /// Starts to copy a word or a quad to `to`, which is in the inbox.
    template <class T>
    static INLINE void order(T& to, const T* from) {
#if __CUDA_ARCH__ >= 800
        u32 address = __cvta_generic_to_shared(&to);
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address), "l"(from), "n"(sizeof(T)) : "memory");
#else
        to = *from;
#endif
    }

    /// Starts to copy a whole value to the quads from `at` on.
    template <class T>
    INLINE void order_all(u32 at, const T* from) {
        UNROLL for (u32 i = 0; i < sizeof(T) / sizeof(Quad); i++) order((*this)[at + i], (const Quad*)from + i);
    }

    /// The value in the quads from `at` on.
    template <class T>
    INLINE T read(u32 at) {
        return from_quads<T>([&](u32 i) { return (*this)[at + i]; });
    }

    /// Keeps `value` in the quads from `at` on, in place of registers.
    template <class T>
    INLINE void write(u32 at, const T& value) {
        UNROLL for (u32 i = 0; i < sizeof(T) / sizeof(Quad); i++) {
            Quad quad;
            memcpy(&quad, (const Quad*)&value + i, sizeof quad);
            (*this)[at + i] = quad;
        }
    }

    /// Waits for all that was ordered.
    static INLINE void wait() {
#if __CUDA_ARCH__ >= 800
        asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    }
};
