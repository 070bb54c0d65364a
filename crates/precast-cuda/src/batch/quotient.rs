//! From a witness to the scalars of H, in two buffers of the domain's size or, with `piecewise`, in little
//! more than one.
//!
//! With `D` for `x d/dx`, the quotient's values on a domain of `n` points are `(a Db + b Da - Dc) / n`. A Lagrange
//! key takes the first two terms as they are. Without one they are interpolated, and so is `c`.

mod piecewise;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use blstrs::Scalar;
use ff::{Field, PrimeField};
use precast_groth16::{Assignment, Stage};
use precast_pce::{Matrix, Rows};

use super::{Context, Phase};
use crate::Result;
use crate::gpu::{Arena, Gpu, HostStack, Span, Stream};
use crate::kernels::{self, Fr, RowCodes, SubtractDerivative};
use crate::key::{LoadedKey, Tables};
use crate::ntt::{Finish, Pass};
use crate::outline::DeviceOutline;
use crate::points::scalars;
use crate::range::pieces;
use crate::rows::{DeviceWitness, RowTask};
use crate::variables::{Bitmaps, Layout, WideValues};

/// What goes through the device's window of scalars.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    WideValues,
    /// The rows of a matrix, which the host evaluated.
    ReadyRows(Matrix),
}

enum Op {
    Bitmaps,
    Outline,
    /// Computes a window of wide values from the outline.
    Compute(Range<usize>),
    Codes(RowTask),
    /// Uploads a range of a source to its place in a window that starts at the given index.
    Upload(Source, Range<usize>, usize),
    /// Does a task with the window, which holds this range of the source.
    Rows(RowTask, Source, Range<usize>),
    /// Does a task for the rows that are not wide.
    CodedRows(RowTask),
    Zero(Span<Fr>),
    Ntt(Pass),
    Copy {
        from: Span<Fr>,
        to: Span<Fr>,
    },
    /// Puts a block on the host's stack.
    Push(Span<Fr>),
    /// Takes the last block off it.
    Pop(Span<Fr>),
    /// `Finish::SubtractDerivative` for coefficients from `first` on, which it leaves in place of the subtrahends.
    SubtractDerivative {
        minuends: Span<Fr>,
        coefficients: Span<Fr>,
        first: usize,
    },
}

impl Op {
    fn stage(&self) -> Stage {
        match self {
            Self::Ntt(_)
            | Self::Copy { .. }
            | Self::Push(_)
            | Self::Pop(_)
            | Self::SubtractDerivative { .. } => Stage::Ntt,
            Self::Bitmaps
            | Self::Outline
            | Self::Compute(_)
            | Self::Codes(_)
            | Self::Upload(..)
            | Self::Rows(..)
            | Self::CodedRows(_)
            | Self::Zero(_) => Stage::Rows,
        }
    }
}

pub(super) struct Quotient {
    assignment: Assignment,
    /// Whether the rows come from the assignment, and not from the kernels.
    has_ready_rows: bool,
    tables: Arc<Tables>,
    witness: DeviceWitness,
    /// There if the device computes the wide values.
    outline: Option<DeviceOutline>,
    /// What the window will hold once all of `ops` have run.
    window: Option<(Source, Range<usize>)>,
    ops: VecDeque<Op>,
    host_stack: HostStack,
}

impl Quotient {
    /// The witness's bitmaps and the rows' codes.
    fn lay_out(arena: &mut Arena, key: &LoadedKey) -> (Bitmaps, Span<u8>) {
        (Bitmaps::new(arena, key.shape(), 1), arena.take(key.shape().domain()))
    }

    /// The memory beside `h`, with `other` scalars in the second buffer and `values` wide values at a time.
    fn size_with(key: &LoadedKey, other: usize, values: usize) -> usize {
        Arena::measure(|arena| (Self::lay_out(arena, key), arena.take::<Fr>(other), arena.take::<Fr>(values)))
            + DeviceOutline::most_bytes(key)
    }

    /// The fewest wide values that a window holds.
    pub(super) fn least_window(key: &LoadedKey) -> usize {
        (key.shape().inputs() + key.shape().aux()).min(key.tuning.upload_values.div_ceil(2))
    }

    /// The least memory beside `h`.
    pub(super) fn least(key: &LoadedKey) -> usize {
        Self::size_with(key, piecewise::least_piece(key), Self::least_window(key))
    }

