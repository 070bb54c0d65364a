//! From a backend's sums to a proof.

use blstrs::{G1Affine, G2Affine, Scalar};
use ff::Field;
use precast_srs::VerifyingKey;
use rand::rngs::OsRng;

use crate::{Assignment, Backend, KeyId, Outcome, ProverError, Step, Sums};

/// The two scalars that make a proof zero-knowledge. Never use a pair twice, except to compare provers.
#[derive(Clone, Copy)]
pub struct Blinding {
    /// Blinds A.
    pub r: Scalar,
    /// Blinds B.
    pub s: Scalar,
}

impl Blinding {
    /// Draws both from the operating system.
    pub fn random() -> Self {
        Self { r: Scalar::random(OsRng), s: Scalar::random(OsRng) }
    }
}

/// A Groth16 proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Proof {
    /// The paper's A.
    pub a: G1Affine,
    /// The paper's B.
    pub b: G2Affine,
    /// The paper's C.
    pub c: G1Affine,
}

impl Proof {
    /// A, B and C compressed, as Filecoin sends them.
    pub fn to_bytes(&self) -> [u8; 192] {
        let mut bytes = [0; 192];
        bytes[..48].copy_from_slice(&self.a.to_compressed());
        bytes[48..144].copy_from_slice(&self.b.to_compressed());
        bytes[144..].copy_from_slice(&self.c.to_compressed());
        bytes
    }
}

/// Blinds the sums: the prover's equations in Groth, "On the size of pairing-based non-interactive
/// arguments", section 3.2.
pub fn assemble(key: &VerifyingKey, sums: &Sums, &Blinding { r, s }: &Blinding) -> Proof {
    let a = key.alpha_g1 + sums.a + key.delta_g1 * r;
    let b = key.beta_g2 + sums.b2 + key.delta_g2 * s;
    let b_in_g1 = key.beta_g1 + sums.b1 + key.delta_g1 * s;
    let c = sums.l + sums.h + a * s + b_in_g1 * r - key.delta_g1 * (r * s);
    Proof { a: a.into(), b: b.into(), c: c.into() }
}

/// Starts a batch and steps it to its end.
pub fn run(backend: &mut dyn Backend, key: KeyId, batch: Vec<Assignment>) -> Result<Outcome, ProverError> {
    let batch = backend.start(key, batch)?;
    loop {
        if let Step::Done(outcome) = backend.step(batch)? {
            return Ok(outcome);
        }
    }
}
