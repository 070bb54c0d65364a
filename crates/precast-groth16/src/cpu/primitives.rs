//! The CPU backend's stages, for the equivalence suite.

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective, Scalar};
use ff::{Field, PrimeField};
use precast_pce::{Matrix, Pce};
use precast_witness::Witness;

use super::CpuBackend;
use super::field::Affine;
use super::msm::{Digits, Msm};
use super::ntt::{Direction, Ntt, ReversedPowers, bit_reverse};
use crate::ProverError;
use crate::conformance::{Primitives, Transform};

impl Primitives for CpuBackend {
    fn rows(&mut self, pce: &Pce, witness: &Witness, matrix: Matrix) -> Result<Vec<Scalar>, ProverError> {
        let mut rows = vec![Scalar::ZERO; pce.shape().domain()];
        pce.evaluate(witness, matrix, 0, &mut rows[..pce.shape().rows()]);
        Ok(rows)
    }

    fn ntt(&mut self, transform: Transform, input: &[Scalar]) -> Result<Vec<Scalar>, ProverError> {
        let (n, g) = (input.len(), Scalar::MULTIPLICATIVE_GENERATOR);
        let reverse = |values: &[Scalar]| (0..n).map(|i| values[bit_reverse(i, n.ilog2())]).collect();
        let run = |direction, mut values: Vec<Scalar>| {
            let ntt = Ntt::new(n, direction);
            ntt.levels().into_iter().for_each(|level| ntt.pass(&mut values, level, 0..n));
            values
        };
        let scale = |base, values: Vec<Scalar>| -> Vec<Scalar> {
            let factors = ReversedPowers::new(Scalar::ONE, base, n.ilog2());
            values.iter().enumerate().map(|(i, value)| value * factors.get(i)).collect()
        };
        Ok(match transform {
            Transform::Interpolate => reverse(&run(Direction::Interpolate, input.to_vec())),
            Transform::EvaluateOnCoset => run(Direction::Evaluate, scale(g, reverse(input))),
            Transform::InterpolateFromCoset => {
                let inverse = g.invert().expect("a generator is not zero");
                reverse(&scale(inverse, run(Direction::Interpolate, input.to_vec())))
            }
        })
    }

    fn msm_g1(&mut self, points: &[G1Affine], scalars: &[Scalar]) -> Result<G1Projective, ProverError> {
        Ok(msm(points, scalars))
    }

    fn msm_g2(&mut self, points: &[G2Affine], scalars: &[Scalar]) -> Result<G2Projective, ProverError> {
        Ok(msm(points, scalars))
    }
}

fn msm<P: Affine>(points: &[P], scalars: &[Scalar]) -> P::Curve {
    let mut msm = Msm::<P>::new(points.len());
    msm.add(points, &scalars.iter().map(Digits::new).collect::<Vec<_>>());
    loop {
        if let Some(sum) = msm.reduce() {
            return sum;
        }
    }
}
