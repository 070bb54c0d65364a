// The kernels of the NTT.
#pragma once
#include "../entry.cuh"
#include "pass.cuh"

PER_BLOCK(ntt_forward, NttForward, 128, 4)
PER_BLOCK(ntt_inverse, NttInverse, 128, 4)
PER_BLOCK(ntt_derivative, NttDerivative, 128, 4)
