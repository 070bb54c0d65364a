//! The passes from H and L to a Lagrange key. None writes a vector that it reads, so any piece of the pass
//! in hand may be run again.
//!
//! With `F` for the transform with the domain's root and `K` for the multiplication of entry `k` by `k`,
//! `P` is `F^-1 H / n` and `D'` is `F^-1 K F`. Entries of rows are in order and coefficients bit-reversed,
//! except that `P` is stored as the key has it.

use blstrs::{G1Affine, G1Projective, Scalar};
use ff::Field;
use group::Group;
use precast_pce::{Matrix, Pce};
use precast_srs::{Query, Srs, read_points};
use rayon::prelude::*;

use super::arithmetic::{normalize, scale};
use super::pieces::{Cut, Pieces};
use super::workspace::{Vector, Workspace, gather};
use crate::cpu::{differentiate, root_of_unity};
use crate::setup::inverse;
use crate::{Butterfly, PointArithmetic, ProverError};

/// The sums that one thread adds to at a time.
const CHUNK: usize = 1 << 8;

type Result<T> = std::result::Result<T, ProverError>;

#[derive(Clone, Copy)]
pub(super) enum Pass {
    /// H to X, bit-reversed.
    Reverse,
    /// X to Y, then Y to P.
    StartBasis,
    FinishBasis,
    /// X to Y, then Y to `W_C`.
    StartC,
    FinishC,
    /// P to X, X to Y, then Y to a weight, for the constant column of this matrix: `W_A` takes B's.
    Weigh(Matrix),
    Differentiate,
    FinishWeight(Matrix, Vector),
    /// L and the weights to Y.
    Fold,
}

impl Pass {
    pub(super) const ALL: [Self; 12] = [
        Self::Reverse,
        Self::StartBasis,
        Self::FinishBasis,
        Self::StartC,
        Self::FinishC,
        Self::Weigh(Matrix::B),
        Self::Differentiate,
        Self::FinishWeight(Matrix::B, Vector::A),
        Self::Weigh(Matrix::A),
        Self::Differentiate,
        Self::FinishWeight(Matrix::A, Vector::X),
        Self::Fold,
    ];
    /// Where [`Fold`](Self::Fold) finds each matrix's weights.
    pub(super) const WEIGHTS: [Vector; 3] = [Vector::A, Vector::X, Vector::C];

    pub(super) fn pieces(self, pce: &Pce) -> usize {
        let (shape, pieces) = (pce.shape(), Pieces::new(pce.shape().domain()));
        match self {
            Self::Fold => (shape.inputs() + shape.aux()).div_ceil(pieces.size()),
            _ => pieces.count(),
        }
    }
}

/// A pass with all that its pieces need.
pub(super) struct Worker<'a> {
    pass: Pass,
    pce: &'a Pce,
    srs: &'a dyn Srs,
    workspace: &'a Workspace,
    arithmetic: &'a dyn PointArithmetic,
    pieces: Pieces,
    root: Scalar,
    over_n: Scalar,
    /// `D` of the constant column, for the pass that finishes a weight.
    derivative: Vec<Scalar>,
}

impl<'a> Worker<'a> {
    pub(super) fn new(
        pass: Pass,
        pce: &'a Pce,
        srs: &'a dyn Srs,
        workspace: &'a Workspace,
        arithmetic: &'a dyn PointArithmetic,
    ) -> Self {
        let (n, mut derivative) = (pce.shape().domain(), Vec::new());
        if let Pass::FinishWeight(matrix, _) = pass {
            derivative.resize(n, Scalar::ZERO);
            pce.constants(matrix, 0, &mut derivative[..pce.shape().rows()]);
            differentiate(&mut derivative);
        }
        let (root, over_n) = (root_of_unity(n), inverse(Scalar::from(n as u64)));
        Self { pass, pce, srs, workspace, arithmetic, pieces: Pieces::new(n), root, over_n, derivative }
    }

    /// Computes a piece and stores it.
    pub(super) fn run(&self, piece: usize) -> Result<()> {
        let cut = match self.pass {
            Pass::Fold => return self.fold(piece),
            Pass::StartBasis | Pass::StartC | Pass::Differentiate => Cut::Tiles,
            _ => Cut::Columns,
        };
        let places = self.pieces.places(cut, piece);
        let reversed = self.pieces.reversed(&places);
        let read = |vector| self.workspace.read(vector, &places);
        let basis = || self.workspace.read(Vector::P, &reversed);
        let times_k = |factor: Scalar| {
            Vec::from_par_iter(reversed.par_iter().map(|&k| factor * Scalar::from(k as u64)))
        };
        let forward = |points| self.transform(points, cut, piece, Butterfly::CooleyTukey);
        let back = |points| self.transform(points, cut, piece, Butterfly::GentlemanSande);
        let (vector, points) = match self.pass {
            Pass::Reverse => (Vector::X, self.h(&reversed)?),
            Pass::StartBasis => {
                (Vector::Y, back(self.scaled(read(Vector::X)?, vec![self.over_n.square(); places.len()])?)?)
            }
            Pass::FinishBasis => {
                return Ok(self.workspace.write(Vector::P, &reversed, &back(read(Vector::Y)?)?)?);
            }
            Pass::StartC => {
                (Vector::Y, back(self.scaled(read(Vector::X)?, times_k(-self.over_n.square()))?)?)
            }
            Pass::FinishC => (Vector::C, back(read(Vector::Y)?)?),
            Pass::Weigh(matrix) => {
                (Vector::X, forward(self.scaled(basis()?, self.constants(matrix, &places))?)?)
            }
            Pass::Differentiate => {
                (Vector::Y, back(self.scaled(forward(read(Vector::X)?)?, times_k(self.over_n))?)?)
            }
            Pass::FinishWeight(_, vector) => {
                let direct =
                    self.scaled(basis()?, places.par_iter().map(|&row| self.derivative[row]).collect())?;
                (vector, sum(back(read(Vector::Y)?)?, direct))
            }
            Pass::Fold => unreachable!("it has returned"),
        };
        Ok(self.workspace.write(vector, &places, &points)?)
    }

