//! NVIDIA's driver, loaded at run time.
#![allow(unsafe_code)]

#[cfg(test)]
mod tests;

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::time::Duration;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use precast_groth16::ProverError;

use super::{DeviceInfo, Driver, Function, Handle, Pinned, Resource};
use crate::Result;

/// The most dynamic shared memory that a launch of a kernel may ask for.
const DYNAMIC_SHARED: sys::CUfunction_attribute =
    sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;

/// Calls the driver and names the call in the error.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: `is_installed` found the library. Every host pointer passed in this file is to a live value
        // of the type and length that the call documents, and every handle came from the driver and is
        // released once, by its owner. Device addresses cannot touch host memory.
        check(stringify!($function), unsafe { sys::$function($($argument),*) })
    };
}

fn check(call: &str, result: CUresult) -> Result<()> {
    use CUresult::*;
    let message = || format!("{call} failed with {result:?}");
    match result {
        CUDA_SUCCESS => Ok(()),
        // The only limit that is set is a hint, which changes no result.
        CUDA_ERROR_UNSUPPORTED_LIMIT => Ok(()),
        CUDA_ERROR_NO_DEVICE => Err(ProverError::Unavailable("the NVIDIA driver finds no GPU".into())),
        CUDA_ERROR_NO_BINARY_FOR_GPU => Err(ProverError::Unavailable(format!(
            "this build has no kernels for the GPU; it has {}. Cards before Turing (sm_75) are not supported; \
             for others, build with PRECAST_CUDA_ARCHS=all and an nvcc that knows the card",
            crate::architectures()
        ))),
        CUDA_ERROR_UNSUPPORTED_PTX_VERSION | CUDA_ERROR_INVALID_IMAGE => {
            Err(ProverError::Unavailable(format!(
                "{}: the driver is older than the CUDA toolkit that built the kernels; upgrade it",
                message()
            )))
        }
        // The driver allocates for these too, and a full card is no reason to take it out of service.
        CUDA_ERROR_OUT_OF_MEMORY if matches!(call, "cuLaunchKernel" | "cuEventCreate") => {
            Err(ProverError::OutOfMemory(0))
        }
        // These leave the context as it was. Any other error sticks to the process.
        CUDA_ERROR_OUT_OF_MEMORY | CUDA_ERROR_INVALID_VALUE | CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES => {
            Err(ProverError::Device { message: message(), fatal: false })
        }
        _ => Err(ProverError::Device { message: message(), fatal: true }),
    }
}

impl Handle {
    fn new<T>(pointer: *mut T) -> Self {
        Self(pointer.expose_provenance())
    }

    fn raw<T>(self) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.0)
    }
}

fn is_installed() -> bool {
    // SAFETY: this only opens the system's driver library. cudarc would panic if it were missing.
    unsafe { sys::is_culib_present() }
}

/// The newest version of CUDA that the driver supports, as in 12080 for 12.8. `None` without a driver.
pub fn driver_version() -> Option<u32> {
    let mut version = 0;
    (is_installed() && call!(cuDriverGetVersion(&mut version)).is_ok()).then_some(version as u32)
}

/// Proof that the library is present and initialised.
pub(super) struct Cuda(());

impl Cuda {
    pub(super) fn load() -> Result<Self> {
        if !is_installed() {
            return Err(ProverError::Unavailable(
                "no NVIDIA driver is installed (libcuda.so not found)".into(),
            ));
        }
        call!(cuInit(0)).map_err(|error| ProverError::Unavailable(error.to_string()))?;
        Ok(Self(()))
    }
}

fn device(ordinal: u32) -> Result<sys::CUdevice> {
    let mut device = 0;
    call!(cuDeviceGet(&mut device, ordinal as i32))?;
    Ok(device)
}

fn attribute(device: sys::CUdevice, attribute: Attribute) -> Result<u64> {
    let mut value = 0;
    call!(cuDeviceGetAttribute(&mut value, attribute, device))?;
    Ok(value as u64)
}

