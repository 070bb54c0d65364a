//! A batch's witnesses on the device: their bitmaps and, where there is room or an outline, their wide values.

use std::sync::Arc;

use precast_groth16::{Assignment, Stage};

use crate::Result;
use crate::batch::{Context, Phase};
use crate::gpu::{Arena, Gpu, Span, Stream, Uploader};
use crate::kernels::Fr;
use crate::key::{LoadedKey, Tables};
use crate::outline::DeviceOutline;
use crate::points::scalars;
use crate::variables::{Bitmaps, Layout, WideValues, first_aux};

#[derive(Clone)]
pub(in crate::batch) struct Witnesses {
    pub(super) batch: Arc<[Assignment]>,
    pub(super) bitmaps: Bitmaps,
    pub(super) tables: Arc<Tables>,
    /// The block from which on the key's tail sums stand for the points.
    pub(super) tail_start: Option<usize>,
    /// Each witness's wide values, as far as they are read. Without these, they are uploaded for each query.
    pub(super) values: Option<Vec<Span<Fr>>>,
}

impl Witnesses {
    /// The most memory that they take for `partitions` witnesses.
    pub(in crate::batch) fn size(key: &LoadedKey, partitions: usize) -> usize {
        let shape = key.shape();
        let bitmaps = Arena::measure(|arena| Bitmaps::new(arena, shape, partitions));
        let values = Arena::measure(|arena| arena.take::<Fr>(shape.inputs() + shape.aux()));
        bitmaps + if partitions == 1 { values + DeviceOutline::most_bytes(key) } else { 0 }
    }

    /// Lays out what the witness sums read. Only a lone outline's wide values have room there.
    pub(in crate::batch) fn for_sums(
        arena: &mut Arena,
        key: &LoadedKey,
        tables: Arc<Tables>,
        batch: &[Assignment],
    ) -> Self {
        let tail_start = tail_start(key, batch);
        let outline = DeviceOutline::wanted(key, &batch[0]).filter(|_| batch.len() == 1);
        Self {
            batch: batch.into(),
            bitmaps: Bitmaps::new(arena, key.shape(), batch.len()),
            tables,
            tail_start,
            values: outline.map(|_| vec![arena.take(values_read(key, &batch[0], tail_start))]),
        }
    }

    /// Lays out all of every witness, so that the rows can read it too.
    pub(in crate::batch) fn whole(
        arena: &mut Arena,
        key: &LoadedKey,
        tables: Arc<Tables>,
        batch: &[Assignment],
    ) -> Self {
        let (bitmaps, values) = room_for_whole(arena, key, batch);
        Self {
            batch: batch.into(),
            bitmaps,
            tables,
            tail_start: tail_start(key, batch),
            values: Some(values),
        }
    }

    /// The memory that [`whole`](Self::whole) takes.
    pub(in crate::batch) fn whole_size(key: &LoadedKey, batch: &[Assignment]) -> usize {
        Arena::measure(|arena| room_for_whole(arena, key, batch))
    }

    pub(in crate::batch) fn count(&self) -> usize {
        self.batch.len()
    }

    /// The bitmaps and the wide values of one witness, if its values have room.
    pub(in crate::batch) fn of(&self, index: usize) -> Option<(Bitmaps, Span<Fr>)> {
        Some((self.bitmaps.of(index), self.values.as_ref()?[index]))
    }

    /// The phase that brings one witness to the device. An outline passes through `arena`.
    pub(in crate::batch) fn arrival(
        &self,
        mut arena: Arena,
        key: &LoadedKey,
        index: usize,
        stage: Stage,
    ) -> Box<dyn Phase> {
        let outline = DeviceOutline::wanted(key, &self.batch[index]).filter(|_| self.values.is_some());
        let outline = outline.map(|outline| DeviceOutline::new(&mut arena, outline));
        Box::new(Arrival { witnesses: self.clone(), index, outline, stage })
    }

    /// Uploads a witness as the host has it.
    pub(in crate::batch) fn upload(
        &self,
        uploader: &mut Uploader,
        stream: Stream,
        index: usize,
    ) -> Result<()> {
        let assignment = &self.batch[index];
        self.bitmaps.of(index).upload(uploader, stream, Layout::of(assignment))?;
        let Some((_, values)) = self.of(index) else { return Ok(()) };
        uploader.send(
            stream,
            values.bytes(),
            &scalars(&WideValues(assignment.witness()).runs(0..values.len())),
        )
    }
}

/// Room for every witness's bitmaps, and for all its wide values.
fn room_for_whole(arena: &mut Arena, key: &LoadedKey, batch: &[Assignment]) -> (Bitmaps, Vec<Span<Fr>>) {
    let bitmaps = Bitmaps::new(arena, key.shape(), batch.len());
    (bitmaps, batch.iter().map(|one| arena.take(Layout::of(one).wide_values())).collect())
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

/// Brings one witness to the device, in one step.
struct Arrival {
    witnesses: Witnesses,
    index: usize,
    outline: Option<DeviceOutline>,
    /// The stage that waits for it.
    stage: Stage,
}

impl Phase for Arrival {
    fn is_done(&self) -> bool {
        true
    }

    fn is_hopeless(&self, gpu: &Gpu) -> Result<bool> {
        self.outline.as_ref().map_or(Ok(false), |outline| outline.is_broken(gpu))
    }

    fn step(&mut self, context: &mut Context) -> Result<Stage> {
        let assignment = &self.witnesses.batch[self.index];
        match (&self.outline, assignment.outline(), self.witnesses.of(self.index)) {
            (Some(device), Some(outline), Some((bitmaps, values))) => {
                device.upload(context.uploader, outline)?;
                device.compute(context.uploader, outline, 0..values.len(), values)?;
                // The host fills the ring with the bitmaps while the programs run.
                bitmaps.upload(context.uploader, Stream::Compute, Layout::of(assignment))?;
            }
            _ => self.witnesses.upload(context.uploader, Stream::Compute, self.index)?,
        }
        Ok(self.stage)
    }
}
