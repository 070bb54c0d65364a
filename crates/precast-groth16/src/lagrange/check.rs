//! Checks a Lagrange key against its parameters, so that a key may come from anyone.
//!
//! Every variable is drawn at random, except that the linear ones follow from their sources. The other rows need
//! not hold: the parameters' side takes `n h = a Db + b Da - Dc` as the definition of `h`. Both sides share the part
//! `a~ Db~ + b~ Da~`, and a sound key's H serves for any scalars, so the powers of a random number stand in for that
//! part. The sums with and without the key then differ by a polynomial of degree at most `n`, and a key that is wrong
//! for any witness passes with probability at most `n / r`. That holds for points in the group, so each of the key's
//! is tested.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use blstrs::{G1Projective, Scalar};
use ff::Field;
use group::Group;
use parking_lot::Mutex;
use precast_pce::{Density, Matrix};
use precast_srs::{Query, Srs, SrsError};
use rayon::prelude::*;

use super::buffers::{Buffers, refill};
use super::lists::List;
use super::plan::Plan;
use super::tail_sums::{SUMMED, tail_sums};
use super::threads::{self, timed};
use crate::algebra::inverse;
use crate::cpu::{Direction, Ntt, ReversedPowers, bit_reverse, differentiate};
use crate::{PointArithmetic, ProverError, ProvingKey};

/// The points that are summed at a time.
const PIECE: usize = 1 << 20;
/// The rows that one thread evaluates at a time.
const CHUNK: usize = 1 << 12;

/// Why a key did not pass.
#[derive(Debug, thiserror::Error)]
pub enum CheckError {
    /// The key is at fault. The message names it.
    #[error("{0}")]
    Wrong(String),
    /// Something else failed, which says nothing about the key.
    #[error(transparent)]
    Unfinished(#[from] ProverError),
}

impl CheckError {
    /// Sorts an error from opening or reading the key itself. A disk that fails, or a newer format, is no fault of it.
    pub fn of_key(error: SrsError) -> Self {
        match error {
            SrsError::Damaged { .. } | SrsError::Stale { .. } => Self::Wrong(error.to_string()),
            _ => Self::Unfinished(error.into()),
        }
    }
}

type Result<T> = std::result::Result<T, CheckError>;

/// Checks that `key` gives the same proofs as the parameters of `plain`, for every witness.
///
/// It reads both whole, but for B1, and keeps 96 bytes in memory for each point of the domain. `progress` is told
/// the points that have been summed, and the points in all.
pub fn check_lagrange_key(
    plain: &ProvingKey,
    key: &Arc<dyn Srs>,
    arithmetic: &dyn PointArithmetic,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<()> {
    let pce = plain.pce().ok_or(ProverError::Misuse("a Lagrange key needs a PCE"))?;
    plain.clone().with_lagrange(key.clone()).map_err(|error| CheckError::Wrong(error.to_string()))?;
    let layout = key.lagrange_layout().cloned().unwrap_or_default();
    let plan = Plan::of_layout(pce, &layout).map_err(|reason| wrong(&**key, &reason))?;
    let check =
        Check { plan, key: &**key, parameters: &**plain.srs(), arithmetic, progress, summed: 0.into() };
    let (sums, tail) = threads::join(
        || timed("checking the sums", || check.compare_sums()),
        || timed("checking the tail sums", || check.compare_tail_sums()),
    );
    sums.and(tail)
}

fn wrong(key: &dyn Srs, reason: &str) -> CheckError {
    CheckError::Wrong(format!("{} is wrong: {reason}", key.name()))
}

/// One of the two ways to prove.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Side {
    Key,
    Parameters,
}

/// A matrix's product with the values, or a part of that.
#[derive(Clone, Copy)]
enum Rows {
    /// `a`, `b` or `c`.
    Whole(Matrix),
    /// `A0` or `B0`.
    Fixed(Matrix),
    /// `a~` or `b~`.
    Rest(Matrix),
}

struct Check<'a> {
    plan: Plan,
    key: &'a dyn Srs,
    parameters: &'a dyn Srs,
    arithmetic: &'a dyn PointArithmetic,
    progress: &'a (dyn Fn(u64, u64) + Sync),
    summed: AtomicU64,
}

