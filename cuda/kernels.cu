// Every kernel. Each folder lists its own.
#include "curve/kernels.cuh"
#include "field/kernels.cuh"
#include "msm/kernels.cuh"
#include "ntt/kernels.cuh"
#include "rows/kernels.cuh"
#include "witness/kernels.cuh"
