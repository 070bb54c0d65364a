//! A driver that runs the kernels on the host, at once, and records on which device each call lands.
//!
//! Like the real one it acts on the context that the calling thread has bound. It is stricter: it panics
//! at a handle or an address of another context, and hands out memory full of junk.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use precast_groth16::ProverError;

use super::{DeviceInfo, Driver, Function, Handle, Pinned, Resource};
use crate::Result;

unsafe extern "C" {
    fn precast_run_on_host(name: *const c_char, arguments: *const u8, size: usize, count: u32) -> bool;
}

thread_local! {
    static BOUND: Cell<Option<u32>> = const { Cell::new(None) };
}

/// What has happened on one device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Record {
    pub(crate) allocations: usize,
    pub(crate) launches: usize,
    pub(crate) uploaded: usize,
    pub(crate) in_use: usize,
    pub(crate) peak: usize,
    /// Memory that another program holds.
    pub(crate) taken: usize,
    /// Launches left before one fails.
    pub(crate) fail_after: Option<usize>,
    /// Whether the next upload loses a bit on its way.
    pub(crate) spoil_upload: bool,
}

#[derive(Default)]
struct State {
    records: Vec<Record>,
    /// For each handle its device, and a function's name.
    handles: Vec<(u32, CString)>,
    /// For each address its device and its bytes.
    memory: BTreeMap<u64, (u32, Vec<u128>)>,
}

pub(crate) struct Emulator {
    state: Mutex<State>,
    memory: usize,
    resident_threads: u32,
}

impl Emulator {
    pub(crate) fn new(devices: usize, memory: usize, resident_threads: u32) -> Self {
        let state = State { records: vec![Record::default(); devices], ..State::default() };
        Self { state: Mutex::new(state), memory, resident_threads }
    }

    pub(crate) fn with_record<T>(&self, ordinal: u32, read: impl FnOnce(&mut Record) -> T) -> T {
        read(&mut self.state().records[ordinal as usize])
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    fn make(&self, name: &CStr) -> Result<Handle> {
        let mut state = self.state();
        state.handles.push((bound(), name.to_owned()));
        Ok(Handle(state.handles.len() - 1))
    }

    fn own(&self, handles: &[Handle]) -> Result<()> {
        let state = self.state();
        assert!(handles.iter().all(|h| state.handles[h.0].0 == bound()), "a handle of another device");
        Ok(())
    }

    /// The device whose memory holds these bytes.
    fn owner(&self, address: u64, bytes: usize) -> Option<u32> {
        let state = self.state();
        let (start, (ordinal, words)) = state.memory.range(..=address).next_back()?;
        (address + bytes as u64 <= start + size_of_val(&words[..]) as u64).then_some(*ordinal)
    }

    fn access(&self, stream: Handle, address: u64, bytes: usize, with: impl FnOnce(&mut [u8])) -> Result<()> {
        assert_eq!(self.owner(address, bytes), Some(bound()), "a copy outside the device's memory");
        // SAFETY: the bytes lie in a live allocation, which only the thread that drives it touches.
        with(unsafe {
            std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(address as usize), bytes)
        });
        self.own(&[stream])
    }
}

fn bound() -> u32 {
    BOUND.get().expect("a call with no context bound")
}

impl Pinned for Vec<u8> {
    fn bytes(&mut self) -> &mut [u8] {
        self
    }
}

