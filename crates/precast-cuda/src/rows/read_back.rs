//! Rows as plain vectors on the host, for checks of the kernels.

use blstrs::Scalar;
use precast_pce::Matrix;
use precast_witness::Witness;

use super::{DeviceWitness, RowPlan, RowTables, RowTask, small_values};
use crate::Result;
use crate::gpu::{Arena, Buffer, Stream, Uploader};
use crate::points::{scalar, scalars};
use crate::variables::{Bitmaps, WideValues};

impl RowPlan {
    /// The rows of `matrix` over the whole domain, in natural order. The device holds `window_len` wide values
    /// at a time.
    pub(crate) fn read_back(
        &self,
        uploader: &mut Uploader,
        witness: &Witness,
        matrix: Matrix,
        window_len: usize,
    ) -> Result<Vec<Scalar>> {
        let shape = self.pce.shape();
        let lay_out = |arena: &mut Arena| {
            let bitmaps = Bitmaps::new(arena, shape, 1);
            let room =
                DeviceWitness { bitmaps, codes: arena.take(shape.domain()), values: arena.take(window_len) };
            (RowTables::new(arena, self), room, arena.take(shape.domain()))
        };
        let gpu = uploader.gpu().clone();
        let memory = Buffer::new(&gpu, Arena::measure(lay_out))?;
        let (tables, room, out) = lay_out(&mut memory.arena());
        let task = RowTask::One(matrix, out);
        tables.upload(uploader, self)?;
        room.bitmaps.upload(uploader, Stream::Compute, witness)?;
        tables.write_codes(&gpu, room, task)?;
        let values = WideValues(witness);
        for window in room.windows(values.len()) {
            let to = room.values.first(window.len()).bytes();
            uploader.send(Stream::Compute, to, &scalars(&values.runs(window.clone())))?;
            tables.write_wide(&gpu, room, task, window)?;
        }

        let small = small_values();
        let wide = gpu.download(out)?;
        let shift = usize::BITS - shape.domain().ilog2();
        let value = |(row, byte): (usize, u8)| match byte % 16 {
            0 => scalar(wide[row.reverse_bits().checked_shr(shift).unwrap_or(0)]),
            code => small[usize::from(code)],
        };
        Ok(gpu.download(room.codes)?.into_iter().enumerate().map(value).collect())
    }
}
