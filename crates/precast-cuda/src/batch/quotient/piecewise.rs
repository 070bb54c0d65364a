//! The quotient on a card that has no room for the second buffer.
//!
//! Every transform then runs in `h`. What must outlast the next one is cut into pieces: the first stays on the
//! device, and the others wait on the host.

use std::ops::Range;

use precast_pce::Matrix;

use super::{Op, Quotient};
use crate::gpu::Span;
use crate::kernels::{Fr, RowCodes};
use crate::key::LoadedKey;
use crate::ntt::Finish;
use crate::range::pieces;
use crate::rows::RowTask;

/// The scalars that one step copies to or from the host. A piece is a whole number of such blocks.
fn block(key: &LoadedKey) -> usize {
    key.shape().domain().div_ceil(32)
}

/// The fewest scalars in a piece. The rows are evaluated again for each piece.
pub(super) fn least_piece(key: &LoadedKey) -> usize {
    key.shape().domain().div_ceil(4)
}

/// The scalars in a piece, where it shares `room` for so many with the window on a witness's `wide_values`.
pub(super) fn piece(key: &LoadedKey, room: usize, wide_values: usize) -> usize {
    let window = (room / 3).min(wide_values).max(Quotient::least_window(key));
    let most = key.shape().domain().div_ceil(2);
    (room.saturating_sub(window) / block(key) * block(key)).clamp(least_piece(key), most)
}

impl Quotient {
    /// Leaves the scalars in `h`, with `spare` as the room for one piece.
    pub(super) fn plan_piecewise(&mut self, key: &LoadedKey, h: Span<Fr>, spare: Span<Fr>) {
        let all: Vec<_> = pieces(0..h.len(), spare.len()).collect();

        self.plan_derivative(key, Matrix::A, h);
        self.plan_codes(Matrix::B, h);
        for piece in all.iter().rev() {
            self.ops.push_back(Op::Zero(spare));
            self.plan_product(key, Matrix::B, h, spare, piece);
            self.plan_push(key, spare, piece);
        }

        self.plan_derivative(key, Matrix::B, h);
        self.plan_codes(Matrix::A, h);
        for piece in &all {
            self.plan_pop(key, spare, piece);
            self.plan_product(key, Matrix::A, h, spare, piece);
            self.ops.push_back(Op::Copy { from: spare.first(piece.len()), to: h.slice(piece.clone()) });
        }

        if key.proving.lagrange_key().is_none() {
            self.plan_coefficients_piecewise(key, h, spare, &all);
        }
    }

    /// Goes on from `b Da + a Db` to the quotient's coefficients.
    fn plan_coefficients_piecewise(
        &mut self,
        key: &LoadedKey,
        h: Span<Fr>,
        spare: Span<Fr>,
        all: &[Range<usize>],
    ) {
        let ntt = self.tables.ntt;
        self.plan_passes(ntt.interpolate(RowCodes::ALL_WIDE, h, Finish::Store));
        for piece in all.iter().rev() {
            self.ops.push_back(Op::Copy { from: h.slice(piece.clone()), to: spare });
            self.plan_push(key, spare, piece);
        }
        let [c, _] = self.plan_rows(key, RowTask::One(Matrix::C, h));
        self.plan_passes(ntt.interpolate(c, h, Finish::Store));
        for piece in all {
            self.plan_pop(key, spare, piece);
            let coefficients = h.slice(piece.clone());
            self.ops.push_back(Op::SubtractDerivative { minuends: spare, coefficients, first: piece.start });
        }
    }

    /// Leaves the derivative of a matrix's rows in `h`.
    fn plan_derivative(&mut self, key: &LoadedKey, matrix: Matrix, h: Span<Fr>) {
        let [codes, _] = self.plan_rows(key, RowTask::One(matrix, h));
        self.plan_passes(self.tables.ntt.differentiate(codes, h, Finish::Store));
    }

    fn plan_codes(&mut self, matrix: Matrix, h: Span<Fr>) {
        if !self.has_ready_rows {
            self.ops.push_back(Op::Codes(RowTask::One(matrix, h)));
        }
    }

    /// Adds a piece of the matrix's rows, times that piece of `factors`, to `spare`.
    fn plan_product(
        &mut self,
        key: &LoadedKey,
        matrix: Matrix,
        factors: Span<Fr>,
        spare: Span<Fr>,
        piece: &Range<usize>,
    ) {
        let task =
            RowTask::AddTimes { matrix, factors, sum: spare.first(piece.len()), first_place: piece.start };
        self.plan_windows(key, task);
        if !self.has_ready_rows {
            self.ops.push_back(Op::CodedRows(task));
        }
    }

    /// Moves a piece from `spare` to the host, unless it is the first.
    fn plan_push(&mut self, key: &LoadedKey, spare: Span<Fr>, piece: &Range<usize>) {
        self.ops.extend(blocks_for_host(key, spare, piece).into_iter().rev().map(Op::Push));
    }

    /// Brings it back.
    fn plan_pop(&mut self, key: &LoadedKey, spare: Span<Fr>, piece: &Range<usize>) {
        self.ops.extend(blocks_for_host(key, spare, piece).into_iter().map(Op::Pop));
    }
}

fn blocks_for_host(key: &LoadedKey, spare: Span<Fr>, piece: &Range<usize>) -> Vec<Span<Fr>> {
    let len = if piece.start == 0 { 0 } else { piece.len() };
    pieces(0..len, block(key)).map(|block| spare.slice(block)).collect()
}
