//! One circuit on one device.

use std::fmt;
use std::sync::Arc;

use precast_groth16::{
    Assignment, Backend, KeyClass, KeyId, MAX_BATCH, ProvingKey, assemble, assemble_without_b1, run,
};
use precast_pce::Pce;

use crate::backends::Choice;
use crate::{Blinding, CompiledCircuit, Error, Parameters, Proof, Witness};

/// The largest circuit that runs on the CPU unasked, in a build for a GPU.
const MAX_FALLBACK_ROWS: usize = 1 << 24;

/// Proves one circuit on one device, where its parameters stay between proofs as far as they fit.
///
/// The [crate's page](crate#your-own-circuit) has an example.
pub struct Prover {
    backend: Box<dyn Backend>,
    key: KeyId,
    pce: Arc<Pce>,
    parameters: Parameters,
}

impl Prover {
    /// A prover on the first device of `choice`.
    ///
    /// After a [fallback](Choice::fallback) to the CPU, it refuses a circuit of more than 2^24 rows.
    pub fn new(circuit: &CompiledCircuit, parameters: &Parameters, choice: &Choice) -> Result<Self, Error> {
        let pce = circuit.0.clone();
        let remedy = "choose the backend `cpu` to run so large a circuit on the CPU".to_owned();
        choice.refuse_fallback(pce.shape().rows() > MAX_FALLBACK_ROWS, remedy)?;
        let key = ProvingKey::new(pce.clone(), parameters.srs.clone())?;
        let mut backend = choice.open_first()?;
        let key = backend.load(&key, KeyClass::Shared)?;
        Ok(Self { backend, key, pce, parameters: parameters.clone() })
    }

    /// A verified proof, with random blinding.
    pub fn prove(&mut self, witness: Witness) -> Result<Proof, Error> {
        Ok(self.prove_batch([witness])?[0])
    }

    /// A verified proof for each witness, in order, with random blinding. Up to 16 at a time share their
    /// passes over the parameters. If one fails, so does the call.
    pub fn prove_batch(&mut self, witnesses: impl IntoIterator<Item = Witness>) -> Result<Vec<Proof>, Error> {
        self.prove_all(witnesses.into_iter().map(|witness| (Assignment::new(witness).without_b1(), None)))
    }

    /// Like [`prove_batch`](Self::prove_batch), with given blinding: every backend then gives the same
    /// bytes. A proof is zero-knowledge only if its blinding is secret and used once.
    pub fn prove_blinded(
        &mut self,
        witnesses: impl IntoIterator<Item = (Witness, Blinding)>,
    ) -> Result<Vec<Proof>, Error> {
        self.prove_all(
            witnesses.into_iter().map(|(values, blinding)| (Assignment::new(values), Some(blinding))),
        )
    }

    /// An assignment without a blinding gets a fresh one.
    fn prove_all(
        &mut self,
        mut pending: impl Iterator<Item = (Assignment, Option<Blinding>)>,
    ) -> Result<Vec<Proof>, Error> {
        let mut proofs = Vec::new();
        loop {
            let (batch, blindings): (Vec<_>, Vec<_>) = pending.by_ref().take(MAX_BATCH).unzip();
            if batch.is_empty() {
                return Ok(proofs);
            }
            let outcome = run(&mut *self.backend, self.key, batch.clone())?;
            for ((sums, blinding), assignment) in outcome.sums.iter().zip(&blindings).zip(&batch) {
                let key = self.parameters.srs.verifying_key();
                let proof = match blinding {
                    Some(blinding) => assemble(key, sums, blinding),
                    None => {
                        assemble_without_b1(key, sums).ok_or(Error::InvalidProof { witness: proofs.len() })?
                    }
                };
                self.check(proofs.len(), assignment.witness(), &proof)?;
                proofs.push(proof);
            }
        }
    }

    /// Verifies a proof, and only if that fails spends the time to find out whose fault it is.
    fn check(&self, place: usize, witness: &Witness, proof: &Proof) -> Result<(), Error> {
        if self.parameters.verify(&witness.inputs()[1..], proof) {
            return Ok(());
        }
        Err(match self.pce.first_unsatisfied(witness) {
            Some(constraint) => Error::Unsatisfied { witness: place, constraint },
            None => Error::InvalidProof { witness: place },
        })
    }
}

impl fmt::Debug for Prover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prover")
            .field("device", &self.backend.device())
            .field("parameters", &self.parameters)
            .finish_non_exhaustive()
    }
}
