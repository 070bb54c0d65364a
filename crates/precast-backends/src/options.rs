//! How devices are opened.

use std::fmt;
use std::str::FromStr;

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

/// How an MSM adds points to its buckets. The proofs are the same either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Addition {
    /// Whichever is faster on the card.
    #[default]
    Auto,
    /// In XYZZ coordinates: more multiplications and less memory traffic.
    Xyzz,
    /// In affine coordinates with shared inversions.
    Affine,
}

impl fmt::Display for Addition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Xyzz => "xyzz",
            Self::Affine => "affine",
        })
    }
}

impl FromStr for Addition {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_named = |addition: &Self| addition.to_string().eq_ignore_ascii_case(text);
        [Self::Auto, Self::Xyzz, Self::Affine]
            .into_iter()
            .find(is_named)
            .ok_or("expected auto, xyzz or affine")
    }
}
