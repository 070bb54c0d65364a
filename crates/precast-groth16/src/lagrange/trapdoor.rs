//! The Lagrange key of development parameters, in closed form: no transform, and nothing of the circuit's size.
//!
//! Write `x` for `tau / w^i`, `u` for `1 / (x - 1)`, `t` for `tau^n` and `Z` for `t - 1`. The sums over H are
//! geometric series without their last term, and `L_i = Z u / n` is the Lagrange basis at tau:
//!
//! ```text
//! P_i   =  Z / (delta n^2) * (Z u - t / x)
//! W_C,i = -Z / (delta n^2) * (n t u - Z (u + u^2) - (n - 1) t / x)
//! W_A,i =  L_i (B0(tau) - B0_i) / delta - B0_i W_C,i
//! ```

use std::io;
use std::sync::Arc;

use blstrs::Scalar;
use ff::{BatchInvert, Field};
use precast_pce::{Matrix, MatrixWeights, Pce, Transposed};
use precast_srs::{Query, Srs, SrsError, VerifyingKey};
use rayon::prelude::*;

use crate::cpu::{ReversedPowers, root_of_unity};
use crate::setup::{ONLY_A, ONLY_B, inverse};
use crate::{DevelopmentSrs, FixedBase};

const NAME: &str = "the development Lagrange key";
/// The points of H that share an inversion.
const CHUNK: usize = 1 << 12;

/// A Lagrange key whose points are computed as they are read.
pub(crate) struct TrapdoorKey {
    pce: Arc<Pce>,
    /// `x` and the last term of `P_i`, for each place in H.
    ratios: ReversedPowers,
    last_terms: ReversedPowers,
    /// The factor of `u` in `P_i`.
    series: Scalar,
    /// The logarithms of the inputs' points in L.
    inputs: Vec<Scalar>,
    columns: Transposed<Weights>,
    verifying_key: VerifyingKey,
    fixed_base: Arc<dyn FixedBase>,
}

impl TrapdoorKey {
    pub(crate) fn new(srs: &DevelopmentSrs) -> Self {
        let (pce, tau, size) = (srs.pce.clone(), srs.lagrange.tau, srs.pce.shape().domain());
        let (n, t, root) = (Scalar::from(size as u64), tau.pow_vartime([size as u64]), root_of_unity(size));
        let (z, [beta, alpha, over_delta]) = (t - Scalar::ONE, srs.l_factors);
        let (basis, scale) = (z * inverse(n), z * over_delta * inverse(n.square()));
        let constant = |matrix| srs.polynomials.inputs(matrix)[0] * over_delta;
        let weights = Weights {
            pce: pce.clone(),
            tau,
            root,
            inverse_root: inverse(root),
            a: basis * (beta + constant(ONLY_B)),
            b: basis * (alpha + constant(ONLY_A)),
            c: [basis * over_delta - scale * (n * t - z), scale * z],
            c_last: scale * (n - Scalar::ONE) * t * inverse(tau),
        };
        let columns = Transposed::new(pce.clone(), weights);

        // Inputs have no point in the old L, which the weights include.
        let folded = |factors: [Scalar; 3]| {
            let old = srs.polynomials.inputs(std::array::from_fn(|m| factors[m] * srs.l_factors[m]));
            columns.inputs(factors).into_iter().zip(old).map(|(new, old)| new - old).collect::<Vec<_>>()
        };
        let mut inputs = folded([Scalar::ONE; 3]);
        inputs[0] -= folded(ONLY_B)[0];
        Self {
            ratios: ReversedPowers::new(tau, inverse(root), size.ilog2()),
            last_terms: ReversedPowers::new(scale * t * inverse(tau), root, size.ilog2()),
            series: scale * z,
            verifying_key: srs.verifying_key().clone(),
            fixed_base: srs.fixed_base.clone(),
            pce,
            inputs,
            columns,
        }
    }

    fn h_scalars(&self, first: usize, count: usize) -> Vec<Scalar> {
        let mut scalars = vec![Scalar::ZERO; count];
        scalars.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, scalars)| {
            let places = || first + chunk * CHUNK..;
            scalars.iter_mut().zip(places()).for_each(|(s, i)| *s = self.ratios.get(i) - Scalar::ONE);
            scalars.iter_mut().batch_invert();
            scalars
                .iter_mut()
                .zip(places())
                .for_each(|(u, i)| *u = self.series * *u - self.last_terms.get(i));
        });
        scalars
    }

    fn l_scalars(&self, first: usize, count: usize) -> Vec<Scalar> {
        let inputs = self.inputs.iter().skip(first).take(count);
        let first_aux = first.saturating_sub(self.inputs.len());
        let mut scalars = self.columns.aux([Scalar::ONE; 3], first_aux, count - inputs.len());
        scalars.splice(..0, inputs.copied());
        scalars
    }
}

impl Srs for TrapdoorKey {
    fn name(&self) -> &str {
        NAME
    }

    fn verifying_key(&self) -> &VerifyingKey {
        &self.verifying_key
    }

    fn points(&self, query: Query) -> usize {
        let shape = self.pce.shape();
        match query {
            Query::H => shape.domain(),
            Query::L => shape.inputs() + shape.aux(),
            Query::A | Query::B1 | Query::B2 => 0,
        }
    }

    fn read(&self, query: Query, first: usize, out: &mut [u8]) -> Result<(), SrsError> {
        let scalars = match (query, self.check_range(query, first, out.len())?) {
            (_, 0) => return Ok(()),
            (Query::H, count) => self.h_scalars(first, count),
            (_, count) => self.l_scalars(first, count),
        };
        let result = self.fixed_base.g1(&scalars, out);
        result.map_err(|cause| SrsError::Read { name: NAME.to_owned(), cause: io::Error::other(cause) })
    }
}

/// `W_A`, `W_B` and `W_C`, each plus the weight that its matrix has in the old L. With `c` for the third:
///
/// ```text
/// c = u (c[0] + c[1] u) + c_last w^i      first = a u - B0_i c      second = b u - A0_i c
/// ```
struct Weights {
    pce: Arc<Pce>,
    tau: Scalar,
    root: Scalar,
    inverse_root: Scalar,
    a: Scalar,
    b: Scalar,
    c: [Scalar; 2],
    c_last: Scalar,
}

impl MatrixWeights for Weights {
    fn by_matrix(&self, first: usize, count: usize) -> Vec<[Scalar; 3]> {
        let powers = |factor: Scalar, base: Scalar| {
            let start = factor * base.pow_vartime([first as u64]);
            std::iter::successors(Some(start), move |power| Some(power * base)).take(count)
        };
        let mut us: Vec<_> = powers(self.tau, self.inverse_root).map(|x| x - Scalar::ONE).collect();
        us.iter_mut().batch_invert();
        let [a0, b0] = [Matrix::A, Matrix::B].map(|matrix| {
            let mut column = vec![Scalar::ZERO; count];
            self.pce.constants(matrix, first, &mut column);
            column
        });
        let weights = |((u, last), (a0, b0)): ((Scalar, Scalar), (Scalar, Scalar))| {
            let c = u * (self.c[0] + self.c[1] * u) + last;
            [self.a * u - b0 * c, self.b * u - a0 * c, c]
        };
        us.into_iter().zip(powers(self.c_last, self.root)).zip(a0.into_iter().zip(b0)).map(weights).collect()
    }
}
