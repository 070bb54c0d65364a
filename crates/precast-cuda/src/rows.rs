//! A PCE on the device, and the products of its matrices with a witness.

use std::ops::Range;

use blstrs::Scalar;
use precast_pce::{Matrix, Pce, Shape, Term};

use crate::Result;
use crate::gpu::{Arena, Gpu, Lane, Ptr, Span, Uploader};
use crate::kernels::{self, EvaluateRows, Fr, Group, Instance, ReverseOrder};
use crate::points::scalars;
use crate::variables::{Bitmaps, first_aux};

/// A PCE's tables, with its instances grouped by template and its variables numbered as the device does.
#[derive(Clone, Copy)]
pub(crate) struct DevicePce {
    groups: Span<Group>,
    instances: Span<Instance>,
    slots: Span<u32>,
    starts: Span<u32>,
    terms: Span<Term>,
    coefficients: Span<Fr>,
}

/// A witness on the device, with those of its wide values that are in `window`.
pub(crate) struct DeviceWitness {
    pub(crate) bitmaps: Bitmaps,
    pub(crate) values: Span<Fr>,
    pub(crate) window: Range<usize>,
}

/// What to compute of the rows, and where it goes.
#[derive(Clone, Copy)]
pub(crate) struct RowTask {
    pub(crate) matrix: Matrix,
    /// Whether the constant variable counts.
    pub(crate) constants: bool,
    /// If set, each row is multiplied by its twin here and added to `out`.
    pub(crate) factors: Option<Span<Fr>>,
    /// In bit-reversed order.
    pub(crate) out: Span<Fr>,
}

impl RowTask {
    /// `matrix` times the witness.
    pub(crate) fn whole(matrix: Matrix, out: Span<Fr>) -> Self {
        Self { matrix, constants: true, factors: None, out }
    }
}

impl DevicePce {
    pub(crate) fn new(arena: &mut Arena, pce: &Pce) -> Self {
        Self {
            groups: arena.take(pce.templates().len()),
            instances: arena.take(pce.instances().len()),
            slots: arena.take(pce.slots().len()),
            starts: arena.take(pce.starts().len()),
            terms: arena.take(pce.terms().len()),
            coefficients: arena.take(pce.coefficients().len()),
        }
    }

    pub(crate) fn upload(&self, uploader: &mut Uploader, pce: &Pce) -> Result<()> {
        let first_aux = first_aux(pce.shape().inputs()) as u32;
        let mut uses = vec![Vec::new(); pce.templates().len()];
        for instance in pce.instances() {
            uses[instance.template as usize].push(Instance {
                first_row: instance.first_row,
                first_variable: first_aux + instance.first_aux,
                first_slot: instance.first_slot,
            });
        }
        // A group with no rows shares its first thread with the next, which is the one that a search finds.
        let (mut groups, mut first_thread, mut first_instance) = (Vec::new(), 0, 0);
        for (template, uses) in pce.templates().iter().zip(&uses) {
            let instances = uses.len() as u32;
            groups.push(Group { first_thread, first_row: template.first_row, first_instance, instances });
            first_thread += template.rows * instances;
            first_instance += instances;
        }
        let variable =
            |&slot: &u32| if slot & Pce::INPUT == 0 { first_aux + slot } else { slot ^ Pce::INPUT };
        uploader.copy(self.groups, &groups)?;
        uploader.copy(self.instances, &uses.concat())?;
        uploader.copy(self.slots, &pce.slots().iter().map(variable).collect::<Vec<_>>())?;
        uploader.copy(self.starts, pce.starts())?;
        uploader.copy(self.terms, pce.terms())?;
        uploader.send(Lane::Compute, self.coefficients.bytes(), &scalars(&[pce.coefficients()]))
    }

    /// Does `task`. A window after the first adds its values' share to what is there.
    pub(crate) fn evaluate(
        &self,
        gpu: &Gpu,
        shape: &Shape,
        witness: &DeviceWitness,
        task: RowTask,
    ) -> Result<()> {
        let RowTask { matrix, constants, factors, out } = task;
        let arguments = EvaluateRows {
            groups: self.groups.ptr(),
            instances: self.instances.ptr(),
            slots: self.slots.ptr(),
            starts: self.starts.ptr(),
            terms: self.terms.ptr(),
            coefficients: self.coefficients.ptr(),
            bits: witness.bitmaps.bits.ptr(),
            wide: witness.bitmaps.wide(0),
            values: witness.values.ptr(),
            factors: factors.map_or(Ptr::NULL, Span::ptr),
            out: out.ptr(),
            first_value: witness.window.start as u32,
            end_value: witness.window.end as u32,
            group_count: self.groups.len() as u32,
            rows: shape.rows() as u32,
            log_domain: out.len().ilog2(),
            matrix: matrix as u32,
            constants: constants.into(),
        };
        gpu.launch(kernels::EVALUATE_ROWS, out.len(), arguments)
    }
}

/// Uploads a `range` of rows that the host evaluated. The last range also pads them and reverses their order.
pub(crate) fn upload_ready(
    uploader: &mut Uploader,
    rows: &[Scalar],
    range: Range<usize>,
    out: Span<Fr>,
) -> Result<()> {
    uploader.send(Lane::Compute, out.slice(range.clone()).bytes(), &scalars(&[&rows[range.clone()]]))?;
    if range.end < rows.len() {
        return Ok(());
    }
    uploader.gpu().zero(out.skip(rows.len()))?;
    let arguments = ReverseOrder { data: out.ptr(), log_domain: out.len().ilog2().into() };
    uploader.gpu().launch(kernels::REVERSE_ORDER, out.len(), arguments)
}
