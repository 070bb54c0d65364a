//! The sizes by which work is cut. Tests shrink them, so that small circuits take every path.

use std::sync::Arc;

use crate::Result;
use crate::gpu::Gpu;

/// How an MSM adds points to its buckets. The proofs are the same either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Addition {
    /// Whichever is faster on the card, by a measurement when it is opened.
    #[default]
    Auto,
    /// In XYZZ coordinates: more multiplications and less memory traffic.
    Xyzz,
    /// In affine coordinates with shared inversions, wherever an MSM is large enough to share them.
    Affine,
}

/// Sizes that change speed and memory, never a result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    /// The G1 points in a chunk of parameters: the unit of residency, of streaming and of a step.
    pub(crate) chunk_points: usize,
    /// The wide values that one step uploads for the rows.
    pub(crate) upload_values: usize,
    /// The pinned ring, in bytes.
    pub(crate) ring_bytes: usize,
    /// How often an accumulation fills the device. More waves even out the multiprocessors, and leave
    /// more carries.
    pub(crate) waves: usize,
    /// The fewest buckets for each thread with which affine additions repay their inversions; `None` where
    /// memory is too slow for them.
    pub(crate) affine_slots: Option<usize>,
    /// The digits of a fixed-base multiplication, in bits.
    pub(crate) base_width: u32,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            chunk_points: 1 << 22,
            upload_values: 1 << 24,
            ring_bytes: 256 << 20,
            waves: 4,
            affine_slots: Some(48),
            base_width: 16,
        }
    }
}

impl Tuning {
    /// The sizes for `gpu`, of which `memory_limit` bytes may be used.
    pub(crate) fn for_device(gpu: &Arc<Gpu>, memory_limit: Option<u64>, addition: Addition) -> Result<Self> {
        let (memory, default) = (gpu.free()?.min(memory_limit.unwrap_or(u64::MAX)), Self::default());
        let is_affine = match addition {
            // At their full rate affine additions move about eight bytes in each cycle of a multiprocessor.
            Addition::Auto => gpu.info().bytes_per_cycle >= 9,
            Addition::Xyzz => false,
            Addition::Affine => true,
        };
        Ok(Self {
            // A larger chunk gives a bucket more points each time it is loaded, and takes larger buffers to
            // stream. Past 2^23 points, a window's entries outgrow the cache while they are sorted.
            chunk_points: if memory >= 32 << 30 { 1 << 23 } else { 1 << 22 },
            affine_slots: default.affine_slots.filter(|_| is_affine),
            ..default
        })
    }
}
