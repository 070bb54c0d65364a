// Times sppark's MSM and NTT, with the types that supraseal-c2 gives them, on data that is on the card.

#include <ff/bls12-381.hpp>

#include <ec/jacobian_t.hpp>
#include <ec/xyzz_t.hpp>

// sppark's headers instantiate their kernels for these names.
using point_t = jacobian_t<fp_t>;
using bucket_t = xyzz_t<fp_t>;
using affine_t = bucket_t::affine_t;
using scalar_t = fr_t;

#include <msm/pippenger.cuh>
#include <ntt/ntt.cuh>

#ifndef __CUDA_ARCH__

#include <chrono>

namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
}

// Each MSM takes its scratch memory from this pool, which by default returns it to the driver at every wait.
void start_keeping_freed_memory(const gpu_t& gpu) {
    cudaMemPool_t pool;
    uint64_t everything = UINT64_MAX;
    CUDA_OK(cudaDeviceGetDefaultMemPool(&pool, gpu.cid()));
    CUDA_OK(cudaMemPoolTrimTo(pool, 0));
    CUDA_OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &everything));
}

}  // namespace

// Sums `runs` times, and writes each run's sum and time.
extern "C" RustError::by_value timed_msm(const affine_t* points, const fr_t* scalars, size_t count, size_t runs,
                                         point_t* sums, double* seconds) {
    try {
        const gpu_t& gpu = select_gpu(0);
        start_keeping_freed_memory(gpu);
        msm_t<bucket_t, point_t, affine_t, fr_t> msm{points, count};
        dev_ptr_t<fr_t> on_card{count};
        gpu.HtoD(&on_card[0], scalars, count);
        gpu.sync();
        // Null points are those that the constructor uploaded.
        const affine_t* resident = nullptr;
        for (size_t run = 0; run < runs; run++) {
            const auto start = Clock::now();
            RustError status = msm.invoke(sums[run], resident, count, on_card, true);
            if (status.code != 0) return status;
            seconds[run] = seconds_since(start);
        }
        return RustError{cudaSuccess};
    } catch (const cuda_error& error) {
        return RustError{error.code(), error.what()};
    }
}

// Transforms `runs` times, and writes each run's time. `values` gets the first run's result, bit-reversed.
extern "C" RustError::by_value timed_ntt(fr_t* values, uint32_t log_count, size_t runs, double* seconds) {
    try {
        const gpu_t& gpu = select_gpu(0);
        stream_t& stream = gpu;
        const size_t count = size_t{1} << log_count;
        dev_ptr_t<fr_t> on_card{count};
        gpu.HtoD(&on_card[0], values, count);
        for (size_t run = 0; run < runs; run++) {
            gpu.sync();
            const auto start = Clock::now();
            NTT::Base_dev_ptr(stream, &on_card[0], log_count, NTT::InputOutputOrder::NR,
                              NTT::Direction::forward, NTT::Type::standard);
            stream.sync();
            seconds[run] = seconds_since(start);
            if (run == 0) gpu.DtoH(values, &on_card[0], count);
        }
        gpu.sync();
        return RustError{cudaSuccess};
    } catch (const cuda_error& error) {
        return RustError{error.code(), error.what()};
    }
}

#endif
