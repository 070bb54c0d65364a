//! One device: its context, its kernels and its streams.

mod feed;
mod host_stack;
mod memory;
mod transfer;

use std::collections::HashMap;
use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytemuck::Pod;
pub(crate) use feed::Feed;
pub(crate) use host_stack::HostStack;
pub(crate) use memory::{Arena, Buffer, Span};
use precast_groth16::ProverError;
pub(crate) use transfer::Uploader;

use crate::Result;
use crate::driver::{DeviceInfo, Driver, Function, Handle, Resource};
use crate::kernels::{Kernel, dynamic_shared_bytes};

/// The fatbin of `cuda/kernels.cu`; empty without the feature `kernels`.
pub(crate) const KERNELS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/kernels.fatbin"));

/// One of the CUDA streams of a device. They overlap, and order themselves through events.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Compute,
    /// Uploads of parameters, beside the kernels.
    Copy,
    /// Uploads of a witness's values. They wait for kernels that a chunk of parameters need not wait for.
    Values,
    /// Kernels of low priority, which run where those of `Compute` leave room.
    Background,
}

/// An open device. Every call binds its context first, so none can land on another device, whichever
/// thread makes it.
pub(crate) struct Gpu {
    driver: Arc<dyn Driver>,
    context: Handle,
    info: DeviceInfo,
    streams: Vec<Handle>,
    functions: HashMap<&'static CStr, Function>,
    /// What to release, in reverse.
    owned: Vec<Resource>,
    used: AtomicU64,
    peak: AtomicU64,
}

impl Gpu {
    /// Opens device `ordinal` and loads the kernels `names` from the fatbin `image`.
    pub(crate) fn open(
        driver: Arc<dyn Driver>,
        ordinal: u32,
        image: &[u8],
        names: &[&'static CStr],
    ) -> Result<Arc<Self>> {
        let devices = driver.devices()?;
        let info = devices.get(ordinal as usize).cloned().ok_or_else(|| {
            ProverError::Unavailable(format!("there is no GPU {ordinal}; the driver lists {}", devices.len()))
        })?;
        let overhead = driver.overhead();
        let mut gpu = Self {
            context: driver.context(ordinal)?,
            driver: driver.clone(),
            info,
            streams: Vec::new(),
            functions: HashMap::new(),
            owned: vec![Resource::Context { ordinal }],
            used: overhead.into(),
            peak: overhead.into(),
        };
        gpu.bound()?.fetch_single_sectors()?;
        let module = gpu.bound()?.module(image)?;
        gpu.owned.push(Resource::Module(module));
        for &name in names {
            let function = driver.function(module, name, dynamic_shared_bytes(name))?;
            gpu.functions.extend(function.map(|function| (name, function)));
        }
        for stream in [Stream::Compute, Stream::Copy, Stream::Values, Stream::Background] {
            let handle = driver.stream(matches!(stream, Stream::Compute))?;
            gpu.streams.push(handle);
            gpu.owned.push(Resource::Stream(handle));
        }
        Ok(Arc::new(gpu))
    }

    /// Runs no more blocks at once than a card with `bytes` of shared memory for each multiprocessor would.
    #[cfg(feature = "conformance")]
    pub(crate) fn limit_shared_memory(&mut self, bytes: u32) -> Result<()> {
        self.bound()?;
        self.functions.retain(|name, _| dynamic_shared_bytes(name) < bytes);
        for function in self.functions.values_mut() {
            *function = self.driver.within_shared_memory(*function, bytes)?;
        }
        Ok(())
    }

    pub(crate) fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// The device memory that this handle holds, the driver's own included.
    pub(crate) fn used(&self) -> u64 {
        self.used.load(Ordering::Relaxed)
    }

    pub(crate) fn peak(&self) -> u64 {
        self.peak.load(Ordering::Relaxed)
    }

    /// The device memory that no program holds.
    pub(crate) fn free(&self) -> Result<u64> {
        self.bound()?.free_memory()
    }

    /// Whether this card can run `kernel`.
    pub(crate) fn has<A>(&self, kernel: Kernel<A>) -> bool {
        self.functions.contains_key(kernel.name)
    }

    /// The threads of `kernel` that the device runs at once.
    pub(crate) fn resident_threads<A>(&self, kernel: Kernel<A>) -> usize {
        self.functions[kernel.name].resident_threads as usize
    }

    /// Queues `count` threads of `kernel`, or `count` blocks if it works by the block.
    pub(crate) fn launch<A: Pod>(&self, kernel: Kernel<A>, count: usize, arguments: A) -> Result<()> {
        self.launch_on(Stream::Compute, kernel, count, arguments)
    }

    #[allow(unsafe_code)]
    pub(crate) fn launch_on<A: Pod>(
        &self,
        stream: Stream,
        kernel: Kernel<A>,
        count: usize,
        arguments: A,
    ) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let function = self.functions[kernel.name];
        let count = u32::try_from(count).map_err(|_| ProverError::Misuse("a launch of 2^32 threads"))?;
        let blocks = if kernel.per_block { count } else { count.div_ceil(function.block) };
        let driver = self.bound()?;
        // SAFETY: `A` is this kernel's struct of arguments, as the tests of `kernels` check. Its addresses are `Ptr`s,
        // which only come from this crate's buffers on a device, and a buffer waits for the device before it is freed.
        unsafe { driver.launch(self.handle(stream), function, blocks, bytemuck::bytes_of(&arguments), count) }
    }

