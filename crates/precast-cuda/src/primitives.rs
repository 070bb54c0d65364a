//! The backend's stages, for the equivalence suite.

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective, Scalar};
use precast_groth16::conformance::{Primitives, Transform};
use precast_pce::{Matrix, Pce};
use precast_witness::Witness;

use crate::gpu::{Arena, Buffer, Gpu};
use crate::kernels::Fr;
use crate::msm::{AffineSum, DenseSum, DigitBuckets, Windows, XyzzSum};
use crate::ntt::{self, Ntt};
use crate::points::{Curve, fr, scalar};
use crate::rows::{DevicePce, DeviceWitness, RowTask};
use crate::variables::{Bitmaps, WideValues};
use crate::{CudaBackend, Result};

fn scalars(limbs: Vec<Fr>) -> Vec<Scalar> {
    limbs.into_iter().map(scalar).collect()
}

/// Between natural order and the bit-reversed one in which the device keeps evaluations.
fn reorder(values: &[Scalar]) -> Vec<Scalar> {
    let shift = usize::BITS - values.len().ilog2();
    (0..values.len()).map(|i| values[i.reverse_bits().checked_shr(shift).unwrap_or(0)]).collect()
}

impl CudaBackend {
    /// Sums by the method that `lay_out` makes; `None` if that gives up.
    pub(crate) fn msm<C: Curve, S: DenseSum<C>>(
        &mut self,
        points: impl Iterator<Item = C>,
        scalars: &[Scalar],
        lay_out: impl Fn(&mut Arena, &Gpu) -> S,
    ) -> Result<Option<C>> {
        let (gpu, count) = (self.uploader.gpu().clone(), scalars.len());
        let lay_out = |arena: &mut Arena| {
            (lay_out(arena, &gpu), arena.take(count), arena.take(count), arena.take(2 * Windows::MOST_GROUPS))
        };
        let memory = Buffer::new(&gpu, Arena::measure(lay_out))?;
        let (mut sum, bases, exponents, out) = lay_out(&mut memory.arena());
        self.uploader.copy(bases, &points.map(|point| point.to_device()).collect::<Vec<_>>())?;
        self.uploader.copy(exponents, &scalars.iter().copied().map(fr).collect::<Vec<_>>())?;
        sum.clear(&gpu)?;
        sum.add(&gpu, bases, exponents)?;
        if !sum.reduce(&gpu, out)? {
            return Ok(None);
        }
        Ok(DigitBuckets::<C>::read(&gpu, sum.windows(), 1, out)?.pop())
    }

    fn xyzz_msm<C: Curve>(&mut self, points: impl Iterator<Item = C>, scalars: &[Scalar]) -> Result<C> {
        let windows = Windows::choose(scalars.len(), |_| true);
        let lay_out = |arena: &mut Arena, gpu: &Gpu| {
            XyzzSum::new(arena, windows, scalars.len(), gpu.resident_threads(C::ACCUMULATE))
        };
        Ok(self.msm(points, scalars, lay_out)?.expect("XYZZ adds any points"))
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
        device.evaluate(
            uploader.gpu(),
            shape,
            &DeviceWitness { bitmaps, values, window },
            RowTask::whole(matrix, rows),
        )?;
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

    /// Tries affine additions first at any size, if this device ever uses them.
    fn msm_g1(&mut self, points: &[G1Affine], scalars: &[Scalar]) -> Result<G1Projective> {
        let (points, windows) =
            (points.iter().map(G1Projective::from), Windows::choose(scalars.len(), |_| true));
        let affine = |arena: &mut Arena, gpu: &Gpu| AffineSum::new(arena, gpu, windows, scalars.len());
        if self.tuning.affine_slots.is_some()
            && let Some(sum) = self.msm(points.clone(), scalars, affine)?
        {
            return Ok(sum);
        }
        self.xyzz_msm(points, scalars)
    }

    fn msm_g2(&mut self, points: &[G2Affine], scalars: &[Scalar]) -> Result<G2Projective> {
        self.xyzz_msm(points.iter().map(G2Projective::from), scalars)
    }
}
