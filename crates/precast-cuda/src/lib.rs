//! The `cuda-supraseal` backend of precast: its own CUDA kernels, driven through cudarc.
//!
//! The feature `kernels` runs nvcc. Without it the crate builds anywhere and finds no usable device.

mod backend;
mod batch;
#[cfg(feature = "bench")]
#[doc(hidden)]
pub mod bench;
mod driver;
mod fixed_base;
mod gpu;
mod kernels;
mod key;
mod msm;
mod ntt;
mod outline;
mod point_arithmetic;
mod points;
#[cfg(feature = "conformance")]
mod primitives;
mod range;
mod residency;
mod rows;
mod tuning;
mod variables;

#[cfg(test)]
mod tests;

pub use backend::CudaBackend;
#[cfg(feature = "conformance")]
#[doc(hidden)]
pub use backend::drills::{BitFlipBackend, Card, open_with_kernels};
pub use driver::{DeviceInfo, driver_version};
pub use fixed_base::CudaFixedBase;
pub use point_arithmetic::CudaPointArithmetic;
use precast_groth16::ProverError;
#[cfg(feature = "conformance")]
#[doc(hidden)]
pub use tuning::comparison::{Comparison, compare_plans};

type Result<T, E = ProverError> = std::result::Result<T, E>;

/// The GPUs of this machine, or why there is no driver to ask.
pub fn devices() -> Result<Vec<DeviceInfo>> {
    driver::system()?.devices()
}

/// The GPU architectures that the kernels were built for, such as `sm_86, sm_90, PTX`.
pub fn architectures() -> &'static str {
    env!("KERNEL_ARCHITECTURES")
}

/// The version of CUDA that compiled the kernels, as the driver numbers them: 12080 is 12.8.
pub fn toolkit_version() -> Option<u32> {
    option_env!("KERNEL_TOOLKIT")?.parse().ok()
}
