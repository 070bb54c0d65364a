// The kernels of the NTT.
#pragma once
#include "../entry.cuh"
#include "pass.cuh"

PER_BLOCK(ntt_forward, NttForward, 256, 2)
PER_BLOCK(ntt_inverse, NttInverse, 256, 2)
PER_BLOCK(ntt_derivative, NttDerivative, 256, 2)
