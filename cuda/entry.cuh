// Makes a kernel of a plain struct of arguments, whose call operator does the work of one thread or of one
// block. The host's twins of these structs are in crates/precast-cuda/src/kernels/.
#pragma once
#include "platform.cuh"

#ifdef __CUDACC__

// The host reads the size of a block from its bound. `blocks` must fit on a multiprocessor at once, which
// sets the budget of registers.
#define ENTRY(name, Kernel, threads, blocks, per_block)                            \
    extern "C" __global__ void __launch_bounds__(threads, blocks)                  \
        name(const __grid_constant__ Kernel kernel, u32 count) {                   \
        u32 i = per_block ? blockIdx.x : blockIdx.x * (threads) + threadIdx.x;     \
        if (i < count) kernel(i);                                                  \
    }

#else

// A test compares the host's twins with the alias and the constant.
#include "host_table.h"
#define ENTRY(name, Kernel, threads, blocks, per_block) \
    using name##_arguments = Kernel;                    \
    constexpr bool name##_is_per_block = per_block;     \
    static const HostEntry name(#name, (Kernel*)nullptr);

#endif

#define PER_THREAD(name, Kernel, threads, blocks) ENTRY(name, Kernel, threads, blocks, false)
#define PER_BLOCK(name, Kernel, threads, blocks) ENTRY(name, Kernel, threads, blocks, true)
#define PER_CURVE(name, Kernel, g1_blocks)            \
    PER_THREAD(name##_g1, Kernel<Fp>, 128, g1_blocks) \
    PER_THREAD(name##_g2, Kernel<Fp2>, 128, 2)
