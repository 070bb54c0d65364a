//! The passes from H and L to a Lagrange key. None writes a vector that it reads, so any piece of the pass
//! in hand may be run again.
//!
//! With `F` for the transform with the domain's root and `K` for the multiplication of entry `k` by `k`,
//! `P` is `F^-1 H / n` and `D'` is `F^-1 K F`. The rows' entries are in order and the coefficients bit-reversed,
//! except that H is as the parameters have it and `P` as the key has it.

use blstrs::Scalar;
use ff::Field;
use precast_pce::Matrix;
use precast_srs::Query;
use rayon::prelude::*;

use super::arithmetic::G1_BYTES;
use super::buffers::{Buffers, refill};
use super::fold::Folder;
use super::lists::{INFINITY, List};
use super::pieces::{Cut, Piece, Pieces};
use super::sources::Sources;
use super::workspace::Vector;
use crate::algebra::inverse;
use crate::cpu::{bit_reverse, differentiate, root_of_unity};
use crate::{PointArithmetic, PointVector, ProverError, Reversed};

type Result<T> = std::result::Result<T, ProverError>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Pass {
    /// H to Y, then Y to P.
    StartBasis,
    FinishBasis,
    /// H to Y, then Y to `W_C`.
    StartC,
    FinishC,
    /// P to X, X to Y, then Y to a weight, for the fixed part of this matrix's rows: `W_A` takes B's.
    Weigh(Matrix),
    Differentiate(Matrix),
    FinishWeight(Matrix, Vector),
    /// L and the weights to Y.
    Fold,
    /// Y to the folded L, or the parameters' A to the folded A.
    FoldLinear(Query),
}

impl Pass {
    pub(super) const ALL: [Self; 13] = [
        Self::StartBasis,
        Self::FinishBasis,
        Self::StartC,
        Self::FinishC,
        Self::Weigh(Matrix::B),
        Self::Differentiate(Matrix::B),
        Self::FinishWeight(Matrix::B, Vector::A),
        Self::Weigh(Matrix::A),
        Self::Differentiate(Matrix::A),
        Self::FinishWeight(Matrix::A, Vector::X),
        Self::Fold,
        Self::FoldLinear(Query::L),
        Self::FoldLinear(Query::A),
    ];

    /// The vectors that nothing reads once this pass is finished.
    pub(super) fn last_reads(self, sources: &Sources) -> &'static [Vector] {
        match self {
            Self::Fold => &Vector::WEIGHTS,
            Self::FoldLinear(Query::L) if sources.folded_vector(Query::L).is_some() => &[Vector::Y],
            _ => &[],
        }
    }

    /// A pass that this derivation does not need has no pieces.
    pub(super) fn pieces(self, sources: &Sources) -> usize {
        let shape = sources.plan.pce.shape();
        let pieces = Pieces::new(shape.domain());
        match self {
            Self::FoldLinear(query) if sources.folded_vector(query).is_none() => 0,
            Self::FoldLinear(query) => sources.plan.contents.own_points(query).div_ceil(pieces.size()),
            Self::Weigh(matrix) | Self::Differentiate(matrix) | Self::FinishWeight(matrix, _)
                if !sources.plan.has_fixed_rows(matrix) =>
            {
                0
            }
            Self::Fold => (shape.inputs() + shape.aux()).div_ceil(pieces.size()),
            _ => pieces.count(),
        }
    }
}

/// A pass with all that its pieces need.
pub(super) struct Worker<'a> {
    pub(super) pass: Pass,
    sources: &'a Sources,
    arithmetic: &'a dyn PointArithmetic,
    pieces: Pieces,
    root: Scalar,
    over_n: Scalar,
    /// `D` of `A0` or `B0`, for the pass that finishes a weight.
    derivative: Vec<Scalar>,
}

impl<'a> Worker<'a> {
    pub(super) fn new(pass: Pass, sources: &'a Sources, arithmetic: &'a dyn PointArithmetic) -> Self {
        let shape = sources.plan.pce.shape();
        let n = shape.domain();
        let mut derivative = Vec::new();
        if let Pass::FinishWeight(matrix, _) = pass
            && pass.pieces(sources) > 0
        {
            derivative.resize(n, Scalar::ZERO);
            sources.plan.fixed_rows(matrix, 0, &mut derivative[..shape.rows()]);
            differentiate(&mut derivative);
            // No matrix has entries in the rows that pad the domain, so nothing reads their weights.
            derivative[shape.rows()..].fill(Scalar::ZERO);
        }
        let root = root_of_unity(n);
        let over_n = inverse(Scalar::from(n as u64));
        Self { pass, sources, arithmetic, pieces: Pieces::new(n), root, over_n, derivative }
    }

    /// Computes a piece and stores it.
    pub(super) fn run(&self, number: usize, buffers: &mut Buffers) -> Result<()> {
        let folder = Folder { sources: self.sources, arithmetic: self.arithmetic, size: self.pieces.size() };
        let (cut, vector) = match self.pass {
            Pass::StartBasis => (Cut::Columns, Vector::Y),
            Pass::FinishBasis => (Cut::Tiles, Vector::P),
            Pass::StartC | Pass::Differentiate(_) => (Cut::Tiles, Vector::Y),
            Pass::FinishC => (Cut::Columns, Vector::C),
            Pass::Weigh(_) => (Cut::Columns, Vector::X),
            Pass::FinishWeight(_, vector) => (Cut::Columns, vector),
            Pass::Fold => return folder.fold_weights(number, buffers),
            Pass::FoldLinear(query) => return folder.fold_linear(query, number, buffers),
        };
        let places = self.pieces.piece(cut, number).places();
        self.transform(cut, number, &places, buffers)?.store(&mut buffers.points)?;
        Ok(self.sources.workspace.write(vector, &places, &buffers.points)?)
    }

