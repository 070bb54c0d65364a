//! The few points that a batch leaves on the device. The host reads them once, at the end.

use blstrs::{G1Projective as G1, G2Projective as G2, Scalar};
use precast_groth16::Sums;

use crate::Result;
use crate::gpu::{Arena, Gpu, Span};
use crate::msm::{DigitBuckets, Windows};
use crate::points::{Curve, Xyzz};

/// What is left of some sums over one query.
#[derive(Clone, Copy)]
pub(super) struct QueryResults<C: Curve> {
    /// Each sum over bits; empty for H.
    pub(super) bits: Span<Xyzz<C>>,
    pub(super) wide: Span<Xyzz<C>>,
    /// Chosen when the sum is planned, from the memory that it then has. `None` for a sum that is left out.
    pub(super) windows: Option<Windows>,
    sums: usize,
}

impl<C: Curve> QueryResults<C> {
    fn new(arena: &mut Arena, sums: usize, bit_sums: usize) -> Self {
        Self {
            bits: arena.take(bit_sums),
            wide: arena.take(2 * Windows::MOST_GROUPS * sums),
            windows: None,
            sums,
        }
    }

    fn read(&self, gpu: &Gpu) -> Result<Vec<C>> {
        let Some(windows) = self.windows else { return Ok(vec![C::identity(); self.sums]) };
        let mut sums = DigitBuckets::read(gpu, windows, self.sums, self.wide)?;
        sums.iter_mut().zip(gpu.download(self.bits)?).for_each(|(sum, bits)| *sum += C::from_device(bits));
        Ok(sums)
    }
}

pub(super) struct Results {
    /// One for each partition.
    pub(super) h: Vec<QueryResults<G1>>,
    /// L, A and B1.
    pub(super) g1: [QueryResults<G1>; 3],
    pub(super) b2: QueryResults<G2>,
}

impl Results {
    pub(super) fn new(arena: &mut Arena, partitions: usize) -> Self {
        Self {
            h: (0..partitions).map(|_| QueryResults::new(arena, 1, 0)).collect(),
            g1: [(); 3].map(|()| QueryResults::new(arena, partitions, partitions)),
            b2: QueryResults::new(arena, partitions, partitions),
        }
    }

    pub(super) fn size(partitions: usize) -> usize {
        Arena::measure(|arena| Self::new(arena, partitions))
    }

    pub(super) fn read(&self, gpu: &Gpu, h_scale: Scalar) -> Result<Vec<Sums>> {
        let [l, a, b1] = &self.g1;
        let (l, a, b1, b2) = (l.read(gpu)?, a.read(gpu)?, b1.read(gpu)?, self.b2.read(gpu)?);
        let sums = |(i, h): (usize, &QueryResults<G1>)| {
            Ok(Sums { h: h.read(gpu)?[0] * h_scale, l: l[i], a: a[i], b1: b1[i], b2: b2[i] })
        };
        self.h.iter().enumerate().map(sums).collect()
    }
}
