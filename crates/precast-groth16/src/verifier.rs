//! The check that every proof passes before it leaves.

use bellperson::groth16::{self, Proof, prepare_verifying_key, verify_proof};
use blstrs::{Bls12, G1Affine, G1Projective, Scalar};
use ff::Field;
use precast_srs::VerifyingKey;

/// The size of one Groth16 proof: compressed A, B and C.
pub const PROOF_BYTES: usize = 192;

/// bellperson's verifier, with one circuit's verifying key.
#[derive(Clone, Debug)]
pub struct Verifier {
    key: VerifyingKey,
}

impl Verifier {
    /// A verifier that trusts `key`.
    pub fn new(key: VerifyingKey) -> Self {
        Self { key }
    }

    /// The verifying key.
    pub fn key(&self) -> &VerifyingKey {
        &self.key
    }

    /// Whether `proof` holds for `inputs`, which leave out the constant one.
    pub fn verify(&self, inputs: &[Scalar], proof: &[u8; PROOF_BYTES]) -> bool {
        let (Ok(proof), Some((one, rest))) = (Proof::read(&proof[..]), self.key.ic.split_first()) else {
            return false;
        };
        if inputs.len() != rest.len() {
            return false;
        }
        // bellperson prepares 255 multiples of every input's point, which is 600 MB for WindowPoSt. So the
        // inputs are summed first, and it sees a key with one input, whose value is one.
        let mut ic = vec![*one];
        if !rest.is_empty() {
            let points: Vec<G1Projective> = rest.iter().map(Into::into).collect();
            ic.push(G1Projective::multi_exp(&points, inputs).into());
        }
        let ones = vec![Scalar::ONE; ic.len() - 1];
        verify_proof(&prepare_verifying_key(&self.stock_key(ic)), &proof, &ones).unwrap_or(false)
    }

    /// bellperson's form of the key, with these points for the inputs.
    fn stock_key(&self, ic: Vec<G1Affine>) -> groth16::VerifyingKey<Bls12> {
        let VerifyingKey { alpha_g1, beta_g1, beta_g2, gamma_g2, delta_g1, delta_g2, .. } = self.key;
        groth16::VerifyingKey { alpha_g1, beta_g1, beta_g2, gamma_g2, delta_g1, delta_g2, ic }
    }
}
