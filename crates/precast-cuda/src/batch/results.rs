//! The few points that a batch leaves on the device. The host reads them once, at the end.

use blstrs::{G1Projective as G1, G2Projective as G2, Scalar};
use precast_groth16::Sums;
use rayon::prelude::*;

use crate::Result;
use crate::gpu::{Arena, Gpu, Span};
use crate::msm::Folded;
use crate::points::{Curve, Xyzz};

/// What is left of the witnesses' sums over one query.
#[derive(Clone, Copy)]
pub(super) struct QueryResults<C: Curve> {
    pub(super) bits: Span<Xyzz<C>>,
    pub(super) wide: Folded<C>,
}

impl<C: Curve> QueryResults<C> {
    fn new(arena: &mut Arena, partitions: usize) -> Self {
        Self { bits: arena.take(partitions), wide: Folded::new(arena, partitions) }
    }

    /// A query that was left out gives the identity.
    fn read(&self, gpu: &Gpu) -> Result<Vec<C>> {
        if self.wide.windows.is_none() {
            return Ok(vec![C::identity(); self.bits.len()]);
        }
        let bits = gpu.download(self.bits)?.into_iter().map(C::from_device);
        Ok(self.wide.read(gpu)?.into_iter().zip(bits).map(|(wide, bits)| wide + bits).collect())
    }
}

/// The sums over L, A and B of the partitions that share one pass over the queries.
pub(super) struct WitnessResults {
    /// L, A and B1.
    pub(super) g1: [QueryResults<G1>; 3],
    pub(super) b2: QueryResults<G2>,
}

pub(super) struct Results {
    /// One for each partition.
    pub(super) h: Vec<Folded<G1>>,
    /// One for each run of partitions that share a pass.
    pub(super) witnesses: Vec<WitnessResults>,
}

impl Results {
    /// Room for `partitions` partitions, of which `together` at a time share a pass.
    pub(super) fn new(arena: &mut Arena, partitions: usize, together: usize) -> Self {
        let h = (0..partitions).map(|_| Folded::new(arena, 1)).collect();
        let run = |_| WitnessResults {
            g1: [(); 3].map(|()| QueryResults::new(arena, together)),
            b2: QueryResults::new(arena, together),
        };
        Self { h, witnesses: (0..partitions / together).map(run).collect() }
    }

    /// The most that `partitions` partitions take.
    pub(super) fn size(partitions: usize) -> usize {
        Arena::measure(|arena| Self::new(arena, partitions, 1))
    }

    pub(super) fn read(&self, gpu: &Gpu, h_scale: Scalar) -> Result<Vec<Sums>> {
        let h = self.h.par_iter().map(|h| Ok(h.read(gpu)?[0] * h_scale));
        let mut h = h.collect::<Result<Vec<_>>>()?.into_iter();
        let mut sums = Vec::new();
        for WitnessResults { g1: [l, a, b1], b2 } in &self.witnesses {
            let (l, a, b1, b2) = (l.read(gpu)?, a.read(gpu)?, b1.read(gpu)?, b2.read(gpu)?);
            for (i, h) in h.by_ref().take(l.len()).enumerate() {
                sums.push(Sums { h, l: l[i], a: a[i], b1: b1[i], b2: b2[i] });
            }
        }
        Ok(sums)
    }
}
