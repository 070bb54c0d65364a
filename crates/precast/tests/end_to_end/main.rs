//! The `precast` command, run as a user runs it, on sectors that the stock crates really sealed.

mod bad_input;
mod bench;
#[cfg(feature = "server")]
mod daemon;
mod kinds;
mod library;
mod operator;
mod rig;
