//! What the sums over all queries share: the witnesses' bitmaps and, for an outline, its wide values.

use std::sync::Arc;

use precast_groth16::{Assignment, Stage};

use crate::Result;
use crate::batch::{Context, Phase};
use crate::gpu::{Arena, Span};
use crate::kernels::Fr;
use crate::key::{LoadedKey, Tables};
use crate::outline::DeviceOutline;
use crate::variables::{Bitmaps, Layout, first_aux};

#[derive(Clone)]
pub(in crate::batch) struct Witnesses {
    pub(super) batch: Arc<[Assignment]>,
    pub(super) bitmaps: Bitmaps,
    pub(super) tables: Arc<Tables>,
    /// The block from which on the key's tail sums stand for the points.
    pub(super) tail_start: Option<usize>,
    /// The wide values of a lone outline, as far as any query reads them. Other witnesses' are uploaded for each.
    pub(super) values: Option<Span<Fr>>,
}

impl Witnesses {
    /// The most memory that they take for `partitions` witnesses.
    pub(in crate::batch) fn size(key: &LoadedKey, partitions: usize) -> usize {
        let shape = key.shape();
        let bitmaps = Arena::measure(|arena| Bitmaps::new(arena, shape, partitions));
        let values = Arena::measure(|arena| arena.take::<Fr>(shape.inputs() + shape.aux()));
        bitmaps + if partitions == 1 { values + DeviceOutline::most_bytes(key) } else { 0 }
    }

    /// Lays them out, and returns the phase that brings them to the device.
    pub(in crate::batch) fn new(
        arena: &mut Arena,
        key: &LoadedKey,
        tables: Arc<Tables>,
        batch: &[Assignment],
    ) -> (Self, Box<dyn Phase>) {
        let tail_start = tail_start(key, batch);
        let outline = DeviceOutline::wanted(key, &batch[0]).filter(|_| batch.len() == 1);
        let witnesses = Self {
            batch: batch.into(),
            bitmaps: Bitmaps::new(arena, key.shape(), batch.len()),
            tables,
            tail_start,
            values: outline.map(|_| arena.take(values_read(key, &batch[0], tail_start))),
        };
        let outline = outline.map(|outline| DeviceOutline::new(arena, outline));
        (witnesses.clone(), Box::new(Upload { witnesses, outline, next: 0 }))
    }
}

/// The first block with a row of tail sums from which on every witness repeats itself. B1 has no such sums.
fn tail_start(key: &LoadedKey, batch: &[Assignment]) -> Option<usize> {
    let tail = key.tail()?;
    let start = |assignment: &Assignment| match assignment.outline() {
        Some(outline) => tail.start_of_outline(outline),
        None => tail.start(assignment.witness()),
    };
    batch.iter().try_fold(0, |latest, assignment| Some(start(assignment)?.max(latest)))
}

/// The wide values up to the last that a query reads.
fn values_read(key: &LoadedKey, assignment: &Assignment, tail_start: Option<usize>) -> usize {
    let layout = Layout::of(assignment);
    match key.tail().zip(tail_start).filter(|_| !assignment.needs_b1()) {
        Some((tail, start)) => layout.rank(first_aux(key.shape().inputs()) + (start + 1) * tail.block_aux()),
        None => layout.wide_values(),
    }
}

/// One witness a step.
struct Upload {
    witnesses: Witnesses,
    outline: Option<DeviceOutline>,
    next: usize,
}

impl Phase for Upload {
    fn is_done(&self) -> bool {
        self.next == self.witnesses.batch.len()
    }

    fn step(&mut self, context: &mut Context) -> Result<Stage> {
        let assignment = &self.witnesses.batch[self.next];
        self.witnesses.bitmaps.upload(context.uploader, self.next, Layout::of(assignment))?;
        self.next += 1;
        let (Some(device), Some(outline), Some(values)) =
            (&self.outline, assignment.outline(), self.witnesses.values)
        else {
            return Ok(Stage::MsmBits);
        };
        device.upload(context.uploader, outline)?;
        device.compute(context.uploader, outline, 0..values.len(), values)?;
        Ok(Stage::MsmWide)
    }
}
