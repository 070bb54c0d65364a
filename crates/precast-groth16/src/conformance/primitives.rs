//! A backend's stages, one at a time.

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective, Scalar};
use precast_pce::{Matrix, Pce};
use precast_witness::Witness;

use crate::{Backend, ProverError};

/// The transforms of a quotient. Values and coefficients are both in natural order, and the coset is that
/// of the field's multiplicative generator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transform {
    /// From the `n` values on the domain to `n` times the coefficients.
    Interpolate,
    /// From coefficients to the values on the coset.
    EvaluateOnCoset,
    /// From the `n` values on the coset to `n` times the coefficients.
    InterpolateFromCoset,
}

/// The routines with which a backend proves, on inputs small enough to be held whole.
pub trait Primitives: Backend {
    /// `matrix` times a witness that fits, padded with zeros to the size of the domain.
    fn rows(&mut self, pce: &Pce, witness: &Witness, matrix: Matrix) -> Result<Vec<Scalar>, ProverError>;

    /// Transforms a vector whose length is a power of two.
    fn ntt(&mut self, transform: Transform, input: &[Scalar]) -> Result<Vec<Scalar>, ProverError>;

    /// The sum of `scalars[i] * points[i]`, over at least one point. The points are finite.
    fn msm_g1(&mut self, points: &[G1Affine], scalars: &[Scalar]) -> Result<G1Projective, ProverError>;

    /// The same in G2.
    fn msm_g2(&mut self, points: &[G2Affine], scalars: &[Scalar]) -> Result<G2Projective, ProverError>;
}