impl Driver for Cuda {
    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        let mut count = 0;
        call!(cuDeviceGetCount(&mut count))?;
        let describe = |ordinal| {
            let device = device(ordinal)?;
            let mut name = [0u8; 256];
            let mut memory = 0;
            let mut uuid = sys::CUuuid { bytes: [0; 16] };
            call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
            call!(cuDeviceTotalMem_v2(&mut memory, device))?;
            call!(cuDeviceGetUuid_v2(&mut uuid, device))?;
            let uuid = u128::from_be_bytes(bytemuck::cast(uuid.bytes));
            let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
            Ok(DeviceInfo { ordinal, name, uuid, memory: memory as u64 })
        };
        (0..count as u32).map(describe).collect()
    }

    fn overhead(&self) -> u64 {
        768 << 20
    }

    fn context(&self, ordinal: u32) -> Result<Handle> {
        let device = device(ordinal)?;
        let mut context = null_mut();
        call!(cuDevicePrimaryCtxRetain(&mut context, device))?;
        Ok(Handle::new(context))
    }

    fn bind(&self, context: Handle) -> Result<()> {
        call!(cuCtxSetCurrent(context.raw()))
    }

    fn fetch_single_sectors(&self) -> Result<()> {
        call!(cuCtxSetLimit(sys::CUlimit::CU_LIMIT_MAX_L2_FETCH_GRANULARITY, 32))
    }

    fn module(&self, image: &[u8]) -> Result<Handle> {
        if image.is_empty() {
            return Err(ProverError::Unavailable("this build has no GPU kernels".into()));
        }
        // The driver reads a fatbin's headers as aligned words.
        let (aligned, mut module) = (bytemuck::pod_collect_to_vec::<u8, u64>(image), null_mut());
        call!(cuModuleLoadData(&mut module, aligned.as_ptr().cast()))?;
        Ok(Handle::new(module))
    }

    fn function(&self, module: Handle, name: &CStr, dynamic_shared: u32) -> Result<Option<Function>> {
        let mut function = null_mut();
        let mut device = 0;
        let mut block = 0;
        let mut blocks = 0;
        call!(cuCtxGetDevice(&mut device))?;
        let most_shared =
            attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        // SAFETY: as in `call`.
        let found = unsafe { sys::cuModuleGetFunction(&mut function, module.raw(), name.as_ptr()) };
        if dynamic_shared > 0 && found == CUresult::CUDA_ERROR_NOT_FOUND
            || u64::from(dynamic_shared) > most_shared
        {
            return Ok(None);
        }
        check("cuModuleGetFunction", found)?;
        if dynamic_shared > 0 {
            call!(cuFuncSetAttribute(function, DYNAMIC_SHARED, dynamic_shared as i32))?;
        }
        let bound = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
        call!(cuFuncGetAttribute(&mut block, bound, function))?;
        call!(cuOccupancyMaxActiveBlocksPerMultiprocessor(
            &mut blocks,
            function,
            block,
            dynamic_shared as usize
        ))?;
        let multiprocessors = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let resident_threads = (block * blocks) as u32 * multiprocessors as u32;
        Ok(Some(Function {
            handle: Handle::new(function),
            block: block as u32,
            resident_threads,
            dynamic_shared,
        }))
    }

    #[cfg(feature = "conformance")]
    fn within_shared_memory(&self, function: Function, bytes: u32) -> Result<Function> {
        use sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES;
        /// What the driver takes of every block's shared memory.
        const RESERVED: u32 = 1024;
        let kernel = function.handle.raw();
        let mut device = 0;
        let mut shared = 0;
        call!(cuCtxGetDevice(&mut device))?;
        call!(cuFuncGetAttribute(&mut shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel))?;
        let multiprocessors = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u32;
        let available =
            attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)? as u32;
        let taken = shared as u32 + function.dynamic_shared + RESERVED;
        let blocks = bytes / taken;
        let resident_threads = blocks * function.block * multiprocessors;
        if resident_threads >= function.resident_threads {
            return Ok(function);
        }
        // A block then takes the same share of this card's shared memory as of `bytes`.
        let padding = (u64::from(taken) * u64::from(available) / u64::from(bytes)) as u32 - taken;
        let dynamic_shared = function.dynamic_shared + padding;
        call!(cuFuncSetAttribute(kernel, DYNAMIC_SHARED, dynamic_shared as i32))?;
        Ok(Function { resident_threads, dynamic_shared, ..function })
    }

    fn stream(&self, urgent: bool) -> Result<Handle> {
        let mut stream = null_mut();
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        call!(cuStreamCreateWithPriority(&mut stream, flags, -i32::from(urgent)))?;
        Ok(Handle::new(stream))
    }

    fn free_memory(&self) -> Result<u64> {
        let mut free = 0;
        let mut total = 0;
        call!(cuMemGetInfo_v2(&mut free, &mut total))?;
        Ok(free as u64)
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        let mut address = 0;
        match call!(cuMemAlloc_v2(&mut address, bytes)) {
            Err(ProverError::Device { fatal: false, .. }) => Err(ProverError::OutOfMemory(bytes as u64)),
            result => result.map(|()| address),
        }
    }

    fn pin(&self, bytes: usize) -> Result<Box<dyn Pinned>> {
        let mut start = null_mut();
        call!(cuMemHostAlloc(&mut start, bytes, 0))?;
        // SAFETY: the driver has just allocated `bytes` bytes there.
        unsafe { start.cast::<u8>().write_bytes(0, bytes) };
        Ok(Box::new(HostMemory { start: Handle::new(start), bytes }))
    }

    fn release(&self, resource: Resource) {
        let _ = match resource {
            Resource::Context { ordinal } => {
                device(ordinal).and_then(|d| call!(cuDevicePrimaryCtxRelease_v2(d)))
            }
            Resource::Module(module) => call!(cuModuleUnload(module.raw())),
            Resource::Stream(stream) => call!(cuStreamDestroy_v2(stream.raw())),
            Resource::Event(event) => call!(cuEventDestroy_v2(event.raw())),
            Resource::Memory(address) => call!(cuMemFree_v2(address)),
        };
    }

    fn record(&self, stream: Handle) -> Result<Handle> {
        let mut event = null_mut();
        // A waiting thread sleeps, and leaves its core to the witnesses.
        call!(cuEventCreate(&mut event, sys::CUevent_flags::CU_EVENT_BLOCKING_SYNC as u32))?;
        call!(cuEventRecord(event, stream.raw()))
            .inspect_err(|_| self.release(Resource::Event(Handle::new(event))))?;
        Ok(Handle::new(event))
    }

    fn stream_wait(&self, stream: Handle, event: Handle) -> Result<()> {
        call!(cuStreamWaitEvent(stream.raw(), event.raw(), 0))
    }

    fn wait(&self, event: Handle) -> Result<()> {
        call!(cuEventSynchronize(event.raw()))
    }

    fn is_reached(&self, event: Handle) -> Result<bool> {
        // SAFETY: as in `call`.
        match unsafe { sys::cuEventQuery(event.raw()) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            result => check("cuEventQuery", result).map(|()| true),
        }
    }

    fn elapsed(&self, from: Handle, to: Handle) -> Result<Duration> {
        let mut milliseconds = 0.0;
        call!(cuEventElapsedTime(&mut milliseconds, from.raw(), to.raw()))?;
        Ok(Duration::try_from_secs_f32(milliseconds / 1000.0).unwrap_or_default())
    }

    unsafe fn copy_in(&self, stream: Handle, from: &[u8], to: u64) -> Result<()> {
        call!(cuMemcpyHtoDAsync_v2(to, from.as_ptr().cast(), from.len(), stream.raw()))
    }

    fn copy_out(&self, stream: Handle, from: u64, to: &mut [u8]) -> Result<()> {
        call!(cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), from, to.len(), stream.raw()))?;
        call!(cuStreamSynchronize(stream.raw()))
    }

    fn copy_within(&self, stream: Handle, from: u64, to: u64, bytes: usize) -> Result<()> {
        call!(cuMemcpyDtoDAsync_v2(to, from, bytes, stream.raw()))
    }

    fn zero(&self, stream: Handle, address: u64, bytes: usize) -> Result<()> {
        call!(cuMemsetD8Async(address, 0, bytes, stream.raw()))
    }

    unsafe fn launch(
        &self,
        stream: Handle,
        function: Function,
        blocks: u32,
        arguments: &[u8],
        count: u32,
    ) -> Result<()> {
        let mut parameters: [*mut c_void; 2] =
            [arguments.as_ptr().cast_mut().cast(), std::ptr::from_ref(&count).cast_mut().cast()];
        let kernel = function.handle.raw();
        let block = function.block;
        call!(cuLaunchKernel(
            kernel,
            blocks,
            1,
            1,
            block,
            1,
            1,
            function.dynamic_shared,
            stream.raw(),
            parameters.as_mut_ptr(),
            null_mut()
        ))
    }
}

struct HostMemory {
    start: Handle,
    bytes: usize,
}

impl Pinned for HostMemory {
    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: `pin` allocated and initialised this memory, and only this value hands it out.
        unsafe { std::slice::from_raw_parts_mut(self.start.raw(), self.bytes) }
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        let _ = call!(cuMemFreeHost(self.start.raw()));
    }
}
