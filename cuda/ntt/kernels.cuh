// The kernels of the NTT.
#pragma once
#include "../entry.cuh"
#include "pass.cuh"

PER_BLOCK(ntt_forward, NttPass<false>, 128, 6)
PER_BLOCK(ntt_inverse, NttPass<true>, 128, 6)
PER_THREAD(combine, Combine, 256, 4)
