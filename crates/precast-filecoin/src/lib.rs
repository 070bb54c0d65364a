//! Filecoin requests as circuits, witnesses and public inputs.

mod circuit;
mod error;
mod registry;
mod request;
mod sample;
mod size;
mod tree;

pub use circuit::{CircuitId, Kind};
pub use error::{NameError, RequestError};
pub use request::{Priority, Request};
pub use sample::sample;
pub use size::{SectorSize, parse_size};
