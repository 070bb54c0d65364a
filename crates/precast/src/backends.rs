//! The backends of this build. No other module has a backend's feature gate.

#[cfg(feature = "equivalence")]
#[doc(hidden)]
pub mod drills;

use std::sync::Arc;

use precast_filecoin::CircuitId;
#[cfg(not(feature = "equivalence"))]
use precast_groth16::Backend as Opened;
#[cfg(feature = "equivalence")]
use precast_groth16::conformance::{Primitives as Opened, equivalence::Open};
use precast_groth16::{
    Backend, CpuBackend, CpuFixedBase, CpuPointArithmetic, FixedBase, PointArithmetic, ProverError,
};

/// Why a backend cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BackendError {
    /// No backend has this name.
    #[error("there is no backend {0:?}, only {names}", names = NAMES.join(", "))]
    Unknown(String),
    /// The backend's feature is off.
    #[error("this build has no {0} backend, only {built}; build with `--features {0}`", built = built_in())]
    NotBuiltIn(String),
    /// The backend has no driver, no device, or none with the ordinal that was asked for.
    #[error("{0}")]
    NoDevice(String),
    /// A device was found, and did not open.
    #[error("{backend} device {ordinal}: {cause}")]
    Open {
        /// The backend's name.
        backend: &'static str,
        /// The device's ordinal.
        ordinal: u32,
        /// What the backend said.
        cause: ProverError,
    },
    /// A large circuit was about to run on the CPU only because no GPU was found.
    #[error("{why}; {remedy}")]
    Fallback {
        /// Why each GPU backend was passed over.
        why: String,
        /// How to ask for the CPU.
        remedy: String,
    },
}

type Result<T, E = BackendError> = std::result::Result<T, E>;

/// Every backend's name, whether or not it is built in. A GPU backend's name is also its feature.
pub const NAMES: [&str; 3] = ["cpu", "cuda", "cuda-supraseal"];

/// A device's ordinal and its memory in bytes.
type Device = (u32, u64);
type Fallible<T> = Result<T, ProverError>;

struct Entry {
    name: &'static str,
    /// The hardware that it was compiled for.
    architectures: fn() -> &'static str,
    devices: fn() -> Fallible<Vec<Device>>,
    /// Opens the device with this ordinal, within a limit on its memory.
    open: fn(u32, Option<u64>) -> Fallible<Box<dyn Opened>>,
    fixed_base: fn(u32) -> Fallible<Arc<dyn FixedBase>>,
    point_arithmetic: fn(u32) -> Fallible<Box<dyn PointArithmetic>>,
    /// Whether it proves with a Lagrange key that it is given.
    uses_lagrange: bool,
}

/// The fastest first.
const BUILT_IN: &[Entry] = &[
    #[cfg(feature = "cuda-supraseal")]
    Entry {
        name: "cuda-supraseal",
        architectures: precast_cuda::architectures,
        devices: || {
            Ok(precast_cuda::devices()?.iter().map(|device| (device.ordinal, device.memory)).collect())
        },
        open: |ordinal, limit| Ok(Box::new(precast_cuda::CudaBackend::open(ordinal, limit)?)),
        fixed_base: |ordinal| Ok(Arc::new(precast_cuda::CudaFixedBase::open(ordinal)?)),
        point_arithmetic: |ordinal| Ok(Box::new(precast_cuda::CudaPointArithmetic::open(ordinal)?)),
        uses_lagrange: true,
    },
    #[cfg(feature = "cuda")]
    Entry {
        name: "cuda",
        architectures: precast_ecgpu::architectures,
        devices: || Ok((0..).zip(precast_ecgpu::device_memories()?).collect()),
        open: |ordinal, limit| Ok(Box::new(precast_ecgpu::EcGpuBackend::open(ordinal, limit)?)),
        fixed_base: |_| Ok(Arc::new(CpuFixedBase::new())),
        point_arithmetic: |_| Ok(Box::new(CpuPointArithmetic::new())),
        uses_lagrange: false,
    },
    Entry {
        name: "cpu",
        architectures: || std::env::consts::ARCH,
        devices: || Ok(vec![(0, 0)]),
        open: |_, _| Ok(Box::new(CpuBackend::new())),
        fixed_base: |_| Ok(Arc::new(CpuFixedBase::new())),
        point_arithmetic: |_| Ok(Box::new(CpuPointArithmetic::new())),
        uses_lagrange: true,
    },
];