    /// The memory beside `h` that holds the whole second buffer, and `values` wide values at a time.
    pub(super) fn size(key: &LoadedKey, values: usize) -> usize {
        Self::size_with(key, key.shape().domain(), values)
    }

    /// Plans to leave the scalars in `h`. Unless the witness is `held` on the device, its wide values go through
    /// `arena`, in windows if they do not fit.
    pub(super) fn new(
        mut arena: Arena,
        key: &LoadedKey,
        tables: &Arc<Tables>,
        assignment: &Assignment,
        held: Option<(Bitmaps, Span<Fr>)>,
        h: Span<Fr>,
    ) -> Self {
        let is_piecewise =
            key.tuning.forces_pieces || arena.remaining() < Self::size(key, Self::least_window(key));
        let (bitmaps, codes) = Self::lay_out(&mut arena, key);
        let has_key = key.proving.lagrange_key().is_some();
        let has_ready_rows = assignment.rows().is_some() && !has_key;
        let held = held.filter(|_| !has_ready_rows);
        let outline = DeviceOutline::wanted(key, assignment).filter(|_| held.is_none());
        let outline = outline.map(|outline| DeviceOutline::new(&mut arena, outline));
        let room = arena.remaining() / size_of::<Fr>();
        let wide_values =
            if has_ready_rows { key.shape().rows() } else { Layout::of(assignment).wide_values() };
        let other = arena.take(if is_piecewise { piecewise::piece(key, room, wide_values) } else { h.len() });
        let (bitmaps, values) = held.unwrap_or((bitmaps, arena.take(arena.remaining() / size_of::<Fr>())));
        let mut plan = Self {
            assignment: assignment.clone(),
            has_ready_rows,
            tables: tables.clone(),
            witness: DeviceWitness { bitmaps, codes, values },
            outline,
            window: held.map(|_| (Source::WideValues, 0..wide_values)),
            ops: VecDeque::new(),
            host_stack: HostStack::default(),
        };
        if !has_ready_rows && held.is_none() {
            plan.ops.push_back(Op::Bitmaps);
        }
        if plan.outline.is_some() {
            plan.ops.push_back(Op::Outline);
        }
        if is_piecewise {
            plan.plan_piecewise(key, h, other);
            return plan;
        }
        plan.plan_evaluations(key, h, other);
        if !has_key {
            plan.plan_coefficients(key, h, other);
        }
        plan
    }

    /// What the scalars, and so their sum, must still be multiplied by.
    pub(super) fn scale(key: &LoadedKey) -> Scalar {
        if key.proving.lagrange_key().is_some() {
            return Scalar::ONE;
        }
        // The device's scalars are too small by a factor of 2^32, and too large by the domain's size twice: once
        // from the formula, and once from the interpolation.
        let log_domain = u64::from(key.shape().domain().ilog2());
        Scalar::from(1 << 32) * Scalar::TWO_INV.pow_vartime([2 * log_domain])
    }

    /// Leaves `b Da + a Db` in `h`. Evaluating the wide rows of A twice spares a third buffer.
    fn plan_evaluations(&mut self, key: &LoadedKey, h: Span<Fr>, other: Span<Fr>) {
        let [a, b] = self.plan_rows(key, RowTask::AAndB(h, other));
        let ntt = self.tables.ntt;
        self.plan_passes(ntt.differentiate(a, h, Finish::Multiply(b, other)));
        self.plan_passes(ntt.differentiate(b, other, Finish::Accumulate(a, h)));
        self.plan_windows(
            key,
            RowTask::AddTimes { matrix: Matrix::A, factors: other, sum: h, first_place: 0 },
        );
    }

    /// Goes on from there to the quotient's coefficients.
    fn plan_coefficients(&mut self, key: &LoadedKey, h: Span<Fr>, other: Span<Fr>) {
        let ntt = self.tables.ntt;
        self.plan_passes(ntt.interpolate(RowCodes::ALL_WIDE, h, Finish::Store));
        let [c, _] = self.plan_rows(key, RowTask::One(Matrix::C, other));
        self.plan_passes(ntt.interpolate(c, other, Finish::SubtractDerivative(h)));
    }

    fn plan_passes(&mut self, passes: Vec<Pass>) {
        self.ops.extend(passes.into_iter().map(Op::Ntt));
    }

