//! How devices are opened.

use precast_groth16::Addition;

/// The settings with which [`Choice::open_with`](super::Choice::open_with) opens each device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenOptions {
    /// The most memory to use on each GPU, in bytes. Workers on one GPU share it equally.
    pub memory_limit: Option<u64>,
    /// The memory to leave free on each GPU for other programs, in bytes, as far as circuits can still prove.
    pub keep_free: u64,
    /// How `cuda-supraseal` adds points. The other backends have one method each.
    pub addition: Addition,
}

impl OpenOptions {
    /// The default options with this memory limit.
    pub(super) fn capped(memory_limit: Option<u64>) -> Self {
        Self { memory_limit, ..Self::default() }
    }

    /// These options, with another memory limit if one is given.
    pub(super) fn limited_to(self, limit: Option<u64>) -> Self {
        Self { memory_limit: limit.or(self.memory_limit), ..self }
    }
}
