//! The backend's stages, for the equivalence suite.

use blst::blst_fr;
use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective, Scalar};
use precast_groth16::conformance::{Primitives, Transform};
use precast_pce::{Matrix, Pce};
use precast_witness::Witness;

use crate::gpu::{Arena, Buffer};
use crate::kernels::{self, DenseKeys, Fr};
use crate::msm::{DigitBuckets, Pass, Windows};
use crate::ntt::{self, Ntt};
use crate::points::{Curve, fr};
use crate::rows::{DevicePce, DeviceWitness};
use crate::variables::{Bitmaps, WideValues};
use crate::{CudaBackend, Result};

fn scalars(limbs: Vec<Fr>) -> Vec<Scalar> {
    limbs.into_iter().map(|l| blst_fr { l }.into()).collect()
}

/// Between natural order and the bit-reversed one in which the device keeps evaluations.
fn reorder(values: &[Scalar]) -> Vec<Scalar> {
    let shift = usize::BITS - values.len().ilog2();
    (0..values.len()).map(|i| values[i.reverse_bits().checked_shr(shift).unwrap_or(0)]).collect()
}

impl CudaBackend {
    fn msm<C: Curve>(&mut self, points: impl Iterator<Item = C>, scalars: &[Scalar]) -> Result<C> {
        let (gpu, count) = (self.uploader.gpu().clone(), scalars.len());
        let windows = Windows::choose(count, |_| true);
        let lay_out = |arena: &mut Arena| {
            let threads = gpu.resident_threads(C::ACCUMULATE);
            let pass = Pass::<C>::new(arena, count * windows.count(), windows.buckets(), threads);
            let terms = (arena.take(count), arena.take(count));
            (pass, DigitBuckets::<C>::new(arena, windows, 1), terms, arena.take(2 * Windows::MOST_GROUPS))
        };
        let memory = Buffer::new(&gpu, Arena::measure(lay_out))?;
        let (pass, buckets, (bases, exponents), sums) = lay_out(&mut memory.arena());
        self.uploader.copy(bases, &points.map(|point| point.to_device()).collect::<Vec<_>>())?;
        self.uploader.copy(exponents, &scalars.iter().copied().map(fr).collect::<Vec<_>>())?;
        gpu.zero(buckets.buckets)?;
        let keys = DenseKeys { digits: windows.digits(pass.keys, count, 0), scalars: exponents.ptr() };
        gpu.launch(kernels::DENSE_KEYS, count, keys)?;
        pass.run(&gpu, (windows.count(), count), (bases, None), buckets.buckets)?;
        buckets.reduce(&gpu, sums)?;
        Ok(DigitBuckets::<C>::read(&gpu, windows, 1, sums)?[0])
    }
}

impl Primitives for CudaBackend {
    fn rows(&mut self, pce: &Pce, witness: &Witness, matrix: Matrix) -> Result<Vec<Scalar>> {
        let (uploader, shape, wide) = (&mut self.uploader, pce.shape(), WideValues(witness));
        let lay_out = |arena: &mut Arena| {
            let vectors = (arena.take(wide.len()), arena.take(shape.domain()));
            (DevicePce::new(arena, pce), Bitmaps::new(arena, shape, 1), vectors)
        };
        let memory = Buffer::new(uploader.gpu(), Arena::measure(lay_out))?;
        let (device, bitmaps, (values, rows)) = lay_out(&mut memory.arena());
        let window = 0..wide.len();
        device.upload(uploader, pce)?;
        bitmaps.upload(uploader, 0, witness)?;
        uploader.copy(values, &wide.runs(window.clone()).concat().into_iter().map(fr).collect::<Vec<_>>())?;
        device.evaluate(uploader.gpu(), shape, matrix, &DeviceWitness { bitmaps, values, window }, rows)?;
        Ok(reorder(&scalars(uploader.gpu().download(rows)?)))
    }

    fn ntt(&mut self, transform: Transform, input: &[Scalar]) -> Result<Vec<Scalar>> {
        let (transform, takes_evaluations) = match transform {
            Transform::Interpolate => (ntt::Transform::Interpolate, true),
            Transform::EvaluateOnCoset => (ntt::Transform::EvaluateOnCoset, false),
            Transform::InterpolateFromCoset => (ntt::Transform::InterpolateFromCoset, true),
        };
        let lay_out = |arena: &mut Arena| (Ntt::new(arena, input.len()), arena.take(input.len()));
        let memory = Buffer::new(self.uploader.gpu(), Arena::measure(lay_out))?;
        let (ntt, data) = lay_out(&mut memory.arena());
        let input = if takes_evaluations { reorder(input) } else { input.to_vec() };
        ntt.upload(&mut self.uploader)?;
        self.uploader.copy(data, &input.into_iter().map(fr).collect::<Vec<_>>())?;
        ntt.run(self.uploader.gpu(), transform, data, None)?;
        let output = scalars(self.uploader.gpu().download(data)?);
        Ok(if takes_evaluations { output } else { reorder(&output) })
    }

    fn msm_g1(&mut self, points: &[G1Affine], scalars: &[Scalar]) -> Result<G1Projective> {
        self.msm(points.iter().map(G1Projective::from), scalars)
    }

    fn msm_g2(&mut self, points: &[G2Affine], scalars: &[Scalar]) -> Result<G2Projective> {
        self.msm(points.iter().map(G2Projective::from), scalars)
    }
}
