//! Statements from the arguments of the stock calls, with no request in between.

#[cfg(test)]
mod tests;

use std::borrow::Cow;

use filecoin_proofs_api::seal::SealCommitPhase1Output;
use filecoin_proofs_api::{
    ChallengeSeed, Commitment, ProverId, RegisteredPoStProof, RegisteredUpdateProof, SectorId,
};

use super::Statement;
use crate::claim::porep::PoRep;
use crate::claim::porep::c1::encode_partitions;
use crate::claim::post::Post;
use crate::claim::snap::Snap;
use crate::vanilla::encode_each;
use crate::{AsVanillaProof, CircuitId, ProofForm, RequestError};

fn total_bytes(encoded: &[Cow<'_, [u8]>]) -> usize {
    encoded.iter().map(|proof| proof.len()).sum()
}

/// Each of these checks as much as [`parse`](Self::parse) does, on the current rayon pool.
impl Statement {
    /// What the stock `seal_commit_phase2` proves.
    pub fn porep(
        output: &SealCommitPhase1Output,
        prover_id: ProverId,
        sector_id: SectorId,
    ) -> Result<Self, RequestError> {
        Self::of_c1(output, Some(prover_id), sector_id, ProofForm::Aggregate)
    }

    /// What the stock `seal_commit_phase2_circuit_proofs` proves. The answer is never an aggregate, and
    /// nothing ties the output's `replica_id` to a prover.
    pub fn raw_porep(output: &SealCommitPhase1Output, sector_id: SectorId) -> Result<Self, RequestError> {
        Self::of_c1(output, None, sector_id, ProofForm::Raw)
    }

    fn of_c1(
        output: &SealCommitPhase1Output,
        prover_id: Option<ProverId>,
        sector_id: SectorId,
        form: ProofForm,
    ) -> Result<Self, RequestError> {
        let partitions = encode_partitions(output);
        let partitions = encode_each(&partitions);
        let claim = PoRep::from_stock(output, &partitions, prover_id, sector_id.into(), form)?;
        Self::parsed(Box::new(claim), total_bytes(&partitions))
    }

    /// A SnapDeals proof, from the vanilla proof of each partition.
    pub fn snap(
        proof: RegisteredUpdateProof,
        vanilla_proofs: &[impl AsVanillaProof],
        comm_r_old: Commitment,
        comm_r_new: Commitment,
        comm_d_new: Commitment,
    ) -> Result<Self, RequestError> {
        let encoded = encode_each(vanilla_proofs);
        let claim = Snap::new(CircuitId::of_update(proof), &encoded, &comm_r_old, &comm_r_new, &comm_d_new)?;
        Self::parsed(Box::new(claim), total_bytes(&encoded))
    }

    /// A WinningPoSt or one partition of a WindowPoSt, from the vanilla proof of each of its sectors.
    /// [`PostRound`](crate::PostRound) cuts a longer list into partitions.
    pub fn post(
        proof: RegisteredPoStProof,
        randomness: &ChallengeSeed,
        prover_id: ProverId,
        vanilla_proofs: &[impl AsVanillaProof],
        partition_index: u32,
    ) -> Result<Self, RequestError> {
        let encoded = encode_each(vanilla_proofs);
        let circuit = CircuitId::of_post(proof);
        let claim = Post::new(circuit, proof as u64, randomness, prover_id, &encoded, partition_index)?;
        Self::parsed(Box::new(claim), total_bytes(&encoded))
    }
}