impl Check<'_> {
    fn compare_sums(&self) -> Result<()> {
        let values = timed("drawing the values", || self.draw_values());
        let n = self.plan.pce.shape().domain();
        let base = Scalar::random(rand::thread_rng());
        // They start at the first power, since the constant one has a point of its own.
        let shared = ReversedPowers::new(base, base, n.ilog2());
        let with_the_device = || {
            let h = self.sum(Side::Key, Query::H, |points| points.map(|i| shared.get(i)))?;
            Ok::<_, CheckError>([
                h + self.difference(Query::L, &values)?,
                self.difference(Query::A, &values)?,
            ])
        };
        let (differences, quotient) =
            threads::join(with_the_device, || timed("the quotient", || self.quotient(&values, &shared)));
        let [h_and_l, a] = differences?;
        let h = self
            .sum(Side::Parameters, Query::H, |points| points.map(|k| quotient[bit_reverse(k, n.ilog2())]))?;
        let h = h * inverse(Scalar::from(n as u64).square());
        for (what, difference) in [("H and L", h_and_l - h), ("A", a)] {
            if !bool::from(difference.is_identity()) {
                return Err(wrong(
                    self.key,
                    &format!("its sum over {what} is not that of {}", self.parameters.name()),
                ));
            }
        }
        Ok(())
    }

    /// A value for each variable, inputs first, from the system's randomness. Whoever made the key cannot know them.
    fn draw_values(&self) -> Vec<Scalar> {
        let shape = self.plan.pce.shape();
        let variables = (0..shape.inputs() + shape.aux()).into_par_iter();
        let mut values: Vec<_> = variables.map_init(rand::thread_rng, |rng, _| Scalar::random(rng)).collect();
        values[0] = Scalar::ONE;
        if let Some(linear) = &self.plan.linear {
            linear.define(&mut values[shape.inputs()..]);
        }
        values
    }

    /// The key's sum over L or A, less the parameters'.
    fn difference(&self, query: Query, values: &[Scalar]) -> Result<G1Projective> {
        let shape = self.plan.pce.shape();
        if self.plan.contents.own_points(query) == 0 {
            return Ok(G1Projective::identity());
        }
        let sum_over = |side, variables: &Density| {
            self.sum(side, query, |points| {
                let span = variables.variable(points.start)..variables.variable(points.end);
                span.filter(|&variable| variables.contains(variable)).map(|variable| values[variable])
            })
        };
        let with_key = sum_over(Side::Key, self.plan.contents.variables(query))?;
        let without = match query {
            Query::L => {
                self.sum(Side::Parameters, query, |points| points.map(|aux| values[shape.inputs() + aux]))
            }
            _ => sum_over(Side::Parameters, shape.a()),
        };
        Ok(with_key - without?)
    }

    /// `n^2` times the coefficients of `h`, in bit-reversed order. `shared` has the scalars of the key's H.
    fn quotient(&self, values: &[Scalar], shared: &ReversedPowers) -> Vec<Scalar> {
        let n = self.plan.pce.shape().domain();
        let reversed = |index| bit_reverse(index, n.ilog2());
        let mut terms = Vec::from_par_iter((0..n).into_par_iter().map(|row| shared.get(reversed(row))));
        let mut spare = Vec::from_par_iter(rayon::iter::repeat_n(Scalar::ZERO, n));
        let fill = |vector: &mut [Scalar], rows| {
            let chunks = vector.par_chunks_mut(CHUNK).enumerate();
            chunks.for_each(|(chunk, out)| self.evaluate(rows, values, chunk * CHUNK, out));
        };

        // `a b` exceeds `a~ b~` by `A0 b + B0 a~`, and the derivative of each product has two terms.
        let products = [(Matrix::A, Rows::Whole(Matrix::B)), (Matrix::B, Rows::Rest(Matrix::A))];
        let products = products.into_iter().filter(|&(matrix, _)| self.plan.has_fixed_rows(matrix));
        for (x, y) in
            products.flat_map(|(matrix, rows)| [(Rows::Fixed(matrix), rows), (rows, Rows::Fixed(matrix))])
        {
            fill(&mut spare, y);
            differentiate(&mut spare);
            // Evaluating each factor twice spares a third vector.
            terms.par_chunks_mut(CHUNK).zip(spare.par_chunks(CHUNK)).enumerate().for_each(
                |(chunk, (terms, dy))| {
                    let mut factors = vec![Scalar::ZERO; terms.len()];
                    self.evaluate(x, values, chunk * CHUNK, &mut factors);
                    terms.iter_mut().zip(factors).zip(dy).for_each(|((term, x), dy)| *term += x * dy);
                },
            );
        }

        fill(&mut spare, Rows::Whole(Matrix::C));
        let ntt = Ntt::new(n, Direction::Interpolate);
        for vector in [&mut terms, &mut spare] {
            ntt.levels().into_iter().for_each(|level| ntt.pass(vector, level, 0..n));
        }
        let coefficients = terms.par_iter_mut().zip(&spare).enumerate();
        coefficients.for_each(|(i, (term, c))| *term -= c * Scalar::from(reversed(i) as u64));
        terms
    }

    /// Fills `out` with some `rows`, from row `first` of the domain on.
    fn evaluate(&self, rows: Rows, values: &[Scalar], first: usize, out: &mut [Scalar]) {
        let pce = &self.plan.pce;
        let (out, padding) = out.split_at_mut(pce.shape().rows().saturating_sub(first).min(out.len()));
        padding.fill(Scalar::ZERO);
        if out.is_empty() {
            return;
        }
        match rows {
            Rows::Whole(matrix) => pce.multiply(values, matrix, first, out),
            Rows::Fixed(matrix) => self.plan.fixed_rows(matrix, first, out),
            Rows::Rest(matrix) => {
                let mut fixed = vec![Scalar::ZERO; out.len()];
                self.plan.fixed_rows(matrix, first, &mut fixed);
                pce.multiply(values, matrix, first, out);
                out.iter_mut().zip(fixed).for_each(|(row, fixed)| *row -= fixed);
            }
        }
    }

    /// One side's sum over a query. `scalars_of` gives the scalars of some points.
    fn sum<Scalars: Iterator<Item = Scalar>>(
        &self,
        side: Side,
        query: Query,
        scalars_of: impl Fn(Range<usize>) -> Scalars + Sync,
    ) -> Result<G1Projective> {
        let count = self.points(side, query);
        let list = self.list(side, query);
        let sum = Mutex::new(G1Projective::identity());
        let add_piece = |Buffers { points, scalars, .. }: &mut Buffers, first: usize| {
            let piece = first..count.min(first + PIECE);
            let failed = |error| blame(side, list.explain(error, piece.clone()));
            points.resize(piece.len() * query.point_bytes(), 0);
            list.read(first, points).map_err(|error| blame(side, error.into()))?;
            if side == Side::Key
                && let Some(index) = self.arithmetic.find_outside_group(points).map_err(failed)?
            {
                return Err(wrong(
                    self.key,
                    &format!("{query:?} point {} is outside the subgroup", first + index),
                ));
            }
            let part =
                self.arithmetic.msm(points, refill(scalars, scalars_of(piece.clone()))).map_err(failed)?;
            *sum.lock() += part;
            self.report(piece.len() as u64);
            Ok(())
        };
        let add_pieces = || threads::for_each((0..count).step_by(PIECE), add_piece);
        timed(format_args!("summing {query:?} of the {side:?}"), add_pieces)?;
        Ok(sum.into_inner())
    }

    /// The points of a query that one side sums: none, where the key has none of its own.
    fn points(&self, side: Side, query: Query) -> usize {
        match self.plan.contents.own_points(query) {
            own if own == 0 || side == Side::Key => own,
            _ => self.parameters.points(query),
        }
    }

    fn list(&self, side: Side, query: Query) -> List<'_> {
        match side {
            Side::Key => List::Key(self.key, query),
            Side::Parameters => List::Parameters(self.parameters, query),
        }
    }

    fn report(&self, points: u64) {
        let both_sides = |&query| self.points(Side::Key, query) + self.points(Side::Parameters, query);
        let all: usize = Query::ALL.iter().map(both_sides).sum();
        (self.progress)(self.summed.fetch_add(points, Ordering::Relaxed) + points, all as u64);
    }

    /// Adds up the blocks again. Sums of points in the subgroup need no test of their own.
    fn compare_tail_sums(&self) -> Result<()> {
        let Some(blocks) = &self.plan.contents.blocks else { return Ok(()) };
        for query in SUMMED {
            let own_points = self.plan.contents.own_points(query);
            let side = if own_points > 0 { Side::Key } else { Side::Parameters };
            let expected = tail_sums(blocks, query, &self.list(side, query), self.arithmetic);
            let expected = expected.map_err(|error| blame(side, error))?;
            let mut stored = vec![0; expected.len()];
            self.key.read(query, own_points, &mut stored).map_err(CheckError::of_key)?;
            if let Some(byte) = stored.iter().zip(&expected).position(|(stored, expected)| stored != expected)
            {
                let sum = byte / query.point_bytes();
                return Err(wrong(
                    self.key,
                    &format!("tail sum {sum} of {query:?} is not the sum of its points"),
                ));
            }
        }
        Ok(())
    }
}

/// Damage to the parameters says nothing about the key.
fn blame(side: Side, error: ProverError) -> CheckError {
    match (side, error) {
        (Side::Key, ProverError::Srs(error)) => CheckError::of_key(error),
        (_, error) => CheckError::Unfinished(error),
    }
}
