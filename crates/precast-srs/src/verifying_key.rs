//! The verifying key: a `.vk` file, and the head of a `.params` file.

use blstrs::{G1Affine, G2Affine};

/// A Groth16 verifying key, with the G1 twins of beta and delta that the prover needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifyingKey {
    /// Alpha in G1.
    pub alpha_g1: G1Affine,
    /// Beta in G1.
    pub beta_g1: G1Affine,
    /// Beta in G2.
    pub beta_g2: G2Affine,
    /// Gamma in G2.
    pub gamma_g2: G2Affine,
    /// Delta in G1.
    pub delta_g1: G1Affine,
    /// Delta in G2.
    pub delta_g2: G2Affine,
    /// One point for each public input, the constant one first.
    pub ic: Vec<G1Affine>,
}
