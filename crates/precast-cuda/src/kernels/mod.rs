//! The kernels' names and arguments. Each struct is the twin of the one of its name under `cuda/`, which
//! documents the fields.

use std::ffi::CStr;

use crate::gpu::Ptr;

/// An entry point in `cuda/kernels.cu`.
#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    pub(crate) name: &'static CStr,
    /// Whether a launch counts blocks rather than threads.
    pub(crate) per_block: bool,
}

macro_rules! kernels {
    ($($constant:ident = $name:literal $(, per_block = $per_block:literal)?;)*) => {
        $(pub(crate) const $constant: super::Kernel =
            super::Kernel { name: $name, per_block: false $(|| $per_block)? };)*
        pub(super) const NAMES: &[&std::ffi::CStr] = &[$($name),*];
    };
}

macro_rules! arguments {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C)]
        pub(crate) struct $name { $(pub(crate) $field: $type),* }
    )*};
}

mod curve;
mod msm;
mod ntt;
mod rows;
mod witness;

pub(crate) use curve::*;
pub(crate) use msm::*;
pub(crate) use ntt::*;
pub(crate) use rows::*;
pub(crate) use witness::*;

/// The names of the kernels that proving and setup use.
pub(crate) fn all() -> Vec<&'static CStr> {
    [curve::NAMES, msm::NAMES, ntt::NAMES, rows::NAMES, witness::NAMES].concat()
}

/// A scalar in Montgomery form.
pub(crate) type Fr = [u64; 4];

arguments! {
    RankedBits { words: Ptr, ranks: Ptr }
}
