//! Filecoin requests as circuits, witnesses and public inputs.
//!
//! A [`Request`] is what a client sends. [`Statement::new`] parses and checks it, and gives each
//! partition's witness and public inputs. A [`CircuitId`] names the circuit, and a [`ParamsDir`] holds
//! its parameters.

mod circuit;
mod error;
mod fast;
mod hints;
mod params;
mod record;
mod registry;
mod request;
mod sample;
mod size;
mod statement;
pub mod stock;
mod tree;
mod verifier;

pub use circuit::{CircuitId, Kind};
pub use error::{NameError, RequestError};
pub use params::{ParamsDir, ParamsError, Provenance, development_params, development_setup};
pub use request::{Priority, Request};
pub use sample::{Contents, sample, sample_with};
pub use size::{SectorSize, parse_size};
pub use statement::Statement;
pub use verifier::{PROOF_BYTES, Verifier};
