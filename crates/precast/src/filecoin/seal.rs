//! Sealing.

use anyhow::Result;
pub use filecoin_proofs_api::seal::*;
use precast_filecoin::{Kind, Statement};

use super::engine::prove_one;
use super::{ProverId, SectorId};

/// Proves a sector's replication, whether interactive, synthetic or non-interactive.
pub fn seal_commit_phase2(
    phase1_output: SealCommitPhase1Output,
    prover_id: ProverId,
    sector_id: SectorId,
) -> Result<SealCommitPhase2Output> {
    let proof = prove_one(Kind::PoRep, move || Statement::porep(&phase1_output, prover_id, sector_id))?;
    Ok(SealCommitPhase2Output { proof })
}

/// The same, but leaves the proofs of a non-interactive PoRep for `aggregate_seal_commit_proofs`.
pub fn seal_commit_phase2_circuit_proofs(
    phase1_output: SealCommitPhase1Output,
    sector_id: SectorId,
) -> Result<SealCommitPhase2Output> {
    let proof = prove_one(Kind::PoRep, move || Statement::raw_porep(&phase1_output, sector_id))?;
    Ok(SealCommitPhase2Output { proof })
}