    /// Plans a task that fills buffers, and returns the codes of its matrices.
    fn plan_rows(&mut self, key: &LoadedKey, task: RowTask) -> [RowCodes; 2] {
        if !self.has_ready_rows {
            self.ops.push_back(Op::Codes(task));
            self.plan_windows(key, task);
            return RowCodes::both(self.witness.codes);
        }
        // A comes last, so that it is still in the window when it is needed again.
        let buffers = match task {
            RowTask::AAndB(a, b) => vec![(Matrix::B, b), (Matrix::A, a)],
            RowTask::One(matrix, out) => vec![(matrix, out)],
            RowTask::AddTimes { .. } => unreachable!("that task fills no buffer"),
        };
        for (matrix, out) in buffers {
            self.ops.push_back(Op::Zero(out));
            self.plan_windows(key, RowTask::One(matrix, out));
        }
        [RowCodes::ALL_WIDE; 2]
    }

    /// Plans `task` for each window of its source, and the uploads that it needs.
    fn plan_windows(&mut self, key: &LoadedKey, task: RowTask) {
        let (source, count) = if self.has_ready_rows {
            (Source::ReadyRows(task.first_matrix()), key.shape().rows())
        } else {
            (Source::WideValues, Layout::of(&self.assignment).wide_values())
        };
        let mut windows = self.witness.windows(count);
        let holds_last = self.window == windows.last().map(|last| (source, last.clone()));
        if holds_last && matches!(task, RowTask::AddTimes { .. }) {
            windows.reverse();
        }
        for window in windows {
            let wanted = Some((source, window.clone()));
            if self.window != wanted && self.outline.is_some() {
                self.ops.push_back(Op::Compute(window.clone()));
            } else if self.window != wanted {
                let uploads = pieces(window.clone(), key.tuning.upload_values);
                self.ops.extend(uploads.map(|range| Op::Upload(source, range, window.start)));
            }
            self.window = wanted;
            self.ops.push_back(Op::Rows(task, source, window));
        }
    }

    fn ready_rows(&self) -> &Rows {
        self.assignment.rows().expect("planned only for ready rows")
    }
}

impl Phase for Quotient {
    fn is_done(&self) -> bool {
        self.ops.is_empty()
    }

    fn is_hopeless(&self, gpu: &Gpu) -> Result<bool> {
        self.outline.as_ref().map_or(Ok(false), |outline| outline.is_broken(gpu))
    }

    fn step(&mut self, context: &mut Context) -> Result<Stage> {
        let op = self.ops.pop_front().expect("a finished phase is not stepped");
        let stage = op.stage();
        let rows = || self.tables.rows.expect("the batch was checked against its key");
        let outline =
            || self.outline.as_ref().zip(self.assignment.outline()).expect("planned only for an outline");
        let gpu = context.gpu;
        let witness = self.witness;
        match op {
            Op::Bitmaps => {
                witness.bitmaps.upload(context.uploader, Stream::Compute, Layout::of(&self.assignment))?
            }
            Op::Outline => outline().0.upload(context.uploader, outline().1)?,
            Op::Compute(window) => {
                outline().0.compute(context.uploader, outline().1, window, witness.values)?
            }
            Op::Codes(task) => rows().write_codes(gpu, witness, task)?,
            Op::Upload(source, range, first) => {
                let to = witness.values.slice(range.start - first..range.end - first).bytes();
                let runs = match source {
                    Source::WideValues => WideValues(self.assignment.witness()).runs(range),
                    Source::ReadyRows(matrix) => [&self.ready_rows().of(matrix)[range], &[]],
                };
                context.uploader.send(Stream::Compute, to, &scalars(&runs))?;
            }
            Op::Rows(task, Source::WideValues, window) => rows().write_wide(gpu, witness, task, window)?,
            Op::Rows(task, Source::ReadyRows(_), window) => {
                task.take_ready(gpu, witness.values.first(window.len()), window.start)?;
            }
            Op::CodedRows(task) => rows().add_coded(gpu, witness, task)?,
            Op::Zero(buffer) => gpu.zero(buffer)?,
            Op::Ntt(pass) => pass.launch(gpu)?,
            Op::Copy { from, to } => gpu.copy(from, to)?,
            Op::Push(block) => self.host_stack.push(context.uploader, block.bytes())?,
            Op::Pop(block) => self.host_stack.pop(context.uploader, block.bytes())?,
            Op::SubtractDerivative { minuends, coefficients, first } => {
                let arguments = SubtractDerivative {
                    minuends: minuends.ptr(),
                    coefficients: coefficients.ptr(),
                    first: first as u64,
                };
                gpu.launch(kernels::SUBTRACT_DERIVATIVE, coefficients.len(), arguments)?;
            }
        }
        Ok(stage)
    }
}