    /// The piece at `places` of a pass that transforms.
    fn transform(
        &self,
        cut: Cut,
        number: usize,
        places: &[usize],
        Buffers { points: bytes, other_points: direct, scalars, .. }: &mut Buffers,
    ) -> Result<Box<dyn PointVector + 'a>> {
        let Self { pieces, sources, root, over_n, .. } = *self;
        let piece = pieces.piece(cut, number);
        let back = inverse(root);
        let transforms = |root, reversed| pieces.transforms(cut, root, reversed);
        let twists = |root, factor| pieces.twists(number, root, factor);
        let degrees = || places.iter().map(|&place| Scalar::from(pieces.reversed(place) as u64));
        let mut points;
        match self.pass {
            Pass::StartBasis => {
                points = self.load(sources.original(Query::H), piece, Order::Same, bytes)?;
                points.transform(transforms(back, Reversed::Output))?;
            }
            Pass::FinishBasis => {
                points = self.load(sources.work(Vector::Y)?, piece, Order::Same, bytes)?;
                points.multiply(refill(scalars, twists(back, over_n.square())))?;
                points.transform(transforms(back, Reversed::Output))?;
            }
            Pass::StartC => {
                points = self.load(sources.original(Query::H), piece, Order::Reversed, bytes)?;
                points.multiply(refill(scalars, degrees()))?;
                points.transform(transforms(back, Reversed::Input))?;
                points.multiply(refill(scalars, twists(back, -over_n.square())))?;
            }
            Pass::FinishC => {
                points = self.load(sources.work(Vector::Y)?, piece, Order::Same, bytes)?;
                points.transform(transforms(back, Reversed::Input))?;
            }
            Pass::Weigh(matrix) => {
                self.fixed_rows(matrix, places, piece.run(), scalars);
                points = self.load(sources.work(Vector::P)?, piece, Order::Reversed, bytes)?;
                points.multiply(scalars)?;
                points.transform(transforms(root, Reversed::Output))?;
            }
            Pass::Differentiate(_) => {
                points = self.load(sources.work(Vector::X)?, piece, Order::Same, bytes)?;
                points.multiply(refill(scalars, twists(root, Scalar::ONE)))?;
                points.transform(transforms(root, Reversed::Output))?;
                points.multiply(refill(scalars, degrees()))?;
                points.transform(transforms(back, Reversed::Input))?;
                points.multiply(refill(scalars, twists(back, over_n)))?;
            }
            Pass::FinishWeight(..) => {
                refill(scalars, places.iter().map(|&row| self.derivative[row]));
                let mut products = self.load(sources.work(Vector::P)?, piece, Order::Reversed, direct)?;
                products.multiply(scalars)?;
                products.store(direct)?;
                drop(products);
                points = self.load(sources.work(Vector::Y)?, piece, Order::Same, bytes)?;
                points.transform(transforms(back, Reversed::Input))?;
                points.add(direct)?;
            }
            Pass::Fold | Pass::FoldLinear(_) => unreachable!("it has no transform"),
        }
        Ok(points)
    }

    /// Brings a piece of `list` to the device, by way of `bytes`.
    fn load(
        &self,
        list: List,
        piece: Piece,
        order: Order,
        bytes: &mut Vec<u8>,
    ) -> Result<Box<dyn PointVector + 'a>> {
        let size = self.pieces.size();
        let mut places = if order == Order::Reversed { piece.mirrored() } else { piece }.places();
        // The quotient has no coefficient `n - 1`, so H ends one point early.
        let is_short = matches!(list, List::Parameters(srs, query) if places[size - 1] == srs.points(query));
        places.truncate(size - usize::from(is_short));
        list.gather(&places, bytes)?;
        if is_short {
            bytes.extend(INFINITY);
        }
        if order == Order::Reversed {
            let points = bytes.as_chunks_mut::<G1_BYTES>().0;
            let pairs = (0..size).map(|i| (i, bit_reverse(i, size.ilog2())));
            pairs.filter(|(i, j)| i < j).for_each(|(i, j)| points.swap(i, j));
        }
        let mut points = self.arithmetic.g1_vector(size)?;
        points.add(bytes).map_err(|error| list.explain(error, places))?;
        Ok(points)
    }

    /// Makes `values` those of `A0` or `B0` at `places`, which are in runs of some length.
    fn fixed_rows(&self, matrix: Matrix, places: &[usize], run: usize, values: &mut Vec<Scalar>) {
        refill(values, places.iter().map(|_| Scalar::ZERO));
        values.par_chunks_mut(run).zip(places.par_chunks(run)).for_each(|(values, places)| {
            if let Some(rows) = self.sources.plan.pce.shape().rows().checked_sub(places[0]) {
                self.sources.plan.fixed_rows(matrix, places[0], &mut values[..rows.min(run)]);
            }
        });
    }
}

/// How a list is stored, beside the order that a pass wants.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    Same,
    Reversed,
}
