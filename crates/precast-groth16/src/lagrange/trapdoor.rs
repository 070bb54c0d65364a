//! The Lagrange key of development parameters, in closed form: no transform, and no vector of the domain's size.
//!
//! Write `x` for `tau / w^i`, `u` for `1 / (x - 1)`, `t` for `tau^n` and `Z` for `t - 1`. The sums over H are
//! geometric series without their last term, and `L_i = Z u / n` is the Lagrange basis at tau:
//!
//! ```text
//! P_i   =  Z / (delta n^2) * (Z u - t / x)
//! W_C,i = -Z / (delta n^2) * (n t u - Z (u + u^2) - (n - 1) t / x)
//! W_A,i =  L_i (B0(tau) - B0_i) / delta - B0_i W_C,i
//! ```

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::{io, thread};

use blstrs::Scalar;
use ff::{BatchInvert, Field};
use precast_pce::{Matrix, MatrixWeights, RowWeights, Transposed};
use precast_srs::{LagrangeLayout, Query, Srs, SrsError, VerifyingKey};
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use super::plan::Plan;
use crate::algebra::inverse;
use crate::cpu::{ReversedPowers, root_of_unity};
use crate::setup::{Lagrange, ONLY_A, ONLY_B, point_scalars};
use crate::{DevelopmentSrs, FixedBase, LagrangeHints, ProverError};

const NAME: &str = "the development Lagrange key";
/// The points of H that share an inversion.
const CHUNK: usize = 1 << 12;

impl DevelopmentSrs {
    /// The key for [`with_lagrange`](crate::ProvingKey::with_lagrange), straight from the trapdoor. Its points
    /// too are computed as they are read. The `hints` must fit the circuit.
    pub fn lagrange_key(&self, hints: &LagrangeHints) -> Result<Arc<dyn Srs>, ProverError> {
        Ok(Arc::new(TrapdoorKey::new(self, hints)?))
    }
}

/// A Lagrange key whose points are computed as they are read.
struct TrapdoorKey {
    plan: Arc<Plan>,
    /// `x` and the last term of `P_i`, for each place in H.
    ratios: ReversedPowers,
    last_terms: ReversedPowers,
    /// The factor of `u` in `P_i`.
    series: Scalar,
    /// The logarithms of the inputs' points in L.
    inputs: Vec<Scalar>,
    columns: Transposed<Weights>,
    /// The parameters' own, for A and B.
    polynomials: Arc<Transposed<Lagrange>>,
    tail_scalars: [OnceLock<Result<Vec<Scalar>, String>>; 5],
    verifying_key: VerifyingKey,
    fixed_base: Arc<dyn FixedBase>,
}

