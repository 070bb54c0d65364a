//! What deriving and checking a key ask of a device.
//!
//! Points come and go encoded as in a parameter file, so the host only moves bytes. They may be at infinity, and one
//! that is not on the curve is an error.

use blstrs::{G1Projective, Scalar};

use crate::ProverError;

/// The bulk of a [`Derivation`](crate::Derivation), and of [checking](crate::check_lagrange_key) a key.
///
/// A call or a vector has at most 2^20 points of G1, or half as many of G2. A few threads call at once. A device has
/// room for only some vectors, so a thread that holds one makes no other call.
pub trait PointArithmetic: Send + Sync {
    /// `len` points of G1, all at infinity.
    fn g1_vector(&self, len: usize) -> Result<Box<dyn PointVector + '_>, ProverError>;

    /// `len` points of G2, all at infinity.
    fn g2_sums(&self, len: usize) -> Result<Box<dyn PointSums + '_>, ProverError>;

    /// The MSM of points of G1, each with the scalar at its index.
    fn msm(&self, points: &[u8], scalars: &[Scalar]) -> Result<G1Projective, ProverError>;

    /// The index of a point that is outside G1, if there is one.
    fn find_outside_group(&self, points: &[u8]) -> Result<Option<usize>, ProverError>;
}

/// Points that stay on a device while others are added to them.
pub trait PointSums {
    /// Adds any number of `rows`, each of which has a point for every sum.
    fn add(&mut self, rows: &[u8]) -> Result<(), ProverError>;

    /// Writes the sums to `out`, which has room for exactly those.
    fn store(&mut self, out: &mut [u8]) -> Result<(), ProverError>;
}

/// Points of G1 that stay on a device from one step to the next.
pub trait PointVector: PointSums {
    /// Multiplies each point by the scalar at its index.
    fn multiply(&mut self, scalars: &[Scalar]) -> Result<(), ProverError>;

    /// Runs the `transforms` that the points fall into.
    fn transform(&mut self, transforms: Transforms) -> Result<(), ProverError>;

    /// Adds the `multiples` to their points.
    fn add_multiples(&mut self, multiples: Multiples) -> Result<(), ProverError>;
}

/// Equal transforms that cover a vector. Output `k` of each is the sum of its inputs `j`, each times `root^(j k)`.
#[derive(Clone, Copy, Debug)]
pub struct Transforms {
    /// The points of one: a power of two.
    pub len: usize,
    /// The distance between those: a power of two. So many transforms are interleaved.
    pub stride: usize,
    /// A primitive root of unity of the order `len`.
    pub root: Scalar,
    /// The side that is in bit-reversed order.
    pub reversed: Reversed,
}

/// One side of a transform is in bit-reversed order, and the other in natural order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reversed {
    /// What it is given.
    Input,
    /// What it leaves.
    Output,
}

impl Transforms {
    /// Checks that they cover a vector of so many `points`. An implementation does so first.
    pub fn check(&self, points: usize) -> Result<(), ProverError> {
        let fits = [points, self.len, self.stride].iter().all(|size| size.is_power_of_two())
            && self.len <= points / self.stride;
        fits.then_some(()).ok_or(ProverError::Misuse("the transforms must cover the points"))
    }
}

/// Multiples of some points, to be added to those of a vector.
#[derive(Clone, Copy)]
pub struct Multiples<'a> {
    /// The points that the terms name.
    pub points: &'a [u8],
    /// The coefficients that the terms name.
    pub coefficients: &'a [Scalar],
    /// Sorted by their sums.
    pub terms: &'a [Multiple],
}

/// One term of [`Multiples`], by its indices.
#[derive(Clone, Copy, Debug)]
pub struct Multiple {
    /// The point of the vector that it is added to.
    pub sum: u32,
    /// The point that is multiplied.
    pub point: u32,
    /// What that is multiplied by.
    pub coefficient: u32,
}

impl Multiples<'_> {
    /// The most terms in one call.
    pub const MOST_TERMS: usize = 1 << 21;
    /// The most points in one call, and the most coefficients. A device keeps a table for each.
    pub const MOST_FACTORS: usize = 1 << 16;

    /// Checks that every index is in range, for a vector of so many `sums`. An implementation does so first.
    pub fn check(&self, sums: usize) -> Result<(), ProverError> {
        let points = self.points.len() / G1_BYTES;
        let is_in_range = |term: &Multiple| {
            (term.sum as usize) < sums
                && (term.point as usize) < points
                && (term.coefficient as usize) < self.coefficients.len()
        };
        let fits = self.terms.iter().all(is_in_range) && self.terms.is_sorted_by_key(|term| term.sum);
        fits.then_some(()).ok_or(ProverError::Misuse("the terms must be in range, and sorted by their sums"))
    }
}

/// The size of an encoded point of G1.
pub(super) const G1_BYTES: usize = blstrs::G1Affine::uncompressed_size();