    pub(crate) fn zero<T>(&self, span: Span<T>) -> Result<()> {
        self.zero_on(Stream::Compute, span)
    }

    pub(crate) fn zero_on<T>(&self, stream: Stream, span: Span<T>) -> Result<()> {
        if span.len() == 0 {
            return Ok(());
        }
        self.bound()?.zero(self.handle(stream), span.ptr().0, span.bytes().len())
    }

    /// Queues a copy of `from` to the start of `to`, which is elsewhere on the device.
    pub(crate) fn copy<T>(&self, from: Span<T>, to: Span<T>) -> Result<()> {
        let to = to.first(from.len());
        self.bound()?.copy_within(self.handle(Stream::Compute), from.ptr().0, to.ptr().0, from.bytes().len())
    }

    /// Reads `span` once all queued computation is done.
    pub(crate) fn download<T: Pod>(&self, span: Span<T>) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); span.len()];
        self.download_into(span.bytes(), bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }

    fn download_into(&self, span: Span<u8>, out: &mut [u8]) -> Result<()> {
        assert_eq!(span.len(), out.len());
        if out.is_empty() {
            return Ok(());
        }
        self.bound()?.copy_out(self.handle(Stream::Compute), span.ptr().0, out)
    }

    /// Records an event at the end of what is on `stream` now.
    pub(crate) fn record(self: &Arc<Self>, stream: Stream) -> Result<Event> {
        Ok(Event { handle: self.bound()?.record(self.handle(stream))?, gpu: self.clone() })
    }

    /// Holds back what `stream` gets next until `event` is reached. The host does not wait.
    pub(crate) fn stream_wait(&self, stream: Stream, event: &Event) -> Result<()> {
        self.bound()?.stream_wait(self.handle(stream), event.handle)
    }

    /// Waits for every stream. Whoever uses `Values` or `Background` makes `Compute` wait for it.
    pub(crate) fn drain(self: &Arc<Self>) -> Result<()> {
        self.record(Stream::Copy)?.wait()?;
        self.record(Stream::Compute)?.wait()
    }

    /// The device's time for what `work` queues.
    pub(crate) fn timed(self: &Arc<Self>, work: impl FnOnce() -> Result<()>) -> Result<Duration> {
        let start = self.record(Stream::Compute)?;
        work()?;
        let end = self.record(Stream::Compute)?;
        end.wait()?;
        end.since(&start)
    }

    fn handle(&self, stream: Stream) -> Handle {
        self.streams[stream as usize]
    }

    fn bound(&self) -> Result<&dyn Driver> {
        self.driver.bind(self.context)?;
        Ok(&*self.driver)
    }

    fn release(&self, resource: Resource) {
        if let Ok(driver) = self.bound() {
            driver.release(resource);
        }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        self.owned.iter().rev().for_each(|&resource| self.release(resource));
    }
}

/// A CUDA event: a point in a stream's work.
pub(crate) struct Event {
    gpu: Arc<Gpu>,
    handle: Handle,
}

impl Event {
    pub(crate) fn wait(&self) -> Result<()> {
        self.gpu.bound()?.wait(self.handle)
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub(crate) fn is_reached(&self) -> Result<bool> {
        self.gpu.bound()?.is_reached(self.handle)
    }

    /// The device's time from `earlier` to this event. Both must have been reached.
    pub(crate) fn since(&self, earlier: &Self) -> Result<Duration> {
        self.gpu.bound()?.elapsed(earlier.handle, self.handle)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        self.gpu.release(Resource::Event(self.handle));
    }
}
