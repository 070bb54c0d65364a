//! Multiples of the generators, from tables.

use std::sync::OnceLock;

use blstrs::{G1Affine, G2Affine, Scalar};
use group::{Curve, Group};
use rayon::prelude::*;

use super::buckets::{Buckets, LOOKAHEAD};
use super::field::{Affine, prefetch};
use super::msm::Digits;
use crate::{FixedBase, ProverError};

/// Twice the additions for each scalar, from a table that takes a millisecond to build.
const NARROW: usize = 8;
/// Fifteen additions for each scalar, from 2^19 points: 48 MiB in G1, twice that in G2.
const WIDE: usize = 16;
/// The number of scalars in one call from which the wide table pays for itself.
const WIDE_FROM: usize = 1 << 15;
/// The scalars that one thread takes at a time.
const CHUNK: usize = 1 << 10;

/// [`FixedBase`] on the CPU. Its tables are built on first use.
#[derive(Default)]
pub struct CpuFixedBase {
    g1: Tables<G1Affine>,
    g2: Tables<G2Affine>,
}

impl CpuFixedBase {
    /// One that has no tables yet.
    pub fn new() -> Self {
        Self::default()
    }
}

impl FixedBase for CpuFixedBase {
    fn g1(&self, scalars: &[Scalar], out: &mut [u8]) -> Result<(), ProverError> {
        self.g1.multiply(scalars, out)
    }

    fn g2(&self, scalars: &[Scalar], out: &mut [u8]) -> Result<(), ProverError> {
        self.g2.multiply(scalars, out)
    }
}

#[derive(Default)]
struct Tables<P> {
    narrow: OnceLock<Table<P>>,
    wide: OnceLock<Table<P>>,
}

impl<P: Affine> Tables<P> {
    fn multiply(&self, scalars: &[Scalar], out: &mut [u8]) -> Result<(), ProverError> {
        if out.len() != scalars.len() * P::BYTES {
            return Err(ProverError::Misuse("the output does not hold one point for each scalar"));
        }
        let table = if scalars.len() >= WIDE_FROM || self.wide.get().is_some() {
            self.wide.get_or_init(|| Table::new(WIDE))
        } else {
            self.narrow.get_or_init(|| Table::new(NARROW))
        };
        out.par_chunks_mut(CHUNK * P::BYTES).zip(scalars.par_chunks(CHUNK)).for_each(|(out, scalars)| {
            for (point, out) in table.multiply(scalars).iter().zip(out.chunks_mut(P::BYTES)) {
                point.encode(out);
            }
        });
        Ok(())
    }
}

/// `windows[w][d - 1]` is the generator times `d * 2^(w * width)`.
struct Table<P> {
    width: usize,
    windows: Vec<Vec<P>>,
}

impl<P: Affine> Table<P> {
    /// On one thread: a pool thread that stole work here could come to wait for this very table.
    fn new(width: usize) -> Self {
        let next = |base: &P::Curve| Some((0..width).fold(*base, |base, _| base.double()));
        let bases = std::iter::successors(Some(P::Curve::generator()), next).take(Digits::windows(width));
        Self { width, windows: bases.map(|base| multiples(base.to_affine(), 1 << (width - 1))).collect() }
    }

    fn multiply(&self, scalars: &[Scalar]) -> Vec<P> {
        let scalars: Vec<_> = scalars.iter().map(Digits::new).collect();
        let mut sums = Buckets::new(scalars.len());
        for (window, multiples) in self.windows.iter().enumerate() {
            let entry = |scalar: &Digits| {
                let digit = scalar.get(window, self.width);
                Some((&multiples[digit.unsigned_abs().checked_sub(1)? as usize], digit < 0))
            };
            for (i, scalar) in scalars.iter().enumerate() {
                if let Some((point, _)) = scalars.get(i + LOOKAHEAD).and_then(entry) {
                    prefetch(point);
                }
                if let Some((point, negative)) = entry(scalar) {
                    sums.add(i, point, negative);
                }
            }
        }
        sums.finish()
    }
}

/// `base` times 1 to `count`, a power of two.
fn multiples<P: Affine>(base: P, count: usize) -> Vec<P> {
    let mut multiples = Vec::with_capacity(count);
    multiples.push(base);
    while multiples.len() < count {
        let mut next = Buckets::new(multiples.len());
        for (i, multiple) in multiples.iter().enumerate() {
            next.add(i, multiple, false);
            next.add(i, &multiples[multiples.len() - 1], false);
        }
        multiples.extend(next.finish());
    }
    multiples
}

#[cfg(test)]
mod tests {
    use ff::Field;
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    use super::*;

    fn agrees_with_blst<P: Affine>() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut scalars = [0, 1, 2, 128, 255, 256, 1 << 15, u64::MAX].map(Scalar::from).to_vec();
        scalars.extend((0..30).map(|_| Scalar::random(&mut rng)).chain([-Scalar::ONE]));
        let mut expected = vec![0; scalars.len() * P::BYTES];
        for (scalar, out) in scalars.iter().zip(expected.chunks_mut(P::BYTES)) {
            (P::generator() * scalar).to_affine().encode(out);
        }
        let tables = Tables::<P>::default();
        for copies in [1, WIDE_FROM / scalars.len() + 1] {
            let mut out = vec![0; copies * expected.len()];
            tables.multiply(&scalars.repeat(copies), &mut out).unwrap();
            assert!(out == expected.repeat(copies));
            assert_eq!(tables.wide.get().is_some(), copies > 1);
        }
        assert!(tables.multiply(&scalars, &mut expected[1..]).is_err());
    }

    #[test]
    fn both_tables_agree_with_blst() {
        agrees_with_blst::<G1Affine>();
        agrees_with_blst::<G2Affine>();
    }
}
