//! A PCE's tables before they are sealed, and what is derived from them.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use blstrs::Scalar;
use precast_witness::Bitmap;
use rayon::prelude::*;

use crate::system::Counts;
use crate::{Density, Instance, Matrix, Pce, PceError, Shape, Template, Term};

/// Every count stays below this, which leaves an index's top bit free to mark it.
pub(crate) const LIMIT: usize = 1 << 31;

/// The fields of a [`Pce`] that a recording or a file gives.
#[derive(Default)]
pub(crate) struct Tables {
    pub(crate) coefficients: Vec<Scalar>,
    pub(crate) terms: Vec<Term>,
    pub(crate) starts: Vec<u32>,
    pub(crate) templates: Vec<Template>,
    pub(crate) instances: Vec<Instance>,
    pub(crate) slots: Vec<u32>,
}

impl Tables {
    /// The rows that the instances cover.
    pub(crate) fn rows(&self) -> usize {
        let end = |last: &Instance| last.first_row + self.templates[last.template as usize].rows;
        self.instances.last().map_or(0, end) as usize
    }

    /// Replaces the instances, which use `once` variables, by `times` copies with variables of their own.
    pub(crate) fn repeat(&mut self, once: Counts, times: usize) -> Result<Counts, PceError> {
        let rows = self.rows();
        let inputs = once.inputs - 1;
        let sizes =
            [("rows", rows), ("inputs", inputs), ("variables", once.aux), ("slots", self.slots.len())];
        if let Some((what, _)) = sizes.into_iter().find(|(_, size)| size.saturating_mul(times) >= LIMIT) {
            return Err(PceError::TooLarge(what));
        }
        let instances = std::mem::take(&mut self.instances);
        let slots = std::mem::take(&mut self.slots);
        for copy in (0..times).take_while(|_| rows > 0) {
            let [row, input, aux, slot] = sizes.map(|(_, size)| (copy * size) as u32);
            self.instances.extend(instances.iter().map(|instance| Instance {
                template: instance.template,
                first_row: instance.first_row + row,
                first_aux: instance.first_aux + aux,
                first_slot: instance.first_slot + slot,
            }));
            self.slots.extend(slots.iter().map(|&v| v + if v & Pce::INPUT == 0 { aux } else { input }));
        }
        Ok(Counts { inputs: 1 + inputs * times, aux: once.aux * times })
    }

    /// Seals tables whose indices are all in range.
    pub(crate) fn into_pce(self, counts: Counts) -> Pce {
        let rows = self.rows();
        let Self { coefficients, terms, starts, templates, instances, slots } = self;
        let blank = || Density::new(Bitmap::default(), Bitmap::default());
        let shape = Arc::new(Shape { rows, a: blank(), b: blank() });
        let mut pce = Pce { shape, coefficients, terms, starts, templates, instances, slots };
        pce.terms.shrink_to_fit();
        pce.starts.shrink_to_fit();
        pce.slots.shrink_to_fit();
        let (a, b) = rayon::join(|| pce.density(&[Matrix::A], counts), || pce.density(&[Matrix::B], counts));
        Pce { shape: Arc::new(Shape { rows, a, b }), ..pce }
    }
}

/// What a term's column means.
pub(crate) enum Column {
    One,
    Slot(usize),
    Own(usize),
}

impl Term {
    #[inline]
    pub(crate) fn decode(self) -> Column {
        match self.column {
            own @ ..Self::SLOT => Column::Own(own as usize),
            Self::ONE => Column::One,
            slot => Column::Slot((slot - Self::SLOT) as usize),
        }
    }
}

impl Template {
    /// Its entries of [`Pce::starts`], with the one that ends its last row.
    pub(crate) fn starts(&self) -> RangeInclusive<usize> {
        3 * self.first_row as usize..=3 * (self.first_row as usize + self.rows as usize)
    }
}

/// The columns that a template uses in some matrices.
pub(crate) struct Used {
    one: bool,
    slots: Bitmap,
    pub(crate) own: Bitmap,
}

