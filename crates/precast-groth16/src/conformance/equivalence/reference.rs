//! Inputs for single stages, with answers that no backend's code has computed.

use std::iter::successors;

use blstrs::Scalar;
use ff::{Field, PrimeField};
use group::prime::PrimeCurveAffine;
use group::{Curve, Group};
use rand::Rng;
use rayon::prelude::*;

use crate::conformance::Transform;

/// The values of a polynomial at `shift * root^i`, by the textbook recursion on even and odd coefficients.
fn evaluate(coefficients: &[Scalar], shift: Scalar, root: Scalar) -> Vec<Scalar> {
    if coefficients.len() == 1 {
        return coefficients.to_vec();
    }
    let half = |first| {
        let part: Vec<_> = coefficients[first..].iter().step_by(2).copied().collect();
        evaluate(&part, shift.square(), root.square())
    };
    let (even, odd) =
        if coefficients.len() > 1 << 10 { rayon::join(|| half(0), || half(1)) } else { (half(0), half(1)) };
    let points = successors(Some(shift), |x| Some(x * root)).take(coefficients.len());
    points.zip(even.iter().zip(&odd).cycle()).map(|(x, (even, odd))| even + x * odd).collect()
}

/// Each transform of `2^bits` values, with an input and its output.
pub(super) fn transforms(bits: u32, rng: &mut impl Rng) -> [(Transform, Vec<Scalar>, Vec<Scalar>); 3] {
    let coefficients: Vec<_> = (0..1 << bits).map(|_| Scalar::random(&mut *rng)).collect();
    let root = (bits..Scalar::S).fold(Scalar::ROOT_OF_UNITY, |root, _| root.square());
    let [on_domain, on_coset] =
        [Scalar::ONE, Scalar::MULTIPLICATIVE_GENERATOR].map(|shift| evaluate(&coefficients, shift, root));
    let n = Scalar::from(1 << bits);
    let scaled: Vec<_> = coefficients.iter().map(|coefficient| coefficient * n).collect();
    [
        (Transform::Interpolate, on_domain, scaled.clone()),
        (Transform::EvaluateOnCoset, coefficients, on_coset.clone()),
        (Transform::InterpolateFromCoset, on_coset, scaled),
    ]
}

/// The ways in which a sum's terms are drawn.
#[derive(Clone, Copy)]
pub(super) enum Terms {
    Dense,
    Sparse,
    AllOnes,
    /// Powers of two, their negatives and their predecessors: the edges of every window.
    Extreme,
    Repeated,
    Opposite,
}

/// Points with their discrete logarithms, which turn a sum's reference into an inner product.
pub(super) struct Points<P>(Vec<(P, Scalar)>);

impl<P: PrimeCurveAffine<Scalar = Scalar>> Points<P> {
    pub(super) fn new(count: usize, rng: &mut impl Rng) -> Self {
        let [first, step] = [(); 2].map(|()| Scalar::random(&mut *rng));
        let stride = P::generator() * step;
        let next = |&(point, logarithm): &(P::Curve, Scalar)| Some((point + stride, logarithm + step));
        let points: Vec<_> = successors(Some((P::generator() * first, first)), next).take(count).collect();
        Self(points.into_par_iter().map(|(point, logarithm)| (point.to_affine(), logarithm)).collect())
    }

    /// `count` points, their scalars, and the sum.
    pub(super) fn sum(
        &self,
        terms: Terms,
        count: usize,
        rng: &mut impl Rng,
    ) -> (Vec<P>, Vec<Scalar>, P::Curve) {
        let common = Scalar::random(&mut *rng);
        let mut logarithm = Scalar::ZERO;
        let term = |i: usize| {
            let (point, log) = match (terms, self.0[0]) {
                (Terms::Opposite, (point, log)) if i % 2 == 1 => (-point, -log),
                (Terms::Repeated | Terms::Opposite, first) => first,
                _ => self.0[i],
            };
            let scalar = match (terms, i / 2 % 3) {
                (Terms::Sparse, _) if rng.gen_range(0..16) > 0 => Scalar::ZERO,
                (Terms::Dense | Terms::Sparse, _) => Scalar::random(&mut *rng),
                (Terms::AllOnes, _) | (Terms::Repeated | Terms::Opposite, 2) => Scalar::ONE,
                (Terms::Repeated | Terms::Opposite, _) => common,
                (Terms::Extreme, _) => {
                    let power = Scalar::from(2).pow_vartime([(i / 3 % 255) as u64]);
                    [power, -power, power - Scalar::ONE][i % 3]
                }
            };
            logarithm += log * scalar;
            (point, scalar)
        };
        let (points, scalars) = (0..count).map(term).unzip();
        (points, scalars, P::Curve::generator() * logarithm)
    }
}
