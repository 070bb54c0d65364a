//! The products of a circuit's matrices with a witness, on the device.
//!
//! A row whose value is a small integer is kept as a code of four bits, two matrices to a byte. Only the other
//! rows, which are wide, are written out as scalars.

mod plan;
#[cfg(feature = "conformance")]
mod read_back;

use std::ops::Range;

use blstrs::Scalar;
pub(crate) use plan::{Form, RowPlan};
use precast_pce::{Matrix, Pce, Term};

use crate::Result;
use crate::gpu::{Arena, Gpu, Span, Stream, Uploader};
use crate::kernels::{
    self, CODES, Circuit, CodeRows, CodedRows, Fr, Instance, LongGroup, LongRows, Ptr, ReadyRows, RowCodes,
    RowSink, ShortRows, WideShare, ZERO_CODE,
};
use crate::points::scalars;
use crate::variables::{self, Bitmaps, first_aux};

/// The value of each code. The first code, that of -8, also marks a wide row.
pub(crate) fn small_values() -> [Scalar; CODES] {
    std::array::from_fn(|code| Scalar::from(code as u64) - Scalar::from(ZERO_CODE))
}

impl RowCodes {
    /// Stands for rows that are all in a buffer of scalars.
    pub(crate) const ALL_WIDE: Self = Self { bytes: Ptr::NULL, shift: 0 };

    /// The codes of a task's first matrix, and those of its second.
    pub(crate) fn both(bytes: Span<u8>) -> [Self; 2] {
        [0, 4].map(|shift| Self { bytes: bytes.ptr(), shift })
    }
}

/// Which rows to compute, and where the wide ones go. Buffers are in bit-reversed order.
#[derive(Clone, Copy)]
pub(crate) enum RowTask {
    One(Matrix, Span<Fr>),
    /// A into the first buffer, and B into the second.
    AAndB(Span<Fr>, Span<Fr>),
    /// Multiplies each wide row by its twin in `factors`, and adds it to `sum`. That holds the places of the
    /// domain from `first_place` on, and the rows of other places are left out.
    AddTimes {
        matrix: Matrix,
        factors: Span<Fr>,
        sum: Span<Fr>,
        first_place: usize,
    },
}

impl RowTask {
    pub(crate) fn first_matrix(self) -> Matrix {
        match self {
            Self::One(matrix, _) | Self::AddTimes { matrix, .. } => matrix,
            Self::AAndB(..) => Matrix::A,
        }
    }

    fn sink(self) -> RowSink {
        let whole = |buffer: Span<Fr>| RowSink {
            first: buffer.ptr(),
            second: Ptr::NULL,
            factors: Ptr::NULL,
            first_place: 0,
            places: buffer.len() as u32,
            log_domain: buffer.len().ilog2().into(),
        };
        match self {
            Self::One(_, out) => whole(out),
            Self::AAndB(a, b) => RowSink { second: b.ptr(), ..whole(a) },
            Self::AddTimes { factors, sum, first_place, .. } => RowSink {
                first: sum.ptr(),
                factors: factors.skip(first_place).ptr(),
                first_place: first_place as u32,
                places: sum.len() as u32,
                ..whole(factors)
            },
        }
    }

    /// Does the task, which is of one matrix, for `rows` that the host evaluated. They start at `first_row`.
    pub(crate) fn take_ready(self, gpu: &Gpu, rows: Span<Fr>, first_row: usize) -> Result<()> {
        let arguments = ReadyRows { sink: self.sink(), rows: rows.ptr(), first_row: first_row as u64 };
        gpu.launch(kernels::READY_ROWS, rows.len(), arguments)
    }
}

/// Room on the device for a witness, and for the codes of its rows.
#[derive(Clone, Copy)]
pub(crate) struct DeviceWitness {
    pub(crate) bitmaps: Bitmaps,
    /// A byte for each row of the domain.
    pub(crate) codes: Span<u8>,
    /// A window of its wide values.
    pub(crate) values: Span<Fr>,
}

impl DeviceWitness {
    /// Cuts `count` values into windows. Only the first may be short, so the last is the best one to keep.
    pub(crate) fn windows(&self, count: usize) -> Vec<Range<usize>> {
        let len = self.values.len();
        (0..count.div_ceil(len)).rev().map(|i| count.saturating_sub((i + 1) * len)..count - i * len).collect()
    }
}

/// A [`RowPlan`] on the device.
#[derive(Clone, Copy)]
pub(crate) struct RowTables {
    instances: Span<Instance>,
    landmarks: Span<u32>,
    slots: Span<u32>,
    starts: Span<u32>,
    terms: Span<Term>,
    coefficients: Span<Fr>,
    centre: Span<u64>,
    long_groups: Span<LongGroup>,
    long_rows: Span<u32>,
    long_uses: Span<u32>,
    long_count: usize,
    rows: u32,
    sides_per_row: u32,
}

