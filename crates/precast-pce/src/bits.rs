//! The matrices' products with a vector of bits over the auxiliary variables, of which most blocks read none.

use std::ops::Range;

use blstrs::Scalar;
use precast_witness::Bitmap;
use rayon::prelude::*;

use crate::tables::Column;
use crate::{Instance, Matrix, Pce};

/// The rows that one thread takes at a time.
const CHUNK: usize = 1 << 13;

impl Pce {
    /// Adds the product of `matrix` and `bits` to `out`, from row `first` on. The inputs count as zero.
    ///
    /// # Panics
    /// Unless there is a bit for each auxiliary variable.
    pub fn add_bits(&self, bits: &Bitmap, matrix: Matrix, first: usize, out: &mut [Scalar]) {
        assert_eq!(bits.len(), self.shape.aux(), "the bits are for another circuit");
        out.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, out)| {
            let start = first + chunk * CHUNK;
            let end = start + out.len();
            let from = self.instances.partition_point(|instance| self.rows_of(instance).end <= start);
            let holders = self.instances[from..].iter().take_while(|i| (i.first_row as usize) < end);
            for instance in holders.filter(|instance| self.may_read(instance, bits)) {
                let rows = self.rows_of(instance);
                for row in rows.start.max(start)..rows.end.min(end) {
                    self.add_row(bits, instance, row - rows.start, matrix, &mut out[row - start]);
                }
            }
        });
    }

    /// The rows of each block that may read one of the set `bits`. Elsewhere every product with them is zero.
    ///
    /// # Panics
    /// Unless there is a bit for each auxiliary variable.
    pub fn rows_reading(&self, bits: &Bitmap) -> Vec<Range<usize>> {
        assert_eq!(bits.len(), self.shape.aux(), "the bits are for another circuit");
        let readers = self.instances.par_iter().filter(|instance| self.may_read(instance, bits));
        readers.map(|instance| self.rows_of(instance)).collect()
    }

    fn rows_of(&self, instance: &Instance) -> Range<usize> {
        let first = instance.first_row as usize;
        first..first + self.template_of(instance).rows as usize
    }

    /// The block's own variables are tested a word at a time, so a neighbour's bit may count too.
    fn may_read(&self, instance: &Instance, bits: &Bitmap) -> bool {
        let own = self.own_variables(instance);
        bits.words()[own.start / 64..own.end.div_ceil(64)].iter().any(|&word| word != 0)
            || self.slots_of(instance).iter().any(|&slot| is_set(bits, slot))
    }

    fn add_row(&self, bits: &Bitmap, instance: &Instance, row: usize, matrix: Matrix, sum: &mut Scalar) {
        for term in self.row_of(self.template_of(instance), row, matrix) {
            let counts = match term.decode() {
                Column::One => false,
                Column::Own(offset) => bits.get(instance.first_aux as usize + offset),
                Column::Slot(slot) => is_set(bits, self.slots[instance.first_slot as usize + slot]),
            };
            if counts {
                *sum += &self.coefficients[term.coefficient as usize];
            }
        }
    }
}

fn is_set(bits: &Bitmap, slot: u32) -> bool {
    slot & Pce::INPUT == 0 && bits.get(slot as usize)
}
