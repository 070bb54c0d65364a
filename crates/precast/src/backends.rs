//! The backends of this build, and how to choose and open one.
//!
//! ```
//! use precast::backends::{Choice, OpenOptions};
//!
//! // With `None` in place of a name, it is the fastest backend that has a device.
//! let choice = Choice::new(Some("cpu"), &[])?;
//! let devices = choice.open_with(&OpenOptions::default())?;
//! assert_eq!(devices.backends.len(), 1);
//! # Ok::<(), precast::backends::BackendError>(())
//! ```

#[cfg(feature = "equivalence")]
#[doc(hidden)]
pub use precast_backends::drills;
#[doc(hidden)]
pub use precast_backends::driver;
pub use precast_backends::{Addition, BackendError, Choice, Devices, NAMES, OpenOptions, built_in};