impl TrapdoorKey {
    fn new(srs: &DevelopmentSrs, hints: &LagrangeHints) -> Result<Self, ProverError> {
        let plan = Arc::new(Plan::new(&srs.pce, hints)?);
        let tau = srs.lagrange.tau;
        let size = srs.pce.shape().domain();
        let n = Scalar::from(size as u64);
        let t = tau.pow_vartime([size as u64]);
        let root = root_of_unity(size);
        let (z, [beta, alpha, over_delta]) = (t - Scalar::ONE, srs.l_factors);
        let basis = z * inverse(n);
        let scale = z * over_delta * inverse(n.square());
        let basis_at = |rows: Range<usize>| srs.lagrange.weights(rows.start, rows.len());
        let centre_a = weigh_centre(&plan, Matrix::A, basis_at);
        let centre_b = weigh_centre(&plan, Matrix::B, basis_at);
        let [constant_a, constant_b] = [(Matrix::A, ONLY_A), (Matrix::B, ONLY_B)].map(|(matrix, only)| {
            if plan.fixes_constant(matrix) { srs.polynomials.inputs(only)[0] } else { Scalar::ZERO }
        });
        let weights = Weights {
            plan: plan.clone(),
            tau,
            root,
            inverse_root: inverse(root),
            a: basis * (beta + (constant_b + centre_b) * over_delta),
            b: basis * (alpha + (constant_a + centre_a) * over_delta),
            c: [basis * over_delta - scale * (n * t - z), scale * z],
            c_last: scale * (n - Scalar::ONE) * t * inverse(tau),
        };
        let in_b =
            |rows: Range<usize>| weights.by_matrix(rows.start, rows.len()).iter().map(|w| w[1]).collect();
        let centre_times_w_b = weigh_centre(&plan, Matrix::B, in_b) - alpha * centre_b;
        let columns = Transposed::new(srs.pce.clone(), weights);

        // Inputs have no point in the old L, which the weights include.
        let folded = |factors: [Scalar; 3]| {
            let old = srs.polynomials.inputs(std::array::from_fn(|m| factors[m] * srs.l_factors[m]));
            columns.inputs(factors).into_iter().zip(old).map(|(new, old)| new - old).collect::<Vec<_>>()
        };
        let mut inputs = folded([Scalar::ONE; 3]);
        inputs[0] -= centre_times_w_b;
        if plan.fixes_constant(Matrix::B) {
            inputs[0] -= folded(ONLY_B)[0];
        }
        Ok(Self {
            ratios: ReversedPowers::new(tau, inverse(root), size.ilog2()),
            last_terms: ReversedPowers::new(scale * t * inverse(tau), root, size.ilog2()),
            series: scale * z,
            verifying_key: srs.verifying_key().clone(),
            fixed_base: srs.fixed_base.clone(),
            polynomials: srs.polynomials.clone(),
            tail_scalars: Default::default(),
            plan,
            inputs,
            columns,
        })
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

    /// The logarithms of some points of L, A or B, as a backend uses them.
    fn variable_scalars(&self, query: Query, points: Range<usize>) -> Vec<Scalar> {
        let matrix = if query == Query::A { ONLY_A } else { ONLY_B };
        let inputs = || if query == Query::L { self.inputs.clone() } else { self.polynomials.inputs(matrix) };
        let unfolded = |variables: Range<usize>| match query {
            Query::L => self.columns.aux([Scalar::ONE; 3], variables.start, variables.len()),
            _ => self.polynomials.aux(matrix, variables.start, variables.len()),
        };
        let aux = |variables| match &self.plan.linear {
            Some(linear) if self.plan.contents.own_points(query) > 0 => linear.fold(variables, unfolded),
            _ => unfolded(variables),
        };
        point_scalars(self.plan.contents.variables(query), points, inputs, aux)
    }

    /// The logarithms of all tail sums of a query, which take a pass over the circuit when first asked for.
    fn tail_scalars(&self, query: Query) -> Result<&[Scalar], String> {
        let sum_rows = || {
            let blocks = self.plan.contents.blocks.expect("only a key with blocks stores sums");
            blocks.sum_rows(query, |points| self.variable_scalars(query, points))
        };
        // Readers that wait here may be all the threads of their pool, and one that stole work meanwhile could
        // come to wait for itself. So the pass has a pool of its own, and a plain thread waits for that.
        let apart = || {
            let pool = ThreadPoolBuilder::new().num_threads(rayon::current_num_threads()).build();
            let pool = pool.map_err(|error| error.to_string())?;
            let rows = thread::scope(|scope| scope.spawn(|| pool.install(sum_rows)).join());
            Ok(rows.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        };
        self.tail_scalars[query as usize].get_or_init(apart).as_deref().map_err(String::clone)
    }

    /// Writes the points with these logarithms.
    fn multiply(&self, query: Query, scalars: &[Scalar], out: &mut [u8]) -> Result<(), SrsError> {
        match query {
            Query::B2 => self.fixed_base.g2(scalars, out),
            _ => self.fixed_base.g1(scalars, out),
        }
        .map_err(cannot_read)
    }
}

fn cannot_read(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> SrsError {
    SrsError::Read { name: NAME.to_owned(), cause: io::Error::other(cause) }
}

/// The inner product of some `weights` with the centre's part of a matrix's rows.
fn weigh_centre(plan: &Plan, matrix: Matrix, weights: impl Fn(Range<usize>) -> Vec<Scalar> + Sync) -> Scalar {
    let Some(centre) = &plan.contents.centre else { return Scalar::ZERO };
    let weigh = |rows: Range<usize>| {
        let mut values = vec![Scalar::ZERO; rows.len()];
        plan.add_centre(matrix, rows.start, &mut values);
        values.iter().zip(weights(rows)).map(|(value, weight)| value * weight).sum::<Scalar>()
    };
    plan.pce.rows_reading(centre).into_par_iter().map(weigh).sum()
}

impl Srs for TrapdoorKey {
    fn name(&self) -> &str {
        NAME
    }

    fn verifying_key(&self) -> &VerifyingKey {
        &self.verifying_key
    }

    fn lagrange_layout(&self) -> Option<&LagrangeLayout> {
        Some(&self.plan.layout)
    }

    fn points(&self, query: Query) -> usize {
        self.plan.contents.stored_points(query)
    }

    fn read(&self, query: Query, first: usize, out: &mut [u8]) -> Result<(), SrsError> {
        self.check_range(query, first, out.len())?;
        let (own, first_sum, sums) = self.plan.contents.split(query, first, out);
        if !own.is_empty() {
            let count = own.len() / query.point_bytes();
            let scalars = match query {
                Query::H => self.h_scalars(first, count),
                _ => self.variable_scalars(query, first..first + count),
            };
            self.multiply(query, &scalars, own)?;
        }
        if !sums.is_empty() {
            let all = self.tail_scalars(query).map_err(cannot_read)?;
            self.multiply(query, &all[first_sum..][..sums.len() / query.point_bytes()], sums)?;
        }
        Ok(())
    }
}

/// `W_A`, `W_B` and `W_C`, each plus the weight that its matrix has in the old L. With `c` for the third:
///
/// ```text
/// c = u (c[0] + c[1] u) + c_last w^i      first = a u - B0_i c      second = b u - A0_i c
/// ```
struct Weights {
    plan: Arc<Plan>,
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
            self.plan.fixed_rows(matrix, first, &mut column);
            column
        });
        let weights = |((u, last), (a0, b0)): ((Scalar, Scalar), (Scalar, Scalar))| {
            let c = u * (self.c[0] + self.c[1] * u) + last;
            [self.a * u - b0 * c, self.b * u - a0 * c, c]
        };
        us.into_iter().zip(powers(self.c_last, self.root)).zip(a0.into_iter().zip(b0)).map(weights).collect()
    }
}