impl Driver for Emulator {
    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        let describe = |ordinal: u32| DeviceInfo {
            ordinal,
            name: "emulator".into(),
            uuid: ordinal.into(),
            memory: self.memory as u64,
        };
        Ok((0..self.state().records.len() as u32).map(describe).collect())
    }

    fn overhead(&self) -> u64 {
        0
    }

    fn context(&self, ordinal: u32) -> Result<Handle> {
        Ok(Handle(ordinal as usize))
    }

    fn bind(&self, context: Handle) -> Result<()> {
        BOUND.set(Some(context.0 as u32));
        Ok(())
    }

    fn fetch_single_sectors(&self) -> Result<()> {
        Ok(())
    }

    fn module(&self, _: &[u8]) -> Result<Handle> {
        self.make(c"")
    }

    fn function(&self, module: Handle, name: &CStr, dynamic_shared: u32) -> Result<Option<Function>> {
        self.own(&[module])?;
        Ok(Some(Function {
            handle: self.make(name)?,
            block: 1,
            resident_threads: self.resident_threads,
            dynamic_shared,
        }))
    }

    fn stream(&self, _urgent: bool) -> Result<Handle> {
        self.make(c"")
    }

    fn free_memory(&self) -> Result<u64> {
        Ok(self.with_record(bound(), |record| self.memory.saturating_sub(record.in_use + record.taken))
            as u64)
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        if bytes as u64 > self.free_memory()? {
            return Err(ProverError::OutOfMemory(bytes as u64));
        }
        let mut words = vec![u128::MAX / 3; bytes.div_ceil(16)];
        self.with_record(bound(), |record| {
            record.allocations += 1;
            record.in_use += size_of_val(&words[..]);
            record.peak = record.peak.max(record.in_use);
        });
        let address = words.as_mut_ptr().expose_provenance() as u64;
        self.state().memory.insert(address, (bound(), words));
        Ok(address)
    }

    fn pin(&self, bytes: usize) -> Result<Box<dyn Pinned>> {
        Ok(Box::new(vec![0; bytes]))
    }

    fn release(&self, resource: Resource) {
        if let Resource::Memory(address) = resource {
            let (ordinal, words) = self.state().memory.remove(&address).expect("memory is freed once");
            assert_eq!(ordinal, bound(), "freeing another device's memory");
            self.with_record(ordinal, |record| record.in_use -= size_of_val(&words[..]));
        }
    }

    fn record(&self, stream: Handle) -> Result<Handle> {
        self.own(&[stream])?;
        self.make(c"")
    }

    fn stream_wait(&self, stream: Handle, event: Handle) -> Result<()> {
        self.own(&[stream, event])
    }

    fn wait(&self, event: Handle) -> Result<()> {
        self.own(&[event])
    }

    /// It passes for a slow device, so that the host does all that it would do while it waits.
    fn is_reached(&self, event: Handle) -> Result<bool> {
        self.own(&[event]).map(|()| false)
    }

    fn elapsed(&self, from: Handle, to: Handle) -> Result<Duration> {
        self.own(&[from, to]).map(|()| Duration::ZERO)
    }

    unsafe fn copy_in(&self, stream: Handle, from: &[u8], to: u64) -> Result<()> {
        let is_spoiled = self.with_record(bound(), |record| {
            record.uploaded += from.len();
            std::mem::take(&mut record.spoil_upload)
        });
        self.access(stream, to, from.len(), |bytes| {
            bytes.copy_from_slice(from);
            if is_spoiled {
                bytes[from.len() - 1] ^= 1;
            }
        })
    }

    fn copy_out(&self, stream: Handle, from: u64, to: &mut [u8]) -> Result<()> {
        self.access(stream, from, to.len(), |bytes| to.copy_from_slice(bytes))
    }

    fn copy_within(&self, stream: Handle, from: u64, to: u64, bytes: usize) -> Result<()> {
        let mut copy = vec![0; bytes];
        self.copy_out(stream, from, &mut copy)?;
        self.access(stream, to, bytes, |bytes| bytes.copy_from_slice(&copy))
    }

    fn zero(&self, stream: Handle, address: u64, bytes: usize) -> Result<()> {
        self.access(stream, address, bytes, |bytes| bytes.fill(0))
    }

    unsafe fn launch(
        &self,
        stream: Handle,
        function: Function,
        _: u32,
        arguments: &[u8],
        count: u32,
    ) -> Result<()> {
        self.own(&[stream, function.handle])?;
        for word in bytemuck::pod_collect_to_vec::<u8, u64>(arguments) {
            assert!(self.owner(word, 1).is_none_or(|owner| owner == bound()), "another device's address");
        }
        let fails = self.with_record(bound(), |record| {
            record.launches += 1;
            let fails = record.fail_after == Some(0);
            record.fail_after = record.fail_after.and_then(|left| left.checked_sub(1));
            fails
        });
        if fails {
            return Err(ProverError::Device { message: "a planted launch failure".into(), fatal: false });
        }
        let name = self.state().handles[function.handle.0].1.clone();
        // SAFETY: the callee checks the arguments' size. The kernel stays inside the buffers that they name
        // unless the code under test is wrong, which is a risk that only tests take.
        let found = unsafe { precast_run_on_host(name.as_ptr(), arguments.as_ptr(), arguments.len(), count) };
        assert!(found, "no kernel {name:?} takes {} bytes of arguments", arguments.len());
        Ok(())
    }
}
