//! Stores each distinct block, and each distinct coefficient, once.

use std::ops::Range;

use blst::blst_fr;
use blstrs::Scalar;
use bytemuck::cast_slice;
use ff::Field;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::tables::{LIMIT, Tables};
use crate::{Instance, Pce, PceError, Template, Term};

/// The next rows of a circuit.
pub(crate) struct Block<'a> {
    /// The variables that were allocated along with them.
    pub(crate) aux: Range<usize>,
    /// The number of terms in each matrix of each row.
    pub(crate) lengths: &'a [u32],
    /// The terms, with the circuit's own columns, written as slots are.
    pub(crate) terms: &'a mut [Term],
}

/// Tables under construction, with the indices that find repeats.
pub(crate) struct Library {
    tables: Tables,
    /// Keyed by Montgomery limbs, which need no conversion.
    coefficients: FxHashMap<[u64; 4], u32>,
    /// The templates that have each hash.
    templates: FxHashMap<u64, SmallVec<[u32; 1]>>,
    /// The slot of each outside variable of the block in hand.
    slots: FxHashMap<u32, u32>,
}

impl Library {
    pub(crate) fn new() -> Self {
        let mut library = Self {
            tables: Tables { starts: vec![0], ..Tables::default() },
            coefficients: FxHashMap::default(),
            templates: FxHashMap::default(),
            slots: FxHashMap::default(),
        };
        library.intern(&Scalar::ONE);
        library.intern(&-Scalar::ONE);
        library
    }

    pub(crate) fn tables(&mut self) -> &mut Tables {
        &mut self.tables
    }

    pub(crate) fn into_tables(self) -> Tables {
        self.tables
    }

    /// The index of `value` among the coefficients.
    #[inline]
    pub(crate) fn coefficient(&mut self, value: &Scalar) -> u32 {
        if *value == Scalar::ONE { 0 } else { self.intern(value) }
    }

    fn intern(&mut self, value: &Scalar) -> u32 {
        *self.coefficients.entry(blst_fr::from(*value).l).or_insert_with(|| {
            self.tables.coefficients.push(*value);
            (self.tables.coefficients.len() - 1) as u32
        })
    }

    /// Appends an instance of `block`, and its template if that is new.
    pub(crate) fn add(&mut self, mut block: Block) -> Result<(), PceError> {
        let first_row = self.tables.rows();
        let first_slot = self.tables.slots.len();
        let sizes = [
            ("rows", first_row + block.lengths.len() / 3),
            ("variables", block.aux.end),
            ("terms that do not repeat", self.tables.terms.len().max(first_slot) + block.terms.len()),
        ];
        if let Some((what, _)) = sizes.into_iter().find(|&(_, size)| size >= LIMIT) {
            return Err(PceError::TooLarge(what));
        }
        self.localize(&mut block);
        let template = self.template(&block);
        self.tables.instances.push(Instance {
            template,
            first_row: first_row as u32,
            first_aux: block.aux.start as u32,
            first_slot: first_slot as u32,
        });
        Ok(())
    }

    /// Rewrites the columns so that they no longer depend on where the block stands. Outside variables
    /// get slots in the order of their first use.
    fn localize(&mut self, block: &mut Block) {
        self.slots.clear();
        for term in block.terms.iter_mut() {
            term.column = if block.aux.contains(&(term.column as usize)) {
                term.column - block.aux.start as u32
            } else if term.column == Pce::INPUT {
                Term::ONE
            } else {
                let next = self.slots.len() as u32;
                *self.slots.entry(term.column).or_insert_with(|| {
                    self.tables.slots.push(term.column);
                    Term::SLOT | next
                })
            };
        }
    }

    /// The template that equals a localized block. The hash only proposes candidates.
    fn template(&mut self, block: &Block) -> u32 {
        let hash = xxh3_64_with_seed(cast_slice(block.terms), xxh3_64(cast_slice(block.lengths)));
        let candidates = self.templates.entry(hash).or_default();
        let tables = &mut self.tables;
        if let Some(&known) = candidates.iter().find(|&&template| equals(tables, template, block)) {
            return known;
        }
        let index = tables.templates.len() as u32;
        candidates.push(index);
        tables.templates.push(Template {
            first_row: (tables.starts.len() / 3) as u32,
            rows: (block.lengths.len() / 3) as u32,
            aux: block.aux.len() as u32,
            slots: self.slots.len() as u32,
        });
        let mut end = tables.terms.len() as u32;
        tables.starts.extend(block.lengths.iter().map(|length| {
            end += length;
            end
        }));
        tables.terms.extend_from_slice(block.terms);
        index
    }
}

fn equals(tables: &Tables, template: u32, block: &Block) -> bool {
    let template = &tables.templates[template as usize];
    let starts = &tables.starts[template.starts()];
    let terms = &tables.terms[starts[0] as usize..starts[starts.len() - 1] as usize];
    template.aux as usize == block.aux.len()
        && cast_slice::<_, u8>(terms) == cast_slice::<_, u8>(block.terms)
        && starts.windows(2).map(|pair| pair[1] - pair[0]).eq(block.lengths.iter().copied())
}
