//! The constants that the NTT's kernels read. `cuda/ntt/` defines each table's layout.

use std::iter::successors;

use blstrs::Scalar;
use ff::{Field, PrimeField};

use super::matrices::{self, Matrix};
use crate::Result;
use crate::gpu::{Arena, Span, Uploader};
use crate::kernels::{Fr, NttTables, REDUCER_REACH, TWIDDLE_GROUP, TwiddleTable};
use crate::points::fr;
use crate::rows::small_values;

/// Sixteen bytes: half a scalar.
type Quad = [u64; 2];
/// A constant factor z, as the plain numbers `z 2^64`, `z 2^128`, `z 2^192` and `z 2^256`.
type Twiddle = [Fr; 4];

/// The matrices that come before block 0's. They are those of `-1 / z` for blocks 3, 2, 1 and 0.
const MIRRORS: usize = 4;

/// The tables of one domain, on the device.
#[derive(Clone, Copy)]
pub(super) struct Tables {
    log_size: u32,
    twiddles: Span<[[Quad; TWIDDLE_GROUP]; 8]>,
    matrices: Span<Matrix>,
    reducer: Span<Quad>,
    small_values: Span<Fr>,
    coarse: Span<Twiddle>,
    fine: Span<Fr>,
}

impl Tables {
    /// Room for the twiddles of `blocks` blocks, and for the powers of the domain's root if a pass `twists`.
    /// The tensor cores leave out a pass's last two stages, and so need a quarter of the twiddles as matrices.
    pub(super) fn new(
        arena: &mut Arena,
        log_size: u32,
        blocks: usize,
        twists: bool,
        has_matrices: bool,
    ) -> Self {
        let log_fine = log_fine(log_size);
        Self {
            log_size,
            twiddles: arena.take(blocks.div_ceil(TWIDDLE_GROUP)),
            matrices: arena.take(if has_matrices { MIRRORS + blocks / 4 } else { 0 }),
            reducer: arena.take(4 * REDUCER_REACH as usize),
            small_values: arena.take(small_values().len()),
            coarse: arena.take(if twists { 1 << (log_size - log_fine) } else { 0 }),
            fine: arena.take(if twists { 1 << log_fine } else { 0 }),
        }
    }

    pub(super) fn upload(&self, uploader: &mut Uploader) -> Result<()> {
        let shifts = [3, 2, 1, 0].map(|limbs| Scalar::TWO_INV.pow_vartime([64 * limbs]));
        let twiddle = |z: Scalar| -> Twiddle { shifts.map(|shift| fr(z * shift)) };
        let interleave = |group: &[Scalar; TWIDDLE_GROUP]| {
            let quads: [[Quad; 8]; TWIDDLE_GROUP] = bytemuck::cast(group.map(twiddle));
            std::array::from_fn(|quad| quads.map(|twiddle| twiddle[quad]))
        };
        let roots = block_roots(self.twiddles.len() * TWIDDLE_GROUP);
        uploader.copy(self.twiddles, &roots.as_chunks().0.iter().map(interleave).collect::<Vec<_>>())?;
        let mirrors: [Scalar; MIRRORS] = [roots[2], roots[3], roots[1], -Scalar::ONE];
        let factors: Vec<_> = mirrors.into_iter().chain(roots).take(self.matrices.len()).collect();
        uploader.copy(self.matrices, &matrices::of(&factors))?;

        let multiples: Vec<_> = (-REDUCER_REACH..REDUCER_REACH).map(multiple_below).collect();
        let plane = |half: usize| multiples.iter().map(move |multiple| multiple[half]);
        uploader.copy(self.reducer, &plane(0).chain(plane(1)).collect::<Vec<_>>())?;
        uploader.copy(self.small_values, &small_values().map(fr))?;

        let powers = |log_order, len| {
            let root = root_of_unity(log_order);
            successors(Some(Scalar::ONE), move |power| Some(power * root)).take(len)
        };
        let coarse = powers(self.log_size - log_fine(self.log_size), self.coarse.len());
        uploader.copy(self.coarse, &coarse.map(twiddle).collect::<Vec<_>>())?;
        uploader.copy(self.fine, &powers(self.log_size, self.fine.len()).map(fr).collect::<Vec<_>>())
    }

    pub(super) fn arguments(&self) -> NttTables {
        NttTables {
            twiddles: TwiddleTable {
                quads: self.twiddles.ptr(),
                matrices: self.matrices.skip(MIRRORS.min(self.matrices.len())).ptr(),
            },
            reducer: self.reducer.ptr(),
            small_values: self.small_values.ptr(),
            coarse: self.coarse.ptr(),
            fine: self.fine.ptr(),
            log_fine: log_fine(self.log_size),
            log_size: self.log_size,
        }
    }
}

fn log_fine(log_size: u32) -> u32 {
    log_size.div_ceil(2)
}

fn root_of_unity(log_order: u32) -> Scalar {
    Scalar::ROOT_OF_UNITY.pow_vartime([1 << (Scalar::S - log_order)])
}

/// The twiddles of the first `len` blocks, a power of two. Bit `b` of a block's number contributes a primitive
/// 2^(b + 2)-th root of unity.
fn block_roots(len: usize) -> Vec<Scalar> {
    let mut roots = vec![Scalar::ONE];
    for bit in 0..len.ilog2() {
        let factor = root_of_unity(bit + 2);
        roots.extend_from_within(..);
        roots[1 << bit..].iter_mut().for_each(|root| *root *= factor);
    }
    roots
}

/// The largest multiple of the modulus that is at most `k 2^255`, modulo 2^256.
fn multiple_below(k: i64) -> [Quad; 2] {
    let size = Scalar::from(k.unsigned_abs()).shl(255);
    let remainder = if k < 0 { -size } else { size };
    let [low, high]: [u128; 2] = bytemuck::cast(remainder.to_bytes_le());
    let (low, borrow) = 0u128.overflowing_sub(low);
    let high = ((k as u128) << 127).wrapping_sub(high + u128::from(borrow));
    bytemuck::cast([low, high])
}
