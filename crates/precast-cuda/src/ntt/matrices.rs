//! Twiddles as matrices of bytes, for the tensor cores. `cuda/ntt/sixteen.cuh` explains them.

use std::array::from_fn;

use blstrs::Scalar;
use ff::Field;
use rayon::prelude::*;

/// Three quads, of four words of four bytes, for each of a warp's lanes.
pub(super) type Matrix = [[[[u8; 4]; 4]; 32]; 3];

/// The matrix of each factor.
pub(super) fn of(factors: &[Scalar]) -> Vec<Matrix> {
    let weights = weights();
    let rows = |factor: &Scalar| weights.map(|part| part.map(|weight| (factor * weight).to_bytes_le()));
    factors.par_iter().map(|factor| share_out(&rows(factor))).collect()
}

/// The weight of each of the twelve bytes of each of a scalar's four parts.
fn weights() -> [[Scalar; 12]; 4] {
    let sign = -Scalar::from(255).invert().expect("255 is not zero");
    let place = |part: usize, byte: usize| Scalar::from(256).pow_vartime([(8 * part + byte) as u64]);
    from_fn(|part| from_fn(|byte| if byte == 11 { sign * place(part, byte) } else { place(part, byte) }))
}

/// Gives each lane its bytes of the `rows`, which come by part and by byte.
fn share_out(rows: &[[[u8; 32]; 12]; 4]) -> Matrix {
    let word = |quad: usize, lane: usize, place: usize| -> [u8; 4] {
        let (slice, word_of_part) = if quad < 2 { (2 * quad + place / 2, place % 2) } else { (place, 2) };
        let column = lane / 4;
        let byte_of_row = column / 2 * 8 + 2 * slice + column % 2;
        from_fn(|byte| rows[lane % 4][4 * word_of_part + byte][byte_of_row])
    };
    from_fn(|quad| from_fn(|lane| from_fn(|place| word(quad, lane, place))))
}
