//! The sizes by which work is cut. Tests shrink them, so that small circuits take every path.

use std::sync::Arc;

use precast_groth16::Addition;

use crate::Result;
use crate::gpu::Gpu;
use crate::msm::Method;
use crate::msm::race::Race;

/// Sizes that change speed and memory, never a result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    /// The G1 points in a chunk of parameters: the unit of residency, of streaming and of a step.
    pub(crate) chunk_points: usize,
    /// The wide values that one step uploads for the rows.
    pub(crate) upload_values: usize,
    /// The pinned ring, in bytes. It should stay in the host's cache.
    pub(crate) ring_bytes: usize,
    /// The room for an outline's programs, in bytes.
    pub(crate) program_bytes: usize,
    /// How often an accumulation fills the device. More waves even out the multiprocessors, and leave
    /// more carries.
    pub(crate) waves: usize,
    /// The most G1 points that one pass of an MSM sorts and adds.
    pub(crate) pass_points: usize,
    /// Whether affine additions may be used, where they are reckoned to be faster.
    pub(crate) allows_affine: bool,
    /// A method to take wherever it can run, whatever it costs. Tests set it.
    pub(crate) forced_method: Option<Method>,
    /// The digits of a fixed-base multiplication, in bits.
    pub(crate) base_width: u32,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            chunk_points: 1 << 22,
            upload_values: 1 << 24,
            ring_bytes: 64 << 20,
            program_bytes: 1 << 20,
            waves: 4,
            pass_points: 1 << 24,
            allows_affine: true,
            forced_method: None,
            base_width: 16,
        }
    }
}

impl Tuning {
    /// The sizes for `gpu`, of which `memory_limit` bytes may be used.
    pub(crate) fn for_device(gpu: &Arc<Gpu>, memory_limit: Option<u64>, addition: Addition) -> Result<Self> {
        let memory = gpu.free()?.min(memory_limit.unwrap_or(u64::MAX));
        let default = Self::default();
        let allows_affine = match addition {
            Addition::Xyzz => false,
            Addition::Affine => true,
            // A card without room for the race has none for an MSM in which affine additions would pay.
            _ => Race::FULL.run(gpu, &default, memory)?.is_some_and(Race::favours_affine),
        };
        // Larger chunks make fewer passes over bits, and take larger buffers to stream.
        Ok(Self {
            chunk_points: if memory >= 32 << 30 { 1 << 23 } else { 1 << 22 },
            allows_affine,
            ..default
        })
    }
}
