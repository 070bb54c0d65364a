//! The arithmetic of a derivation on the CPU.

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective, Scalar};
use ff::Field;
use group::Group;
use group::prime::PrimeCurveAffine;
use precast_srs::Point;
use rayon::prelude::*;

use super::arithmetic::{Multiples, PointArithmetic, PointSums, PointVector, Reversed, Transforms};
use crate::ProverError;
use crate::algebra::normalize;
use crate::cpu::{Digits, Msm, ReversedPowers};

type Result<T> = std::result::Result<T, ProverError>;

/// The fewest terms of a sum for which the CPU uses buckets.
const LONG_SUM: usize = 8;

/// [`PointArithmetic`] on the CPU.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct CpuPointArithmetic;

impl CpuPointArithmetic {
    /// It computes on the rayon pool of the thread that calls it.
    pub fn new() -> Self {
        Self
    }
}

impl PointArithmetic for CpuPointArithmetic {
    fn g1_vector(&self, len: usize) -> Result<Box<dyn PointVector + '_>> {
        Ok(Box::new(Vector(vec![G1Projective::identity(); len])))
    }

    fn g2_sums(&self, len: usize) -> Result<Box<dyn PointSums + '_>> {
        Ok(Box::new(Vector(vec![G2Projective::identity(); len])))
    }

    fn msm(&self, points: &[u8], scalars: &[Scalar]) -> Result<G1Projective> {
        let points: Vec<G1Affine> = decode(points)?;
        one_for_each(points.len(), scalars)?;
        Ok(sum(points.into_iter().zip(scalars)))
    }

    fn find_outside_group(&self, points: &[u8]) -> Result<Option<usize>> {
        let is_outside = |point: &G1Affine| !bool::from(point.is_identity() | point.is_torsion_free());
        Ok(decode(points)?.par_iter().position_any(is_outside))
    }
}

struct Vector<Sum>(Vec<Sum>);

impl<Sum: Send> Vector<Sum> {
    fn add_rows<P: Point>(&mut self, rows: &[u8]) -> Result<()>
    where
        Sum: for<'a> std::ops::AddAssign<&'a P>,
    {
        let points: Vec<P> = decode(rows)?;
        let len = self.0.len();
        if !points.len().is_multiple_of(len) {
            return Err(ProverError::Misuse("a row needs a point for every sum"));
        }
        self.0.par_iter_mut().enumerate().for_each(|(position, sum)| {
            points.iter().skip(position).step_by(len).for_each(|point| *sum += point);
        });
        Ok(())
    }
}

impl PointSums for Vector<G1Projective> {
    fn add(&mut self, rows: &[u8]) -> Result<()> {
        self.add_rows::<G1Affine>(rows)
    }

    fn store(&mut self, out: &mut [u8]) -> Result<()> {
        let mut points = vec![G1Affine::default(); self.0.len()];
        normalize(&self.0, &mut points);
        encode(points.into_par_iter(), out)
    }
}

impl PointSums for Vector<G2Projective> {
    fn add(&mut self, rows: &[u8]) -> Result<()> {
        self.add_rows::<G2Affine>(rows)
    }

    fn store(&mut self, out: &mut [u8]) -> Result<()> {
        encode(self.0.par_iter().map(G2Affine::from), out)
    }
}

impl PointVector for Vector<G1Projective> {
    fn multiply(&mut self, scalars: &[Scalar]) -> Result<()> {
        one_for_each(self.0.len(), scalars)?;
        self.0.par_iter_mut().zip(scalars).for_each(|(point, scalar)| *point = times(*point, scalar));
        Ok(())
    }

    /// Cooley and Tukey's butterflies in radix 2, or their transposes backwards.
    fn transform(&mut self, transforms: Transforms) -> Result<()> {
        transforms.check(self.0.len())?;
        let Transforms { len, stride, root, reversed } = transforms;
        let levels = len.ilog2();
        let twiddles = ReversedPowers::new(Scalar::ONE, root, levels.saturating_sub(1));
        for step in 0..levels {
            let blocks = 1 << if reversed == Reversed::Output { step } else { levels - 1 - step };
            self.0.par_chunks_mut(len * stride / blocks).enumerate().for_each(|(block, points)| {
                let twiddle = twiddles.get(block % blocks);
                let (low, high) = points.split_at_mut(points.len() / 2);
                low.par_iter_mut().zip(high).for_each(|(a, b)| {
                    (*a, *b) = match reversed {
                        Reversed::Output => {
                            let product = times(*b, &twiddle);
                            (*a + product, *a - product)
                        }
                        Reversed::Input => (*a + *b, times(*a - *b, &twiddle)),
                    };
                });
            });
        }
        Ok(())
    }

    fn add_multiples(&mut self, multiples: Multiples) -> Result<()> {
        multiples.check(self.0.len())?;
        let points: Vec<G1Affine> = decode(multiples.points)?;
        let values = multiples.terms.par_chunk_by(|a, b| a.sum == b.sum).map(|terms| {
            let factors = terms.iter().map(|term| {
                (points[term.point as usize], &multiples.coefficients[term.coefficient as usize])
            });
            (terms[0].sum as usize, sum(factors))
        });
        for (index, value) in values.collect::<Vec<_>>() {
            self.0[index] += value;
        }
        Ok(())
    }
}

fn one_for_each(points: usize, scalars: &[Scalar]) -> Result<()> {
    (points == scalars.len()).then_some(()).ok_or(ProverError::Misuse("each point needs one scalar"))
}

fn decode<P: Point>(bytes: &[u8]) -> Result<Vec<P>> {
    let decode =
        |bytes| P::decode_or_infinity(bytes).or(Err(ProverError::Misuse("a point is not on the curve")));
    bytes.par_chunks(P::BYTES).map(decode).collect()
}

fn encode<P: Point>(points: impl IndexedParallelIterator<Item = P>, out: &mut [u8]) -> Result<()> {
    if out.len() != points.len() * P::BYTES {
        return Err(ProverError::Misuse("the output must hold every point"));
    }
    out.par_chunks_mut(P::BYTES).zip(points).for_each(|(out, point)| point.encode(out));
    Ok(())
}

fn sum<'a>(terms: impl ExactSizeIterator<Item = (G1Affine, &'a Scalar)>) -> G1Projective {
    if terms.len() < LONG_SUM {
        return terms.map(|(point, scalar)| times(point.into(), scalar)).sum();
    }
    let finite = terms.filter(|(point, _)| !bool::from(point.is_identity()));
    let (points, digits): (Vec<_>, Vec<_>) =
        finite.map(|(point, scalar)| (point, Digits::new(scalar))).unzip();
    let mut msm = Msm::new(points.len());
    msm.add(&points, &digits);
    loop {
        if let Some(sum) = msm.reduce() {
            return sum;
        }
    }
}

/// blst takes the same time for every scalar, and a circuit's are mostly small.
fn times(point: G1Projective, scalar: &Scalar) -> G1Projective {
    let small = |scalar: Scalar| {
        let bytes = scalar.to_bytes_le();
        let (low, high) = bytes.split_first_chunk()?;
        high.iter().all(|&byte| byte == 0).then(|| u64::from_le_bytes(*low))
    };
    let (base, factor) = match (small(*scalar), small(-scalar)) {
        (Some(factor), _) => (point, factor),
        (_, Some(factor)) => (-point, factor),
        _ => return point * scalar,
    };
    (0..u64::BITS - factor.leading_zeros()).rev().fold(G1Projective::identity(), |sum, bit| {
        if factor >> bit & 1 == 1 { sum.double() + base } else { sum.double() }
    })
}
