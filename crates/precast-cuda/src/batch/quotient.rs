//! From a witness to the scalars of H, in two buffers of the domain's size.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use blstrs::Scalar;
use ff::Field;
use precast_groth16::{Assignment, Stage};
use precast_pce::Matrix;

use super::{Context, Phase, pieces};
use crate::Result;
use crate::gpu::{Arena, Lane, Span};
use crate::kernels::Fr;
use crate::key::{Key, Tables};
use crate::ntt::{Ntt, Transform};
use crate::points::scalars;
use crate::rows::{self, DeviceWitness, RowTask};
use crate::variables::{Bitmaps, WideValues};

enum Op {
    Bitmaps,
    /// Uploads some wide values to their place in a window that starts at the given value.
    Values(Range<usize>, usize),
    Evaluate(RowTask, Range<usize>),
    ReadyRows(Matrix, Range<usize>, Span<Fr>),
    Transform(Transform, Span<Fr>, Option<Span<Fr>>),
    Divide(Span<Fr>, Span<Fr>),
}

pub(super) struct Quotient {
    assignment: Assignment,
    tables: Arc<Tables>,
    bitmaps: Bitmaps,
    values: Span<Fr>,
    ops: VecDeque<Op>,
}

impl Quotient {
    /// The second buffer and the witness's bitmaps.
    fn lay_out(arena: &mut Arena, key: &Key) -> (Span<Fr>, Bitmaps) {
        (arena.take(key.shape().domain()), Bitmaps::new(arena, key.shape(), 1))
    }

    /// The memory beside `h` that holds `values` wide values at a time.
    pub(super) fn size(key: &Key, values: usize) -> usize {
        Arena::measure(|arena| (Self::lay_out(arena, key), arena.take::<Fr>(values)))
    }

    /// Plans to leave the scalars in `h`. Wide values that do not fit in `arena` go by in windows.
    pub(super) fn new(
        mut arena: Arena,
        key: &Key,
        tables: &Arc<Tables>,
        assignment: &Assignment,
        h: Span<Fr>,
    ) -> Self {
        let (other, bitmaps) = Self::lay_out(&mut arena, key);
        let values = arena.take(arena.remaining() / size_of::<Fr>());
        let mut plan = Self {
            assignment: assignment.clone(),
            tables: tables.clone(),
            bitmaps,
            values,
            ops: VecDeque::new(),
        };
        match key.proving.lagrange() {
            Some(_) => plan.plan_evaluations(key, h, other),
            None => plan.plan_coefficients(key, h, other),
        }
        plan
    }

    /// What the scalars, and so their sum, must still be multiplied by.
    pub(super) fn scale(key: &Key) -> Scalar {
        key.proving.lagrange().map_or(Scalar::ONE, |_| Ntt::derivative_scale(key.shape().domain()))
    }

    /// The quotient's coefficients, by six transforms.
    fn plan_coefficients(&mut self, key: &Key, h: Span<Fr>, other: Span<Fr>) {
        for (matrix, buffer) in [(Matrix::A, h), (Matrix::B, other)] {
            self.plan_whole_rows(key, matrix, buffer);
            self.ops.extend(
                [Transform::Interpolate, Transform::EvaluateOnCoset].map(|t| Op::Transform(t, buffer, None)),
            );
        }
        self.ops.push_back(Op::Transform(Transform::InterpolateFromCoset, h, Some(other)));
        self.plan_whole_rows(key, Matrix::C, other);
        self.ops.extend([Op::Transform(Transform::Interpolate, other, None), Op::Divide(h, other)]);
    }

    /// A Lagrange key's scalars `b Da + a Db`, by four. Evaluating `a` twice spares a third buffer.
    fn plan_evaluations(&mut self, key: &Key, h: Span<Fr>, other: Span<Fr>) {
        let rows = |matrix, factors, out| RowTask { matrix, constants: false, factors, out };
        self.plan_rows(key, rows(Matrix::A, None, h));
        self.plan_rows(key, rows(Matrix::B, None, other));
        for (buffer, factors) in [(h, Some(other)), (other, None)] {
            self.ops.push_back(Op::Transform(Transform::Interpolate, buffer, None));
            self.ops.push_back(Op::Transform(Transform::EvaluateDerivative, buffer, factors));
        }
        self.plan_rows(key, rows(Matrix::A, Some(other), h));
    }

    fn plan_whole_rows(&mut self, key: &Key, matrix: Matrix, out: Span<Fr>) {
        if self.assignment.rows().is_none() {
            return self.plan_rows(key, RowTask::whole(matrix, out));
        }
        let pieces = pieces(0..key.shape().rows(), key.tuning.upload_values);
        self.ops.extend(pieces.map(|range| Op::ReadyRows(matrix, range, out)));
    }

    fn plan_rows(&mut self, key: &Key, task: RowTask) {
        let is_first = self.ops.is_empty();
        if is_first {
            self.ops.push_back(Op::Bitmaps);
        }
        let count = WideValues(self.assignment.witness()).len();
        for window in pieces(0..count, self.values.len()) {
            if is_first || window.len() < count {
                let uploads = pieces(window.clone(), key.tuning.upload_values);
                self.ops.extend(uploads.map(|range| Op::Values(range, window.start)));
            }
            self.ops.push_back(Op::Evaluate(task, window));
        }
    }
}

impl Phase for Quotient {
    fn is_done(&self) -> bool {
        self.ops.is_empty()
    }

    fn step(&mut self, context: &mut Context) -> Result<Stage> {
        let (witness, ntt) = (self.assignment.witness(), &self.tables.ntt);
        let op = self.ops.pop_front().expect("a finished phase is not stepped");
        let stage = if matches!(op, Op::Transform(..) | Op::Divide(..)) { Stage::Ntt } else { Stage::Rows };
        match op {
            Op::Bitmaps => self.bitmaps.upload(context.uploader, 0, witness)?,
            Op::Values(range, first) => {
                let to = self.values.slice(range.start - first..range.end - first).bytes();
                context.uploader.send(Lane::Compute, to, &scalars(&WideValues(witness).runs(range)))?;
            }
            Op::Evaluate(task, window) => {
                let pce = self.tables.pce.expect("the batch was checked against its key");
                let witness = DeviceWitness { bitmaps: self.bitmaps, values: self.values, window };
                pce.evaluate(context.gpu, context.key.shape(), &witness, task)?;
            }
            Op::ReadyRows(matrix, range, out) => {
                let rows = self.assignment.rows().expect("planned only for ready rows");
                rows::upload_ready(context.uploader, rows.of(matrix), range, out)?;
            }
            Op::Transform(transform, data, factors) => ntt.run(context.gpu, transform, data, factors)?,
            Op::Divide(product, c) => ntt.divide(context.gpu, product, c)?,
        }
        Ok(stage)
    }
}
