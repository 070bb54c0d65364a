//! The backend's stages, for the equivalence suite.

use std::iter::successors;
use std::sync::Arc;

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective, Scalar};
use ff::{Field, PrimeField};
use precast_groth16::Addition;
use precast_groth16::conformance::{Primitives, Transform};
use precast_pce::{Matrix, Pce};
use precast_witness::Witness;

use crate::gpu::{Arena, Buffer, Span};
use crate::kernels::{Fr, RowCodes};
use crate::msm::{Demand, Folded, Method, Plan};
use crate::ntt::{Finish, Ntt, Pass};
use crate::points::{Curve, fr, scalar};
use crate::rows::{Form, RowPlan};
use crate::tuning::Tuning;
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
        let lay_out = |arena: &mut Arena| (Ntt::new(arena, &gpu, input.len()), arena.take(input.len()));
        let memory = Buffer::new(&gpu, Arena::measure(lay_out))?;
        let (ntt, data) = lay_out(&mut memory.arena());
        ntt.upload(&mut self.uploader)?;
        self.uploader.copy(data, &input.into_iter().map(fr).collect::<Vec<_>>())?;
        passes(ntt, data).iter().try_for_each(|pass| pass.launch(&gpu))?;
        Ok(gpu.download(data)?.into_iter().map(scalar).collect())
    }

    /// The plan's sums of these interleaved terms; `None` if its method gives up.
    pub(crate) fn msm<C: Curve>(
        &mut self,
        points: impl Iterator<Item = C>,
        scalars: &[Scalar],
        plan: Plan,
    ) -> Result<Option<Vec<C>>> {
        let gpu = self.uploader.gpu().clone();
        let tuning = self.tuning;
        let count = scalars.len();
        let lay_out = |arena: &mut Arena| {
            (
                plan.lay_out::<C>(arena, &gpu, &tuning),
                arena.take(count),
                arena.take(count),
                Folded::new(arena, plan.sums),
            )
        };
        let memory = Buffer::new(&gpu, Arena::measure(lay_out))?;
        let (mut sum, bases, exponents, out) = lay_out(&mut memory.arena());
        self.uploader.copy(bases, &points.map(|point| point.to_device()).collect::<Vec<_>>())?;
        self.uploader.copy(exponents, &scalars.iter().copied().map(fr).collect::<Vec<_>>())?;
        sum.fill(&gpu, bases, exponents, plan.pass.max(1))?;
        if !sum.reduce(&gpu, out.points)? {
            return Ok(None);
        }
        Folded { windows: Some(plan.windows), ..out }.read(&gpu).map(Some)
    }

    /// Tries rounds first at any size, with the addition that this device uses for large MSMs.
    fn one_msm<C: Curve>(
        &mut self,
        points: impl Iterator<Item = C> + Clone,
        scalars: &[Scalar],
    ) -> Result<C> {
        let terms = scalars.len();
        let demand = Demand { sums: 1, terms, fill: 1.0, least_pass: terms, most_pass: terms };
        let is_affine = C::costs(&self.tuning.costs).choice(self.tuning.addition) == Addition::Affine;
        let forced_method = Some(if is_affine { Method::Affine } else { Method::Xyzz });
        let plan = Plan::choose::<C>(
            demand,
            self.uploader.gpu(),
            &Tuning { forced_method, ..self.tuning },
            usize::MAX,
        );
        let sums = match self.msm(points.clone(), scalars, plan)? {
            Some(sums) => Some(sums),
            None => self.msm(points, scalars, plan.fallback())?,
        };
        Ok(sums.expect("the general method adds any terms")[0])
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

    fn msm_g1(&mut self, points: &[G1Affine], scalars: &[Scalar]) -> Result<G1Projective> {
        self.one_msm(points.iter().map(G1Projective::from), scalars)
    }

    fn msm_g2(&mut self, points: &[G2Affine], scalars: &[Scalar]) -> Result<G2Projective> {
        self.one_msm(points.iter().map(G2Projective::from), scalars)
    }
}
