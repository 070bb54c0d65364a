//! One module for each command.

pub(crate) mod bench;
pub(crate) mod demo;
pub(crate) mod params;
pub(crate) mod prove;
pub(crate) mod verify;