/// The backends of this build with their architectures, for `--version`.
pub fn built_in() -> String {
    let describe = |entry: &Entry| format!("{} ({})", entry.name, (entry.architectures)());
    BUILT_IN.iter().map(describe).collect::<Vec<_>>().join(", ")
}

/// A backend, and the devices on which it will run.
pub struct Choice {
    entry: &'static Entry,
    /// One for each worker: never empty, and a device may occur twice.
    devices: Vec<Device>,
    /// Why the faster backends of this build were passed over.
    passed_over: Vec<String>,
}

impl Choice {
    /// The backend called `name`, or else the fastest that has a device. No `ordinals` means every device.
    pub fn new(name: Option<&str>, ordinals: &[u32]) -> Result<Self> {
        Self::among(BUILT_IN, name, ordinals)
    }

    fn among(entries: &'static [Entry], name: Option<&str>, ordinals: &[u32]) -> Result<Self> {
        let mut passed_over = Vec::new();
        for entry in entries.iter().filter(|entry| name.is_none_or(|name| name == entry.name)) {
            match (entry.devices)() {
                Ok(found) if !found.is_empty() => {
                    return Ok(Self { entry, devices: select(entry, found, ordinals)?, passed_over });
                }
                Ok(_) => passed_over.push(format!("{} finds no device", entry.name)),
                Err(error) => passed_over.push(format!("{} cannot run: {error}", entry.name)),
            }
        }
        Err(match name.unwrap_or_default() {
            _ if !passed_over.is_empty() => BackendError::NoDevice(passed_over.join("; ")),
            name if NAMES.contains(&name) => BackendError::NotBuiltIn(name.to_owned()),
            name => BackendError::Unknown(name.to_owned()),
        })
    }

    /// The backend's name.
    pub fn name(&self) -> &'static str {
        self.entry.name
    }

    /// Why this is the CPU in a build for a GPU, if nobody asked for that.
    pub fn fallback(&self) -> Option<String> {
        (self.entry.name == "cpu" && !self.passed_over.is_empty()).then(|| self.passed_over.join("; "))
    }

    /// Refuses a production circuit after a [`fallback`](Self::fallback): it would be late, and look well.
    #[doc(hidden)]
    pub fn admit(&self, circuit: CircuitId) -> Result<()> {
        let remedy = format!("pass `--backend cpu` to run {circuit} on the CPU");
        self.refuse_fallback(circuit.size().is_production(), remedy)
    }

    pub(crate) fn refuse_fallback(&self, is_large: bool, remedy: String) -> Result<()> {
        match self.fallback() {
            Some(why) if is_large => Err(BackendError::Fallback { why, remedy }),
            _ => Ok(()),
        }
    }

    /// One backend for each worker. Workers on one device share its memory, or the `cap` on it, equally.
    pub fn open(&self, cap: Option<u64>) -> Result<Vec<Box<dyn Backend>>> {
        let open = |&(ordinal, memory): &Device| {
            let limit = match self.devices.iter().filter(|device| device.0 == ordinal).count() as u64 {
                1 => cap,
                workers => Some(cap.unwrap_or(memory).min(memory) / workers),
            };
            self.open_device(ordinal, limit)
        };
        self.devices.iter().map(open).collect()
    }

    pub(crate) fn open_first(&self) -> Result<Box<dyn Backend>> {
        self.open_device(self.devices[0].0, None)
    }

    fn open_device(&self, ordinal: u32, limit: Option<u64>) -> Result<Box<dyn Backend>> {
        match (self.entry.open)(ordinal, limit) {
            Ok(opened) => Ok(opened),
            Err(cause) => Err(BackendError::Open { backend: self.name(), ordinal, cause }),
        }
    }

    /// Opens the first device for the equivalence suite, within `cap` unless the suite sets a limit.
    #[cfg(feature = "equivalence")]
    #[doc(hidden)]
    pub fn primitives(&self, cap: Option<u64>) -> Open {
        let (open, ordinal) = (self.entry.open, self.devices[0].0);
        Box::new(move |limit| open(ordinal, limit.or(cap)))
    }

    /// The multiplier for development parameters, on the first device.
    #[doc(hidden)]
    pub fn fixed_base(&self) -> Result<Arc<dyn FixedBase>, ProverError> {
        (self.entry.fixed_base)(self.devices[0].0)
    }

    /// The arithmetic for deriving a Lagrange key, on the first device.
    #[doc(hidden)]
    pub fn point_arithmetic(&self) -> Result<Box<dyn PointArithmetic>, ProverError> {
        (self.entry.point_arithmetic)(self.devices[0].0)
    }

    /// Whether the backend proves with a Lagrange key that it is given.
    #[doc(hidden)]
    pub fn uses_lagrange(&self) -> bool {
        self.entry.uses_lagrange
    }
}

