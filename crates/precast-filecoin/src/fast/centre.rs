//! The bits of a PoRep's witness that every empty sector has, whatever its challenges.
//!
//! All nodes of one height in an empty sector's tree D are equal, so every path hashes the same pairs.

use blstrs::Scalar;
use ff::Field;
use precast_witness::{Bitmap, Run, WitnessBuilder};

use super::poseidon::ARITY_2;
use super::{push_all, sha256};
use crate::SectorSize;

/// Those bits among all `aux` variables of a partition with so many `challenges`. The other variables are zero.
pub(crate) fn empty_sector(size: SectorSize, challenges: usize, aux: usize) -> Bitmap {
    let shared = bits_of(push_shared).len();
    let path = bits_of(|run| push_empty_path(run, size.nodes().ilog2()));
    let per_challenge = aux.saturating_sub(shared) / challenges;
    let mut centre = Bitmap::zeros(aux);
    for challenge in 0..challenges {
        let variables = path.ones().map(|offset| shared + challenge * per_challenge + offset);
        variables.take_while(|&variable| variable < aux).for_each(|variable| centre.set(variable));
    }
    centre
}

fn bits_of(fill: impl FnOnce(&mut Run)) -> Bitmap {
    let mut builder = WitnessBuilder::default();
    builder.push_run(fill);
    builder.finish().bits().clone()
}

/// As many variables as precede the first challenge: the replica's id with its bits, the two commitments, and
/// the two roots with their hash.
fn push_shared(run: &mut Run) {
    sha256::decompose(run, Scalar::ZERO);
    push_all(run, &[Scalar::ZERO; 5]);
    ARITY_2.hash(run, &[Scalar::ZERO; 2]);
}

/// The path in tree D with which a challenge starts. The bits of its position are left clear.
fn push_empty_path(run: &mut Run, height: u32) {
    let mut node = run.push_wide(Scalar::ZERO);
    for _ in 0..height {
        run.push_bits(0, 1);
        // The sibling, and the pair in its order.
        push_all(run, &[node; 3]);
        node = sha256::hash_pair(run, [node; 2]);
    }
}
