//! Finds out which addition is faster on a card. Affine ones need fewer products and more memory traffic, so it
//! depends on the card's balance of the two.

use std::sync::Arc;
use std::time::Duration;

use blstrs::G1Projective as G1;
use precast_groth16::ProverError;

use super::{Method, Plan, Points, Windows};
use crate::Result;
use crate::gpu::{Arena, Buffer, Gpu, Span, Stream};
use crate::kernels::{self, Fr, Scramble};
use crate::points::Affine;
use crate::tuning::Tuning;

/// The highest words of the two moduli.
const FR_TOP: u32 = 0x73ed_a753;
const FP_TOP: u32 = 0x1a01_11ea;

/// One pass of `terms` made-up terms. Neither addition minds that the points are not on the curve.
pub(crate) struct Race {
    pub(crate) terms: usize,
    pub(crate) windows: Windows,
}

impl Race {
    /// Far larger than any card's cache, in 2.3 GiB.
    pub(crate) const FULL: Self = Self { terms: 1 << 22, windows: Windows::of(13) };

    /// Whether these times of the full race mean that affine additions win a large MSM. There more buckets share
    /// each inversion: an H200 takes 1.07 of XYZZ's time for them in the race, and 0.83 over H.
    pub(crate) fn favours_affine([affine, xyzz]: [Duration; 2]) -> bool {
        affine.mul_f64(0.8) < xyzz
    }

    /// The times of affine and of XYZZ additions, or `None` if the race needs more than `room` bytes.
    pub(crate) fn run(&self, gpu: &Arc<Gpu>, tuning: &Tuning, room: u64) -> Result<Option<[Duration; 2]>> {
        let plans = [Method::Affine, Method::Xyzz].map(|method| Plan {
            method,
            windows: self.windows,
            sums: 1,
            pass: self.terms,
        });
        let operands =
            |arena: &mut Arena| (arena.take::<Fr>(self.terms), arena.take::<Affine<G1>>(self.terms));
        let size =
            |plan: Plan| Arena::measure(|arena| (operands(arena), plan.lay_out::<G1>(arena, gpu, tuning)));
        let bytes = size(plans[0]).max(size(plans[1]));
        if gpu.used() + bytes as u64 > room {
            return Ok(None);
        }
        let memory = match Buffer::new(gpu, bytes) {
            Err(ProverError::OutOfMemory(_)) => return Ok(None),
            memory => memory?,
        };
        let mut arena = memory.arena();
        let (scalars, points) = operands(&mut arena);
        scramble(gpu, scalars.cast(), 8, FR_TOP)?;
        scramble(gpu, points.cast(), 12, FP_TOP)?;

        // Each method counts the better of two runs, since the first may find the card's clocks low, or another
        // program on it.
        let mut best = [Duration::MAX; 2];
        for _ in 0..2 {
            for (plan, best) in plans.iter().zip(&mut best) {
                let mut sum = plan.lay_out::<G1>(&mut arena.clone(), gpu, tuning);
                sum.clear(gpu)?;
                sum.sort(gpu, scalars)?;
                *best = timed(gpu, || sum.accumulate(gpu, Points::of::<G1>(points)))?.min(*best);
            }
        }
        Ok(Some(best))
    }
}

fn scramble(gpu: &Gpu, words: Span<u32>, limbs: u32, top: u32) -> Result<()> {
    gpu.launch(kernels::SCRAMBLE, words.len(), Scramble { words: words.ptr(), limbs, top })
}

/// The device's time for what `work` queues.
pub(crate) fn timed(gpu: &Arc<Gpu>, work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = gpu.record(Stream::Compute)?;
    work()?;
    let end = gpu.record(Stream::Compute)?;
    end.wait()?;
    end.since(&start)
}