    /// H at `places`. The quotient has no coefficient `n - 1`, so that place is at infinity.
    fn h(&self, places: &[usize]) -> Result<Vec<G1Affine>> {
        let known = self.srs.points(Query::H);
        Ok(gather(places, |run| {
            read_points(self.srs, Query::H, &run[..run.partition_point(|&k| k < known)])
        })?)
    }

    /// A constant column's entries for a piece of columns.
    fn constants(&self, matrix: Matrix, places: &[usize]) -> Vec<Scalar> {
        let (mut values, run) = (vec![Scalar::ZERO; places.len()], self.pieces.run());
        values.par_chunks_mut(run).zip(places.par_chunks(run)).for_each(|(values, places)| {
            if let Some(rows) = self.pce.shape().rows().checked_sub(places[0]) {
                self.pce.constants(matrix, places[0], &mut values[..rows.min(run)]);
            }
        });
        values
    }

    fn scaled(&self, mut points: Vec<G1Affine>, scalars: Vec<Scalar>) -> Result<Vec<G1Affine>> {
        scale(self.arithmetic, &mut points, &scalars).map(|()| points)
    }

    /// A piece's levels of `F`, which goes from rows to coefficients, or of `n F^-1`, which goes back.
    fn transform(
        &self,
        mut points: Vec<G1Affine>,
        cut: Cut,
        piece: usize,
        butterfly: Butterfly,
    ) -> Result<Vec<G1Affine>> {
        let levels = match butterfly {
            Butterfly::CooleyTukey => self.pieces.levels(cut, piece, self.root),
            Butterfly::GentlemanSande => {
                self.pieces.levels(cut, piece, inverse(self.root)).into_iter().rev().collect()
            }
        };
        self.arithmetic.transform(&mut points, butterfly, &levels).map(|()| points)
    }

    /// A piece of the new L, from as many of its entries at a time as a piece has points.
    fn fold(&self, piece: usize) -> Result<()> {
        let (shape, size) = (self.pce.shape(), self.pieces.size());
        let variables = piece * size..(shape.inputs() + shape.aux()).min((piece + 1) * size);
        let aux: Vec<_> =
            variables.clone().filter_map(|variable| variable.checked_sub(shape.inputs())).collect();
        let mut sums = vec![G1Projective::identity(); variables.len() - aux.len()];
        sums.extend(read_points::<G1Affine>(self.srs, Query::L, &aux)?.iter().map(G1Projective::from));

        let mut batches = [const { Vec::new() }; 3];
        self.pce.columns(variables.clone()).try_for_each(|(variable, matrix, row, coefficient)| {
            let batch = &mut batches[matrix as usize];
            if (variable, matrix) != (0, Matrix::B) {
                batch.push((variable - variables.start, row, coefficient));
            }
            if batch.len() == size { self.add_entries(matrix, batch, &mut sums) } else { Ok(()) }
        })?;
        for (matrix, batch) in Matrix::ALL.into_iter().zip(&mut batches) {
            self.add_entries(matrix, batch, &mut sums)?;
        }
        let mut points = vec![G1Affine::default(); sums.len()];
        normalize(&sums, &mut points);
        Ok(self.workspace.write(Vector::Y, &variables.collect::<Vec<_>>(), &points)?)
    }

    /// Empties `entries`, each of which is an index into `sums`, a row and a coefficient.
    fn add_entries(
        &self,
        matrix: Matrix,
        entries: &mut Vec<(usize, usize, &Scalar)>,
        sums: &mut [G1Projective],
    ) -> Result<()> {
        entries.par_sort_unstable_by_key(|&(sum, ..)| sum);
        let (rows, coefficients): (Vec<_>, _) =
            entries.par_iter().map(|&(_, row, factor)| (row, *factor)).unzip();
        let products =
            self.scaled(self.workspace.read(Pass::WEIGHTS[matrix as usize], &rows)?, coefficients)?;
        sums.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, sums)| {
            let [from, to] =
                [chunk, chunk + 1].map(|chunk| entries.partition_point(|&(sum, ..)| sum < chunk * CHUNK));
            (from..to).for_each(|i| sums[entries[i].0 % CHUNK] += &products[i]);
        });
        entries.clear();
        Ok(())
    }
}

fn sum(mut points: Vec<G1Affine>, others: Vec<G1Affine>) -> Vec<G1Affine> {
    let sums: Vec<_> =
        points.par_iter().zip(others).map(|(point, other)| G1Projective::from(point) + other).collect();
    normalize(&sums, &mut points);
    points
}