/// The listed devices among those found. Ordinals are for GPUs: the CPU has one worker whatever they say.
fn select(entry: &Entry, found: Vec<Device>, ordinals: &[u32]) -> Result<Vec<Device>> {
    if ordinals.is_empty() || entry.name == "cpu" {
        return Ok(found);
    }
    let known: Vec<u32> = found.iter().map(|device| device.0).collect();
    let find = |&ordinal: &u32| {
        let device = found.iter().copied().find(|device| device.0 == ordinal);
        device.ok_or_else(|| {
            BackendError::NoDevice(format!("{} has no device {ordinal}, only {known:?}", entry.name))
        })
    };
    ordinals.iter().map(find).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn entry(name: &'static str, devices: fn() -> Fallible<Vec<Device>>) -> Entry {
        Entry {
            name,
            architectures: || "",
            devices,
            open: |_, limit| Err(ProverError::Unavailable(format!("limit {limit:?}"))),
            fixed_base: |_| Err(ProverError::Misuse("not needed")),
            point_arithmetic: |_| Err(ProverError::Misuse("not needed")),
            uses_lagrange: false,
        }
    }
    const CPU: Entry = entry("cpu", || Ok(vec![(0, 0)]));
    const NO_DRIVER: &[Entry] = &[entry("cuda", || Err(ProverError::Unavailable("no driver".into()))), CPU];
    const TWO_CARDS: &[Entry] = &[entry("cuda", || Ok(vec![(0, 80), (1, 24)])), CPU];

    fn refusal<T>(result: Result<T>) -> String {
        format!("{:#}", result.map(drop).unwrap_err())
    }

    #[test]
    fn production_sizes_never_fall_back_to_the_cpu() {
        let [small, large] = ["porep-2k", "porep-32g"].map(|name| name.parse().unwrap());
        let fallen = Choice::among(NO_DRIVER, None, &[]).unwrap();
        assert!(fallen.name() == "cpu" && fallen.admit(small).is_ok());
        assert!(refusal(fallen.admit(large)).contains("no driver; pass `--backend cpu`"));
        assert!(Choice::among(NO_DRIVER, Some("cpu"), &[]).unwrap().admit(large).is_ok());
        assert_eq!(refusal(Choice::among(NO_DRIVER, Some("cuda"), &[])), "cuda cannot run: no driver");
        assert!(refusal(Choice::among(&[CPU], Some("cuda"), &[])).contains("`--features cuda`"));
        assert!(refusal(Choice::among(&[CPU], Some("gpu"), &[])).starts_with("there is no backend \"gpu\""));
    }

    #[test]
    fn workers_on_one_card_share_its_memory() {
        let limit =
            |ordinals: &[u32], cap| refusal(Choice::among(TWO_CARDS, None, ordinals).unwrap().open(cap));
        assert_eq!(limit(&[], None), "cuda device 0: limit None");
        assert_eq!(limit(&[1, 1], None), "cuda device 1: limit Some(12)");
        assert_eq!(limit(&[1, 1], Some(10)), "cuda device 1: limit Some(5)");
        assert_eq!(refusal(Choice::among(TWO_CARDS, None, &[2])), "cuda has no device 2, only [0, 1]");
    }
}
