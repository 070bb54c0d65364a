//! The last passes of a derivation, which add multiples of other points to each variable's.

use std::ops::Range;

use blstrs::{G1Affine, G1Projective, Scalar};
use ff::Field;
use group::Group;
use precast_pce::Matrix;
use precast_srs::{Query, SrsError, read_points};
use rayon::prelude::*;

use super::arithmetic::{normalize, scale};
use super::passes::Pass;
use super::sources::Sources;
use super::workspace::Vector;
use crate::{PointArithmetic, ProverError};

/// The sums that one thread adds to at a time.
const CHUNK: usize = 1 << 8;
/// The terms of one sum that one thread adds at a time.
const TERMS: usize = 1 << 12;

type Result<T> = std::result::Result<T, ProverError>;

/// A multiple of a point, and the sum that it goes to.
struct Term<'a> {
    sum: usize,
    point: usize,
    coefficient: &'a Scalar,
}

/// Computes pieces of `size` points, from as many terms at a time.
pub(super) struct Folder<'a> {
    pub(super) sources: &'a Sources,
    pub(super) arithmetic: &'a dyn PointArithmetic,
    pub(super) size: usize,
}

impl Folder<'_> {
    /// A piece of L with the rows' weights folded in. It has a point for every variable.
    pub(super) fn fold_weights(&self, piece: usize) -> Result<()> {
        let Sources { plan, parameters, .. } = self.sources;
        let shape = plan.pce.shape();
        let variables = self.range(piece, shape.inputs() + shape.aux());
        let aux: Vec<_> =
            variables.clone().filter_map(|variable| variable.checked_sub(shape.inputs())).collect();
        let mut sums = vec![G1Projective::identity(); variables.len() - aux.len()];
        sums.extend(read_points::<G1Affine>(&**parameters, Query::L, &aux)?.iter().map(G1Projective::from));
        if piece == 0 {
            self.weigh_constant(&mut sums[..1])?;
        }

        let mut batches = [const { Vec::new() }; 3];
        let mut entries = plan.pce.columns(variables.start.max(1)..variables.end);
        entries.try_for_each(|(variable, matrix, row, coefficient)| {
            let batch = &mut batches[matrix as usize];
            batch.push(Term { sum: variable - variables.start, point: row, coefficient });
            if batch.len() == self.size { self.add_weights(matrix, batch, &mut sums) } else { Ok(()) }
        })?;
        for (matrix, batch) in Matrix::ALL.into_iter().zip(&mut batches) {
            self.add_weights(matrix, batch, &mut sums)?;
        }
        self.store(Vector::Y, variables, &sums)
    }

    /// A piece of L or A without the linear variables, whose points are folded into those of their sources.
    pub(super) fn fold_linear(&self, query: Query, piece: usize) -> Result<()> {
        let plan = &self.sources.plan;
        let (Some(linear), Some(vector)) = (&plan.linear, self.sources.folded_vector(query)) else {
            unreachable!("the pass has no pieces");
        };
        let shape = plan.pce.shape();
        let kept = plan.contents.variables(query);
        let unfolded_point =
            |variable| if query == Query::L { Some(variable) } else { shape.a().point(variable) };
        let read = |places: &[usize]| self.sources.unfolded(query, places);

        let points = self.range(piece, kept.count());
        let variables: Vec<_> = points.clone().into_par_iter().map(|point| kept.variable(point)).collect();
        let places: Vec<_> = variables.par_iter().filter_map(|&variable| unfolded_point(variable)).collect();
        let mut sums: Vec<_> = read(&places)?.par_iter().map(G1Projective::from).collect();

        let aux = |variable: usize| variable.saturating_sub(shape.inputs());
        let sources = aux(variables[0])..aux(variables[variables.len() - 1] + 1);
        let mut terms = linear.terms(sources).filter_map(|(source, variable, coefficient)| {
            let sum = kept.point(shape.inputs() + source).expect("a source has a point") - points.start;
            Some(Term { sum, point: unfolded_point(shape.inputs() + variable)?, coefficient })
        });
        loop {
            let mut batch: Vec<_> = terms.by_ref().take(self.size).collect();
            if batch.is_empty() {
                return self.store(vector, points, &sums);
            }
            self.add(&mut batch, read, &mut sums)?;
        }
    }

    /// Adds the weights of the constant one, which is in most rows, so that its columns are taken as dense.
    ///
    /// Its entries in B are left out, and the centre's are subtracted: `W_A` holds their product with `A0`.
    fn weigh_constant(&self, sum: &mut [G1Projective]) -> Result<()> {
        let plan = &self.sources.plan;
        let all = plan.pce.shape().rows();
        for rows in (0..all.div_ceil(self.size)).map(|piece| self.range(piece, all)) {
            for matrix in Matrix::ALL {
                let mut column = vec![Scalar::ZERO; rows.len()];
                if matrix == Matrix::B {
                    plan.add_centre(matrix, rows.start, &mut column);
                    column.par_iter_mut().for_each(|value| *value = -*value);
                } else {
                    plan.pce.constants(matrix, rows.start, &mut column);
                }
                let entries =
                    column.par_iter().zip(rows.clone()).filter(|(value, _)| **value != Scalar::ZERO);
                let mut terms =
                    entries.map(|(coefficient, row)| Term { sum: 0, point: row, coefficient }).collect();
                self.add_weights(matrix, &mut terms, sum)?;
            }
        }
        Ok(())
    }

    fn add_weights(&self, matrix: Matrix, terms: &mut Vec<Term>, sums: &mut [G1Projective]) -> Result<()> {
        self.add(terms, |rows| self.sources.workspace.read(Pass::WEIGHTS[matrix as usize], rows), sums)
    }

    /// Empties `terms` into `sums`. `read` gives the points that they name.
    fn add(
        &self,
        terms: &mut Vec<Term>,
        read: impl Fn(&[usize]) -> std::result::Result<Vec<G1Affine>, SrsError>,
        sums: &mut [G1Projective],
    ) -> Result<()> {
        terms.par_sort_unstable_by_key(|term| term.sum);
        let (places, coefficients): (Vec<_>, Vec<_>) =
            terms.par_iter().map(|term| (term.point, *term.coefficient)).unzip();
        let mut products = read(&places)?;
        scale(self.arithmetic, &mut products, &coefficients)?;

        let before = |sum: usize| terms.partition_point(|term| term.sum < sum);
        sums.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, sums)| {
            let first = before(chunk * CHUNK);
            let mut rest = &products[first..];
            for terms in terms[first..before((chunk + 1) * CHUNK)].chunk_by(|a, b| a.sum == b.sum) {
                let products = rest.split_off(..terms.len()).expect("each term has a product");
                add_all(&mut sums[terms[0].sum % CHUNK], products);
            }
        });
        terms.clear();
        Ok(())
    }

    fn range(&self, piece: usize, len: usize) -> Range<usize> {
        piece * self.size..len.min((piece + 1) * self.size)
    }

    fn store(&self, vector: Vector, places: Range<usize>, sums: &[G1Projective]) -> Result<()> {
        let mut points = vec![G1Affine::default(); sums.len()];
        normalize(sums, &mut points);
        Ok(self.sources.workspace.write(vector, &Vec::from_iter(places), &points)?)
    }
}

/// Shares a long sum among threads.
fn add_all(sum: &mut G1Projective, points: &[G1Affine]) {
    if points.len() <= TERMS {
        return points.iter().for_each(|point| *sum += point);
    }
    let part = |points: &[G1Affine]| points.iter().fold(G1Projective::identity(), |sum, point| sum + point);
    *sum += points.par_chunks(TERMS).map(part).sum::<G1Projective>();
}
