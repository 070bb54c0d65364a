//! What the driver's error codes mean to the engine.

use cudarc::driver::sys::CUresult::*;
use precast_groth16::ProverError;

use super::check;

#[test]
fn a_card_without_kernels_gets_a_plain_refusal() {
    for (code, advice) in
        [(CUDA_ERROR_NO_BINARY_FOR_GPU, "Turing"), (CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "upgrade it")]
    {
        let refusal = check("cuModuleLoadData", code);
        assert!(
            matches!(&refusal, Err(ProverError::Unavailable(why)) if why.contains(advice)),
            "{refusal:?}"
        );
    }
}

#[test]
fn only_errors_that_stick_are_fatal_and_a_full_card_is_no_fault() {
    let launch = |code| check("cuLaunchKernel", code).unwrap_err();
    for code in [CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_ECC_UNCORRECTABLE, CUDA_ERROR_LAUNCH_FAILED] {
        assert!(matches!(launch(code), ProverError::Device { fatal: true, .. }), "{code:?}");
    }
    assert!(matches!(launch(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES), ProverError::Device { fatal: false, .. }));
    assert!(matches!(launch(CUDA_ERROR_OUT_OF_MEMORY), ProverError::OutOfMemory(_)));
}
