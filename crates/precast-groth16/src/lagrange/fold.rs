//! The last passes of a derivation, which add multiples of other points to each variable's.

use std::ops::Range;

use blstrs::{G1Affine, G1Projective, Scalar};
use ff::Field;
use group::Group;
use parking_lot::Mutex;
use precast_pce::Matrix;
use precast_srs::Query;

use super::arithmetic::G1_BYTES;
use super::buffers::Buffers;
use super::lists::INFINITY;
use super::sources::Sources;
use super::sums::Term;
use super::threads;
use super::workspace::Vector;
use crate::{PointArithmetic, ProverError};

type Result<T> = std::result::Result<T, ProverError>;

/// Computes pieces of `size` points.
pub(super) struct Folder<'a> {
    pub(super) sources: &'a Sources,
    pub(super) arithmetic: &'a dyn PointArithmetic,
    pub(super) size: usize,
}

impl Folder<'_> {
    /// A piece of L with the rows' weights folded in. It has a point for every variable.
    pub(super) fn fold_weights(
        &self,
        piece: usize,
        Buffers { points, batch, .. }: &mut Buffers,
    ) -> Result<()> {
        let Sources { plan, workspace, .. } = self.sources;
        let shape = plan.pce.shape();
        let variables = self.range(piece, shape.inputs() + shape.aux());
        let aux =
            Vec::from_iter(variables.clone().filter_map(|variable| variable.checked_sub(shape.inputs())));
        let old = self.sources.original(Query::L);
        old.gather(&aux, points)?;
        points.splice(..0, INFINITY.repeat(variables.len() - aux.len()));
        if piece == 0 {
            points[..G1_BYTES].copy_from_slice(&self.weigh_constant()?.to_uncompressed());
        }

        let mut sums = self.arithmetic.g1_vector(variables.len())?;
        sums.add(points).map_err(|error| old.explain(error, aux))?;
        for matrix in self.weighted_matrices() {
            let entries = plan.pce.columns(matrix, variables.start.max(1)..variables.end);
            let terms = entries.map(|(variable, row, coefficient)| Term {
                sum: variable - variables.start,
                place: row,
                coefficient,
            });
            batch.add(terms, &self.sources.work(Vector::WEIGHTS[matrix as usize])?, &mut *sums)?;
        }
        sums.store(points)?;
        drop(sums);
        Ok(workspace.write(Vector::Y, &Vec::from_iter(variables), points)?)
    }

    /// A piece of L or A without the linear variables, whose points are folded into those of their sources.
    pub(super) fn fold_linear(
        &self,
        query: Query,
        piece: usize,
        Buffers { points, batch, .. }: &mut Buffers,
    ) -> Result<()> {
        let Sources { plan, workspace, .. } = self.sources;
        let (Some(linear), Some(vector)) = (&plan.linear, self.sources.folded_vector(query)) else {
            unreachable!("the pass has no pieces");
        };
        let shape = plan.pce.shape();
        let kept = plan.contents.variables(query);
        let unfolded = self.sources.unfolded(query)?;
        let unfolded_point =
            |variable| if query == Query::L { Some(variable) } else { shape.a().point(variable) };

        let folded = self.range(piece, kept.count());
        let variables = kept.variable(folded.start)..kept.variable(folded.end);
        let places = Vec::from_iter(
            variables.clone().filter(|&variable| kept.contains(variable)).filter_map(unfolded_point),
        );
        unfolded.gather(&places, points)?;
        let mut sums = self.arithmetic.g1_vector(folded.len())?;
        sums.add(points).map_err(|error| unfolded.explain(error, places))?;

        let aux = |variable: usize| variable.saturating_sub(shape.inputs());
        let terms = linear.terms(aux(variables.start)..aux(variables.end));
        let terms = terms.filter_map(|(source, variable, coefficient)| {
            let sum = kept.point(shape.inputs() + source).expect("a source has a point") - folded.start;
            Some(Term { sum, place: unfolded_point(shape.inputs() + variable)?, coefficient })
        });
        batch.add(terms, &unfolded, &mut *sums)?;
        sums.store(points)?;
        drop(sums);
        Ok(workspace.write(vector, &Vec::from_iter(folded), points)?)
    }

    /// The point of the constant one. That is in most rows, so its columns are MSMs.
    ///
    /// `B0` is subtracted from its column of B, since `W_A` holds the product of that with `A0`.
    fn weigh_constant(&self) -> Result<G1Affine> {
        let plan = &self.sources.plan;
        let all = plan.pce.shape().rows();
        let pieces = self.weighted_matrices().flat_map(|matrix| {
            (0..all.div_ceil(self.size)).map(move |piece| (matrix, self.range(piece, all)))
        });
        let sum = Mutex::new(G1Projective::identity());
        threads::for_each(
            pieces,
            |(points, column, fixed): &mut (Vec<_>, Vec<_>, Vec<_>), (matrix, rows)| {
                column.resize(rows.len(), Scalar::ZERO);
                plan.pce.constants(matrix, rows.start, column);
                if matrix == Matrix::B {
                    fixed.resize(rows.len(), Scalar::ZERO);
                    plan.fixed_rows(matrix, rows.start, fixed);
                    column.iter_mut().zip(fixed).for_each(|(value, fixed)| *value -= &*fixed);
                }
                let used = rows.zip(column.iter()).filter(|(_, value)| !value.is_zero_vartime());
                let places = Vec::from_iter(used.map(|(row, _)| row));
                if places.is_empty() {
                    return Ok(());
                }
                column.retain(|value| !value.is_zero_vartime());
                let weights = self.sources.work(Vector::WEIGHTS[matrix as usize])?;
                weights.gather(&places, points)?;
                let part =
                    self.arithmetic.msm(points, column).map_err(|error| weights.explain(error, places))?;
                *sum.lock() += part;
                Ok::<_, ProverError>(())
            },
        )?;
        Ok(sum.into_inner().into())
    }

    fn weighted_matrices(&self) -> impl Iterator<Item = Matrix> {
        Matrix::ALL.into_iter().filter(|&matrix| self.sources.plan.has_weights(matrix))
    }

    fn range(&self, piece: usize, len: usize) -> Range<usize> {
        piece * self.size..len.min((piece + 1) * self.size)
    }
}
