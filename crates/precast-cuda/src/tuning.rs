//! The sizes by which work is cut, and the card's costs, by which it is planned. Tests shrink the sizes, so that
//! small circuits take every path.

#[cfg(feature = "conformance")]
pub(crate) mod comparison;
pub(crate) mod stored;
pub(crate) mod trial;

use std::sync::Arc;

use precast_groth16::{Addition, Costs, CostsOrigin, CurveCosts, MethodCosts, OpenOptions};

use self::stored::CostsFile;
use self::trial::Trial;
use crate::Result;
use crate::gpu::Gpu;
use crate::msm::{FULL_PASS, Method};

/// About an H100's costs, for a card that has no room to measure its own.
pub(crate) const ASSUMED_COSTS: Costs = Costs {
    g1: CurveCosts {
        affine: MethodCosts { addition: 0.21, visit: 0.05, round: 50_000.0, fold: 0.8 },
        xyzz: MethodCosts { addition: 0.3, visit: 0.05, round: 2_000.0, fold: 1.2 },
    },
    g2: CurveCosts {
        affine: MethodCosts { addition: 0.61, visit: 0.1, round: 75_000.0, fold: 2.1 },
        xyzz: MethodCosts { addition: 1.0, visit: 0.16, round: 2_000.0, fold: 4.3 },
    },
    ntt_stage: 0.007,
    upload_byte: 0.029,
};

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
    /// The G1 points in a full pass of an MSM. Those of H whose scalars are zero do not count.
    pub(crate) pass_points: usize,
    /// The addition that was asked for.
    pub(crate) addition: Addition,
    pub(crate) costs: Costs,
    pub(crate) costs_origin: CostsOrigin,
    /// Whether the quotient goes through the host in pieces, however much room it has. Tests set it.
    pub(crate) forces_pieces: bool,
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
            pass_points: FULL_PASS,
            addition: Addition::Auto,
            costs: ASSUMED_COSTS,
            costs_origin: CostsOrigin::Assumed,
            forces_pieces: false,
            forced_method: None,
            base_width: 16,
        }
    }
}

impl Tuning {
    /// The sizes and the costs for `gpu`, which runs the kernels of `fatbin`.
    pub(crate) fn for_device(gpu: &Arc<Gpu>, options: &OpenOptions, fatbin: &[u8]) -> Result<Self> {
        let total = gpu.info().memory;
        let available = gpu.free()?.min(options.memory_limit.unwrap_or(u64::MAX));
        let left_to_us = available.min(total.saturating_sub(options.keep_free));
        // Larger chunks make fewer passes over bits, and take larger buffers to stream.
        let chunk_points = match left_to_us >> 30 {
            32.. => 1 << 23,
            9.. => 1 << 22,
            _ => 1 << 21,
        };
        let mut tuning = Self { chunk_points, addition: options.addition, ..Self::default() };

        let file = options.cache_dir.as_ref().map(|folder| CostsFile::new(folder, gpu.info(), fatbin));
        if let Some(costs) = file.as_ref().and_then(CostsFile::read) {
            return Ok(Self { costs, costs_origin: CostsOrigin::Stored, ..tuning });
        }
        // On a small card a measurement cuts into what is to be kept free, as a proof does.
        let room = left_to_us.max(available / 2).saturating_sub(gpu.used());
        let Some(trial) = Trial::largest(gpu, &tuning, room as usize) else { return Ok(tuning) };
        let Some(measured) = trial.run(gpu, &tuning)? else { return Ok(tuning) };
        tuning.costs = measured.costs;
        tuning.costs_origin = CostsOrigin::Measured;
        // Times that vary were disturbed by another program, and the next start may do better.
        if let Some(file) = file.filter(|_| measured.is_steady) {
            file.write(measured.costs);
        }
        Ok(tuning)
    }
}
