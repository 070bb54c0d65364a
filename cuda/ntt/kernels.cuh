// The kernels of the NTT.
#pragma once
#include "../entry.cuh"
#include "pass.cuh"
#include "tensor_pass.cuh"

// Sixteen warps share a multiprocessor. Four blocks are faster than two, since they wait at different times, but
// only data-centre cards have shared memory for four tiles.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ / 100 == 10
constexpr u32 NTT_THREADS = 128;
#else
constexpr u32 NTT_THREADS = 256;
#endif

PER_BLOCK(ntt_forward, NttForward, NTT_THREADS, 512 / NTT_THREADS)
PER_BLOCK(ntt_inverse, NttInverse, NTT_THREADS, 512 / NTT_THREADS)
PER_BLOCK(ntt_derivative, NttDerivative, NTT_THREADS, 512 / NTT_THREADS)
PER_THREAD(subtract_derivative, SubtractDerivative, 256, 4)

// These are made for Hopper's shared memory, which holds two of their tiles. The host uses them where it finds them.
#if __CUDA_ARCH__ == 900 || !defined(__CUDACC__)
PER_BLOCK(tensor_ntt_forward, TensorForward, 256, 2)
PER_BLOCK(tensor_ntt_inverse, TensorInverse, 256, 2)
PER_BLOCK(tensor_ntt_derivative, TensorDerivative, 256, 2)
#endif
