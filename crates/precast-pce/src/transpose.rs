//! The transposed matrices' products with a vector of row weights: what a setup needs.

use std::sync::Arc;

use blstrs::Scalar;
use ff::Field;
use rayon::prelude::*;

use crate::tables::Column;
use crate::{Instance, Matrix, Pce};

/// A vector with a value for each row, computed a piece at a time.
pub trait RowWeights: Send + Sync {
    /// The weights of `count` rows from row `first` on.
    fn weights(&self, first: usize, count: usize) -> Vec<Scalar>;
}

/// The same with a vector for each matrix.
pub trait MatrixWeights: Send + Sync {
    /// The weights in A, B and C of `count` rows from row `first` on.
    fn by_matrix(&self, first: usize, count: usize) -> Vec<[Scalar; 3]>;
}

impl<W: RowWeights> MatrixWeights for W {
    fn by_matrix(&self, first: usize, count: usize) -> Vec<[Scalar; 3]> {
        self.weights(first, count).into_iter().map(|weight| [weight; 3]).collect()
    }
}

/// For each variable and matrix, the sum over all rows of its coefficient times the row's weight.
///
/// Only what blocks add to variables outside themselves is stored, at 100 bytes a slot. The rest comes
/// from the block that owns a variable when it is asked for, so no vector of the circuit's size exists.
pub struct Transposed<W> {
    pce: Arc<Pce>,
    weights: W,
    /// Sorted by variable, written as slots are; a variable may occur many times.
    outside: Vec<(u32, [Scalar; 3])>,
}

impl<W: MatrixWeights> Transposed<W> {
    /// Makes one pass over the circuit's rows.
    pub fn new(pce: Arc<Pce>, weights: W) -> Self {
        let outside_sums = |instance| outside_sums(&pce, instance, &weights);
        let mut outside: Vec<_> = pce.instances.par_iter().flat_map_iter(outside_sums).collect();
        outside.par_sort_unstable_by_key(|&(variable, _)| variable);
        Self { pce, weights, outside }
    }

    /// For each input, the sum of its three sums, each times its matrix's factor.
    pub fn inputs(&self, factors: [Scalar; 3]) -> Vec<Scalar> {
        let mut sums = vec![Scalar::ZERO; self.pce.shape.inputs()];
        self.add_outside(factors, Pce::INPUT as usize, &mut sums);
        sums
    }

    /// The same for `count` auxiliary variables from `first` on. A factor of zero saves its matrix's work.
    ///
    /// # Panics
    /// If the circuit has fewer variables.
    pub fn aux(&self, factors: [Scalar; 3], first: usize, count: usize) -> Vec<Scalar> {
        let pce = &self.pce;
        let end = first + count;
        assert!(end <= pce.shape.aux(), "the circuit has fewer variables");
        let from =
            pce.instances.partition_point(|i| (i.first_aux + pce.template_of(i).aux) as usize <= first);
        let owners = pce.instances[from..].iter().take_while(|i| (i.first_aux as usize) < end);

        // Each owner gets its own part of the result, so they need no lock.
        let mut sums = vec![Scalar::ZERO; count];
        let mut rest = &mut sums[..];
        let mut parts = Vec::new();
        for owner in owners {
            let start = first.max(owner.first_aux as usize);
            let len = end.min((owner.first_aux + pce.template_of(owner).aux) as usize) - start;
            let unowned = start - (end - rest.len());
            let (part, later) = rest[unowned..].split_at_mut(len);
            parts.push((owner, start - owner.first_aux as usize, part));
            rest = later;
        }
        parts.into_par_iter().for_each(|(owner, skipped, part)| self.add_own(owner, factors, skipped, part));
        self.add_outside(factors, first, &mut sums);
        sums
    }

    /// Adds what `instance` gives to its own variables, from the one at offset `skipped` on.
    fn add_own(&self, instance: &Instance, factors: [Scalar; 3], skipped: usize, sums: &mut [Scalar]) {
        let template = self.pce.template_of(instance);
        let weights = self.weights.by_matrix(instance.first_row as usize, template.rows as usize);
        for (matrix, factor) in Matrix::ALL.into_iter().zip(factors).filter(|(_, f)| *f != Scalar::ZERO) {
            for (row, weight) in weights.iter().map(|weights| &weights[matrix as usize]).enumerate() {
                let weight = if factor == Scalar::ONE { *weight } else { factor * weight };
                for term in self.pce.row_of(template, row, matrix) {
                    if let Column::Own(offset) = term.decode()
                        && let Some(sum) = sums.get_mut(offset.wrapping_sub(skipped))
                    {
                        self.pce.add_multiple(sum, term.coefficient, &weight);
                    }
                }
            }
        }
    }

    fn add_outside(&self, factors: [Scalar; 3], first: usize, sums: &mut [Scalar]) {
        let from = self.outside.partition_point(|&(variable, _)| (variable as usize) < first);
        for (variable, parts) in &self.outside[from..] {
            let Some(sum) = sums.get_mut(*variable as usize - first) else { break };
            *sum += parts.iter().zip(&factors).map(|(part, factor)| part * factor).sum::<Scalar>();
        }
    }
}

/// What `instance` gives to the constant one and to the variables in its slots.
fn outside_sums(pce: &Pce, instance: &Instance, weights: &dyn MatrixWeights) -> Vec<(u32, [Scalar; 3])> {
    let template = pce.template_of(instance);
    let variables = [Pce::INPUT].iter().chain(pce.slots_of(instance));
    let mut sums: Vec<_> = variables.map(|&variable| (variable, [Scalar::ZERO; 3])).collect();
    for (row, weights) in
        weights.by_matrix(instance.first_row as usize, template.rows as usize).iter().enumerate()
    {
        for (matrix, weight) in Matrix::ALL.into_iter().zip(weights) {
            for term in pce.row_of(template, row, matrix) {
                let place = match term.decode() {
                    Column::Own(_) => continue,
                    Column::One => 0,
                    Column::Slot(slot) => 1 + slot,
                };
                pce.add_multiple(&mut sums[place].1[matrix as usize], term.coefficient, weight);
            }
        }
    }
    sums
}
