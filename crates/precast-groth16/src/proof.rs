//! From a backend's sums to a proof.

#[cfg(test)]
mod tests;

use blstrs::{G1Affine, G2Affine, Scalar};
use ff::Field;
use group::Group;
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

/// Leaves out the scalars, since whoever learns them can undo the proof's zero knowledge.
impl std::fmt::Debug for Blinding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Blinding").finish_non_exhaustive()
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

/// Makes a zero-knowledge proof from all the sums but `b1`, with randomness from the operating system.
///
/// It re-randomises the proof that has no blinding (Baghery, Kohlweiss, Siim and Volkhov, ePrint 2020/811). A and B
/// come out uniform and the verifier's equation fixes C, so the proofs are distributed as [`assemble`]'s are.
/// Returns `None` if the unblinded A is the identity, which no scalar can hide and no sound sum gives.
pub fn assemble_without_b1(key: &VerifyingKey, sums: &Sums) -> Option<Proof> {
    rerandomize(key, sums, draw_scale(|| Scalar::random(OsRng)), Scalar::random(OsRng))
}

/// The scalar that hides A. Zero has no inverse, and one would send A as it is.
fn draw_scale(mut draw: impl FnMut() -> Scalar) -> Scalar {
    loop {
        let t = draw();
        if t != Scalar::ZERO && t != Scalar::ONE {
            return t;
        }
    }
}

fn rerandomize(key: &VerifyingKey, sums: &Sums, t: Scalar, s: Scalar) -> Option<Proof> {
    let unblinded_a = key.alpha_g1 + sums.a;
    if unblinded_a.is_identity().into() {
        return None;
    }
    let a = unblinded_a * t.invert().into_option()?;
    let b = (key.beta_g2 + sums.b2 + key.delta_g2 * s) * t;
    let c = sums.l + sums.h + unblinded_a * s;
    Some(Proof { a: a.into(), b: b.into(), c: c.into() })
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
