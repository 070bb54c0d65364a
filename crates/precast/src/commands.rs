//! One module for each command.

pub(crate) mod demo;
pub(crate) mod params;
pub(crate) mod prove;
pub(crate) mod verify;
