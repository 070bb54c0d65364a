// Loads that a thread orders now and reads later. They wait in shared memory, so they hold no registers
// and stall nothing meanwhile.
#pragma once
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

    /// Waits for all that was ordered.
    static INLINE void wait() {
#if __CUDA_ARCH__ >= 800
        asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    }
};