impl Pce {
    /// The heap memory that the tables and densities take.
    pub fn size_in_bytes(&self) -> usize {
        let bitmaps = [self.shape.a(), self.shape.b()].into_iter().flat_map(|d| [d.inputs(), d.aux()]);
        bitmaps.map(|bitmap| size_of_val(bitmap.bits().words()) + size_of_val(bitmap.ranks())).sum::<usize>()
            + size_of_val(self.coefficients())
            + size_of_val(self.terms())
            + size_of_val(self.starts())
            + size_of_val(self.templates())
            + size_of_val(self.instances())
            + size_of_val(self.slots())
    }

    /// The first auxiliary variable that has no non-zero coefficient in any matrix.
    pub fn first_unconstrained(&self) -> Option<usize> {
        let counts = Counts { inputs: self.shape.inputs(), aux: self.shape.aux() };
        let used = self.density(&Matrix::ALL, counts).aux;
        (used.count() < counts.aux).then(|| (0..counts.aux).find(|&i| !used.bits().get(i)))?
    }

    pub(crate) fn template_of(&self, instance: &Instance) -> &Template {
        &self.templates[instance.template as usize]
    }

    /// The auxiliary variables that an instance owns.
    pub(crate) fn own_variables(&self, instance: &Instance) -> Range<usize> {
        let first = instance.first_aux as usize;
        first..first + self.template_of(instance).aux as usize
    }

    pub(crate) fn slots_of(&self, instance: &Instance) -> &[u32] {
        &self.slots[instance.first_slot as usize..][..self.template_of(instance).slots as usize]
    }

    /// One matrix's terms in row `row` of a template.
    #[inline]
    pub(crate) fn row_of(&self, template: &Template, row: usize, matrix: Matrix) -> &[Term] {
        let i = 3 * (template.first_row as usize + row) + matrix as usize;
        &self.terms[self.starts[i] as usize..self.starts[i + 1] as usize]
    }

    /// The variables that any of `matrices` uses. Each template is read once, however often it occurs.
    fn density(&self, matrices: &[Matrix], counts: Counts) -> Density {
        let used: Vec<_> = self.templates.par_iter().map(|template| self.used(template, matrices)).collect();
        let mut inputs = Bitmap::zeros(counts.inputs);
        let mut aux = Bitmap::default();
        for instance in &self.instances {
            pad(&mut aux, instance.first_aux as usize);
            aux.append(&used[instance.template as usize].own);
        }
        pad(&mut aux, counts.aux);
        for instance in &self.instances {
            let used = &used[instance.template as usize];
            let slots = self.slots_of(instance);
            for variable in used.slots.ones().map(|slot| slots[slot]).chain(used.one.then_some(Self::INPUT)) {
                let bitmap = if variable & Self::INPUT == 0 { &mut aux } else { &mut inputs };
                bitmap.set((variable & !Self::INPUT) as usize);
            }
        }
        Density::new(inputs, aux)
    }

    pub(crate) fn used(&self, template: &Template, matrices: &[Matrix]) -> Used {
        let slots = Bitmap::zeros(template.slots as usize);
        let own = Bitmap::zeros(template.aux as usize);
        let mut used = Used { one: false, slots, own };
        for row in 0..template.rows as usize {
            for term in matrices.iter().flat_map(|&matrix| self.row_of(template, row, matrix)) {
                match term.decode() {
                    Column::One => used.one = true,
                    Column::Slot(slot) => used.slots.set(slot),
                    Column::Own(offset) => used.own.set(offset),
                }
            }
        }
        used
    }
}

impl std::fmt::Debug for Pce {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pce")
            .field("rows", &self.shape.rows())
            .field("templates", &self.templates.len())
            .field("instances", &self.instances.len())
            .field("terms", &self.terms.len())
            .field("slots", &self.slots.len())
            .field("coefficients", &self.coefficients.len())
            .finish()
    }
}

/// Appends clear bits until there are `len`.
pub(crate) fn pad(bitmap: &mut Bitmap, len: usize) {
    while bitmap.len() < len {
        bitmap.push(0, (len - bitmap.len()).min(64) as u32);
    }
}
