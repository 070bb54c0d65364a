//! The backend's stages, for the equivalence suite.

use std::iter::successors;
use std::sync::Arc;

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective, Scalar};
use ff::{Field, PrimeField};
use precast_groth16::conformance::{Primitives, Transform};
use precast_pce::{Matrix, Pce};
use precast_witness::Witness;

use crate::gpu::{Arena, Buffer, Gpu, Span};
use crate::kernels::{Fr, RowCodes};
use crate::msm::{AffineSum, DenseSum, DigitBuckets, Windows, XyzzSum};
use crate::ntt::{Finish, Ntt, Pass};
use crate::points::{Curve, fr, scalar};
use crate::rows::{Form, RowPlan};
use crate::variables::WideValues;
use crate::{CudaBackend, Result};

/// Coefficient `k` times `x^k`.
fn times_powers(coefficients: &[Scalar], x: Scalar) -> Vec<Scalar> {
    let powers = successors(Some(Scalar::ONE), |power| Some(power * x));
    coefficients.iter().zip(powers).map(|(coefficient, power)| coefficient * power).collect()
}

/// Between natural order and the bit-reversed one in which the device keeps evaluations.
fn reorder(values: &[Scalar]) -> Vec<Scalar> {
    let shift = usize::BITS - values.len().ilog2();
    (0..values.len()).map(|i| values[i.reverse_bits().checked_shr(shift).unwrap_or(0)]).collect()
}

impl CudaBackend {
    /// What some passes of an NTT leave in a buffer that held `input`.
    fn run_passes(
        &mut self,
        input: Vec<Scalar>,
        passes: impl Fn(Ntt, Span<Fr>) -> Vec<Pass>,
    ) -> Result<Vec<Scalar>> {
        let gpu = self.uploader.gpu().clone();
        let lay_out = |arena: &mut Arena| (Ntt::new(arena, input.len()), arena.take(input.len()));
        let memory = Buffer::new(&gpu, Arena::measure(lay_out))?;
        let (ntt, data) = lay_out(&mut memory.arena());
        ntt.upload(&mut self.uploader)?;
        self.uploader.copy(data, &input.into_iter().map(fr).collect::<Vec<_>>())?;
        passes(ntt, data).iter().try_for_each(|pass| pass.launch(&gpu))?;
        Ok(gpu.download(data)?.into_iter().map(scalar).collect())
    }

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
        let plan = RowPlan::new(&Arc::new(pce.clone()), Form::Exact);
        plan.read_back(&mut self.uploader, witness, matrix, WideValues(witness).len())
    }

    /// This backend's quotient never leaves the domain, so the host scales the coefficients for a coset.
    fn ntt(&mut self, transform: Transform, input: &[Scalar]) -> Result<Vec<Scalar>> {
        let shift = Scalar::MULTIPLICATIVE_GENERATOR;
        let interpolate = |ntt: Ntt, data| ntt.interpolate(RowCodes::ALL_WIDE, data, Finish::Store);
        Ok(match transform {
            Transform::Interpolate => self.run_passes(reorder(input), interpolate)?,
            Transform::EvaluateOnCoset => {
                reorder(&self.run_passes(times_powers(input, shift), |ntt, data| ntt.evaluate(data))?)
            }
            Transform::InterpolateFromCoset => {
                let inverse = shift.invert().expect("the generator is not zero");
                times_powers(&self.run_passes(reorder(input), interpolate)?, inverse)
            }
        })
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
