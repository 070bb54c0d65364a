//! Adds multiples of stored points to a vector, in batches that a device takes.

use blstrs::Scalar;
use rustc_hash::FxHashMap;

use super::lists::List;
use crate::{Multiple, Multiples, PointVector, ProverError};

/// A multiple of the point at some place, and the sum that it goes to.
pub(super) struct Term<'a> {
    pub(super) sum: usize,
    pub(super) place: usize,
    pub(super) coefficient: &'a Scalar,
}

/// Terms that name each point and each coefficient once, so that it is sent once. The next batch uses its memory again.
#[derive(Default)]
pub(super) struct Batch {
    terms: Vec<Multiple>,
    places: Vec<usize>,
    index_of_place: FxHashMap<usize, u32>,
    coefficients: Vec<Scalar>,
    /// A circuit stores each coefficient once, so its address is a quick name for it.
    index_of_address: FxHashMap<usize, u32>,
    points: Vec<u8>,
}

impl Batch {
    /// Adds `terms`, whose places are in `list`, to `sums`. It is quick where new places mostly ascend.
    pub(super) fn add<'a>(
        &mut self,
        mut terms: impl Iterator<Item = Term<'a>>,
        list: &List,
        sums: &mut dyn PointVector,
    ) -> Result<(), ProverError> {
        terms.try_for_each(|term| {
            self.push(term);
            if self.is_full() { self.empty_into(sums, list) } else { Ok(()) }
        })?;
        if self.terms.is_empty() { Ok(()) } else { self.empty_into(sums, list) }
    }

    fn push(&mut self, Term { sum, place, coefficient }: Term) {
        let point = *self.index_of_place.entry(place).or_insert_with(|| append(&mut self.places, place));
        let known = self.index_of_address.entry(std::ptr::from_ref(coefficient).addr());
        let coefficient = *known.or_insert_with(|| append(&mut self.coefficients, *coefficient));
        self.terms.push(Multiple { sum: sum as u32, point, coefficient });
    }

    fn is_full(&self) -> bool {
        self.terms.len() == Multiples::MOST_TERMS
            || self.places.len().max(self.coefficients.len()) == Multiples::MOST_FACTORS
    }

    fn empty_into(&mut self, sums: &mut dyn PointVector, list: &List) -> Result<(), ProverError> {
        self.terms.sort_unstable_by_key(|term| term.sum);
        let result = list.gather(&self.places, &mut self.points).map_err(Into::into).and_then(|()| {
            let multiples =
                Multiples { points: &self.points, coefficients: &self.coefficients, terms: &self.terms };
            sums.add_multiples(multiples).map_err(|error| list.explain(error, self.places.iter().copied()))
        });
        self.terms.clear();
        self.places.clear();
        self.index_of_place.clear();
        self.coefficients.clear();
        self.index_of_address.clear();
        result
    }
}

/// Returns the item's index.
fn append<T>(items: &mut Vec<T>, item: T) -> u32 {
    items.push(item);
    items.len() as u32 - 1
}
