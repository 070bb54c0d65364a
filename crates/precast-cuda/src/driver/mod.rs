//! The calls that we make of the CUDA driver, one for one, so that tests can stand in for it.

mod cuda;
#[cfg(test)]
pub(crate) mod emulator;

use std::ffi::CStr;
use std::sync::Arc;
use std::time::Duration;

pub use self::cuda::driver_version;
use crate::Result;

/// A GPU, as the driver lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceInfo {
    /// The driver's number for it.
    pub ordinal: u32,
    /// Its product name.
    pub name: String,
    /// The number that no other card has.
    pub uuid: u128,
    /// Its memory, in bytes.
    pub memory: u64,
}

/// A context, module, function, stream or event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Handle(usize);

/// A kernel that is ready to launch.
#[derive(Clone, Copy)]
pub(crate) struct Function {
    handle: Handle,
    /// The threads of one block.
    pub(crate) block: u32,
    /// The threads that the whole device runs at once.
    pub(crate) resident_threads: u32,
    /// The shared memory that each block takes beside what the kernel declares.
    dynamic_shared: u32,
}

/// Page-locked host memory, which a device copies from and to without the driver's help.
pub(crate) trait Pinned: Send {
    fn bytes(&mut self) -> &mut [u8];
}

/// Something that the driver made and must take back.
#[derive(Clone, Copy)]
pub(crate) enum Resource {
    Context { ordinal: u32 },
    Module(Handle),
    Stream(Handle),
    Event(Handle),
    Memory(u64),
}

/// A driver. Calls after `bind` act on the context that the calling thread has bound.
pub(crate) trait Driver: Send + Sync {
    fn devices(&self) -> Result<Vec<DeviceInfo>>;
    /// The device memory that a context takes for itself, its threads' stacks included.
    fn overhead(&self) -> u64;
    fn context(&self, ordinal: u32) -> Result<Handle>;
    fn bind(&self, context: Handle) -> Result<()>;

    /// Asks that a load which misses the L2 cache fetch 32 bytes in place of 64. A point of 96 bytes then costs
    /// no more than those. It holds for the context, and so for other libraries of the process that share it.
    fn fetch_single_sectors(&self) -> Result<()>;
    fn module(&self, image: &[u8]) -> Result<Handle>;
    /// A kernel whose blocks take `dynamic_shared` bytes of dynamic shared memory. If they take any, the answer is
    /// `None` for a card that has too little, or for which the kernel was not built.
    fn function(&self, module: Handle, name: &CStr, dynamic_shared: u32) -> Result<Option<Function>>;
    /// The function with its blocks padded, so that no more run at once than `bytes` of shared memory would hold.
    #[cfg(feature = "conformance")]
    fn within_shared_memory(&self, function: Function, _bytes: u32) -> Result<Function> {
        Ok(function)
    }
    /// Waiting blocks of an `urgent` stream start before those of others.
    fn stream(&self, urgent: bool) -> Result<Handle>;
    fn free_memory(&self) -> Result<u64>;
    fn allocate(&self, bytes: usize) -> Result<u64>;
    fn pin(&self, bytes: usize) -> Result<Box<dyn Pinned>>;
    /// Errors are dropped: after one that matters, every other call fails too.
    fn release(&self, resource: Resource);

    /// Makes an event that completes when all that is now on `stream` has.
    fn record(&self, stream: Handle) -> Result<Handle>;
    fn stream_wait(&self, stream: Handle, event: Handle) -> Result<()>;
    fn wait(&self, event: Handle) -> Result<()>;
    fn is_reached(&self, event: Handle) -> Result<bool>;
    fn elapsed(&self, from: Handle, to: Handle) -> Result<Duration>;

    /// Queues a copy.
    ///
    /// # Safety
    /// The device reads `from` after this returns. It must be pinned, and be neither written nor freed until the copy
    /// is done. `to` must start as many bytes of the device's memory.
    #[allow(unsafe_code)]
    unsafe fn copy_in(&self, stream: Handle, from: &[u8], to: u64) -> Result<()>;
    /// Copies, and waits for it.
    fn copy_out(&self, stream: Handle, from: u64, to: &mut [u8]) -> Result<()>;
    /// Queues a copy between two places on the device, which do not overlap.
    fn copy_within(&self, stream: Handle, from: u64, to: u64, bytes: usize) -> Result<()>;
    fn zero(&self, stream: Handle, address: u64, bytes: usize) -> Result<()>;
    /// Queues `blocks` blocks of a kernel whose parameters are the struct `arguments` and `count`.
    ///
    /// # Safety
    /// `arguments` must be the whole struct that `function` takes, since the driver reads as many bytes as that has.
    /// Each address in it must be null or of the device's memory, which must stay allocated until the kernel is done.
    #[allow(unsafe_code)]
    unsafe fn launch(
        &self,
        stream: Handle,
        function: Function,
        blocks: u32,
        arguments: &[u8],
        count: u32,
    ) -> Result<()>;
}

/// The machine's own driver.
pub(crate) fn system() -> Result<Arc<dyn Driver>> {
    Ok(Arc::new(cuda::Cuda::load()?))
}