impl RowTables {
    pub(crate) fn new(arena: &mut Arena, plan: &RowPlan) -> Self {
        let shape = plan.pce.shape();
        Self {
            instances: arena.take(plan.instances.len()),
            landmarks: arena.take(plan.landmarks.len()),
            slots: arena.take(plan.pce.slots().len()),
            starts: arena.take(plan.starts.len()),
            terms: arena.take(plan.terms.len()),
            coefficients: arena.take(plan.coefficients.len()),
            centre: arena.take(if plan.centre.is_some() { variables::words(shape) } else { 0 }),
            long_groups: arena.take(plan.long_groups.len()),
            long_rows: arena.take(plan.long_rows.len()),
            long_uses: arena.take(plan.long_uses.len()),
            long_count: plan.long_count as usize,
            rows: shape.rows() as u32,
            sides_per_row: plan.matrices.len() as u32,
        }
    }

    pub(crate) fn upload(&self, uploader: &mut Uploader, plan: &RowPlan) -> Result<()> {
        let first_aux = first_aux(plan.pce.shape().inputs());
        let variable =
            |&slot: &u32| if slot & Pce::INPUT == 0 { first_aux as u32 + slot } else { slot ^ Pce::INPUT };
        uploader.copy(self.instances, &plan.instances)?;
        uploader.copy(self.landmarks, &plan.landmarks)?;
        uploader.copy(self.slots, &plan.pce.slots().iter().map(variable).collect::<Vec<_>>())?;
        uploader.copy(self.starts, &plan.starts)?;
        uploader.copy(self.terms, &plan.terms)?;
        uploader.send(Stream::Compute, self.coefficients.bytes(), &scalars(&[&plan.coefficients]))?;
        if let Some(centre) = &plan.centre {
            uploader.gpu().zero(self.centre)?;
            uploader.copy(self.centre.skip(first_aux / 64), centre.words())?;
        }
        uploader.copy(self.long_groups, &plan.long_groups)?;
        uploader.copy(self.long_rows, &plan.long_rows)?;
        uploader.copy(self.long_uses, &plan.long_uses)
    }

    /// Writes the codes of the task's matrices. This needs only the witness's bitmaps.
    pub(crate) fn write_codes(&self, gpu: &Gpu, witness: DeviceWitness, task: RowTask) -> Result<()> {
        let arguments = CodeRows { circuit: self.circuit(witness, task), codes: witness.codes.ptr() };
        gpu.launch(kernels::CODE_ROWS, witness.codes.len(), arguments)
    }

    /// Does `task` for the rows whose codes say that they are wide, with the wide values in `window`.
    ///
    /// The window that starts at 0 overwrites the rows, so it must come first. The others add their shares.
    /// [`RowTask::AddTimes`] only ever adds, and takes its windows in any order.
    pub(crate) fn write_wide(
        &self,
        gpu: &Gpu,
        witness: DeviceWitness,
        task: RowTask,
        window: Range<usize>,
    ) -> Result<()> {
        let share = WideShare {
            circuit: self.circuit(witness, task),
            sink: task.sink(),
            values: witness.values.ptr(),
            first_value: window.start as u32,
            end_value: window.end as u32,
        };
        let long = LongRows {
            share,
            groups: self.long_groups.ptr(),
            rows: self.long_rows.ptr(),
            uses: self.long_uses.ptr(),
            group_count: self.long_groups.len() as u64,
        };
        gpu.launch(
            kernels::SHORT_ROWS,
            witness.codes.len(),
            ShortRows { share, codes: witness.codes.ptr() },
        )?;
        gpu.launch(kernels::LONG_ROWS, self.long_count, long)
    }

    /// Does a [`RowTask::AddTimes`] for the rows that are not wide.
    pub(crate) fn add_coded(&self, gpu: &Gpu, witness: DeviceWitness, task: RowTask) -> Result<()> {
        let sink = task.sink();
        let [codes, _] = RowCodes::both(witness.codes);
        // The first coefficients are the values of the codes.
        let arguments = CodedRows { sink, codes, small_values: self.coefficients.ptr() };
        gpu.launch(kernels::CODED_ROWS, sink.places as usize, arguments)
    }

    fn circuit(&self, witness: DeviceWitness, task: RowTask) -> Circuit {
        Circuit {
            instances: self.instances.ptr(),
            landmarks: self.landmarks.ptr(),
            slots: self.slots.ptr(),
            starts: self.starts.ptr(),
            terms: self.terms.ptr(),
            coefficients: self.coefficients.ptr(),
            centre: self.centre.ptr(),
            bits: witness.bitmaps.bits.ptr(),
            wide: witness.bitmaps.wide(),
            rows: self.rows,
            sides_per_row: self.sides_per_row,
            first_side: task.first_matrix() as u32,
            sides: if let RowTask::AAndB(..) = task { 2 } else { 1 },
        }
    }
}
