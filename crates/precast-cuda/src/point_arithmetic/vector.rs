//! Points that stay on the device from one step to the next.

use blstrs::{G1Projective as G1, G2Projective as G2, Scalar};
use parking_lot::MutexGuard;
use precast_groth16::{Multiples, PointSums, PointVector, ProverError, Transforms};

use super::{Worker, multiples, transform};
use crate::Result;
use crate::gpu::{Arena, Span};
use crate::kernels::{self, AddRows, Encode, Kernel};
use crate::points::{Affine, Curve, Xyzz, normalize};

/// What an upload takes beside its points.
const UPLOAD_SLACK: usize = 1 << 10;

/// A curve whose points can be added by the row.
pub(super) trait Summable: Curve {
    const ADD_ROWS: Kernel<AddRows>;
}

impl Summable for G1 {
    const ADD_ROWS: Kernel<AddRows> = kernels::ADD_ROWS_G1;
}

impl Summable for G2 {
    const ADD_ROWS: Kernel<AddRows> = kernels::ADD_ROWS_G2;
}

/// It keeps its worker until it is dropped.
pub(super) struct Vector<'a, C: Curve> {
    pub(super) worker: MutexGuard<'a, Worker>,
    pub(super) points: Span<Xyzz<C>>,
    /// The rest of the worker's memory, which each step uses anew.
    pub(super) scratch: Arena,
}

impl<'a, C: Curve> Vector<'a, C> {
    /// `len` points at infinity.
    pub(super) fn new(worker: MutexGuard<'a, Worker>, len: usize) -> Result<Self> {
        let mut scratch = worker.memory.arena();
        let points = scratch.take(len);
        worker.uploader.gpu().zero(points)?;
        Ok(Self { worker, points, scratch })
    }

    fn encoded_bytes(&self) -> usize {
        self.points.len() * size_of::<Affine<C>>()
    }
}

impl<C: Summable> PointSums for Vector<'_, C> {
    fn add(&mut self, rows: &[u8]) -> Result<()> {
        let row_bytes = self.encoded_bytes();
        if !rows.len().is_multiple_of(row_bytes) {
            return Err(ProverError::Misuse("a row needs a point for every sum"));
        }
        if rows.is_empty() {
            return Ok(());
        }
        for rows in rows.chunks((self.scratch.remaining() - UPLOAD_SLACK) / row_bytes * row_bytes) {
            let arguments = AddRows {
                points: self.worker.upload::<C>(&mut self.scratch.clone(), rows)?.ptr(),
                sums: self.points.ptr(),
                rows: (rows.len() / row_bytes) as u32,
                row_length: self.points.len() as u32,
            };
            self.worker.uploader.gpu().launch(C::ADD_ROWS, self.points.len(), arguments)?;
        }
        Ok(())
    }

    fn store(&mut self, out: &mut [u8]) -> Result<()> {
        if out.len() != self.encoded_bytes() {
            return Err(ProverError::Misuse("the output must hold every point"));
        }
        let mut scratch = self.scratch;
        let affine = scratch.take(self.points.len());
        let gpu = self.worker.uploader.gpu();
        normalize::<C>(gpu, self.points, affine)?;
        gpu.launch(C::ENCODE, affine.len(), Encode { points: affine.ptr() })?;
        gpu.drain()?;
        self.worker.uploader.receive(affine.bytes(), out)?;
        // A faulty card that is caught here costs a piece. In a work file it would cost the whole derivation.
        self.worker.decode::<C>(&mut scratch, affine, "the GPU computed a point that is not on the curve")
    }
}

impl PointVector for Vector<'_, G1> {
    fn multiply(&mut self, scalars: &[Scalar]) -> Result<()> {
        transform::multiply_each(self, scalars)
    }

    fn transform(&mut self, transforms: Transforms) -> Result<()> {
        transform::run(self, transforms)
    }

    fn add_multiples(&mut self, multiples: Multiples) -> Result<()> {
        multiples::add(self, multiples)
    }
}
