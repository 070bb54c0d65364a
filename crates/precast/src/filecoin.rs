//! `filecoin-proofs-api`, with its four proving calls replaced. Everything else is that crate's own.
//!
//! To switch, write `use precast::filecoin as filecoin_proofs_api;`.
//!
//! The first call starts an [`Engine`](crate::Engine) on every device of the fastest backend, and it lasts
//! as long as the process. It reads parameters where the stock crates do (`FIL_PROOFS_PARAMETER_CACHE`),
//! keeps compiled circuits in [`default_cache_dir`](crate::default_cache_dir), and runs on the CPU if
//! `BELLMAN_NO_GPU` is set.
//!
//! The calls block, and many threads may make them at once, rayon's included. A `prover_id`
//! must be a miner's, which is its actor number in LEB128.
//!
//! A failure downcasts to an [`EngineError`](crate::EngineError). That of a PoSt with bad sectors also
//! downcasts to the stock `StorageProofsError::FaultySectors`, which lists every one of them.

mod engine;
mod requests;

pub use filecoin_proofs_api::*;

/// Sealing.
pub mod seal {
    use anyhow::Result;
    pub use filecoin_proofs_api::seal::*;

    use super::{ProverId, SectorId, engine, requests};

    /// Proves a sector's replication, whether interactive, synthetic or non-interactive.
    pub fn seal_commit_phase2(
        phase1_output: SealCommitPhase1Output,
        prover_id: ProverId,
        sector_id: SectorId,
    ) -> Result<SealCommitPhase2Output> {
        let request = requests::porep(phase1_output, prover_id, sector_id)?;
        Ok(SealCommitPhase2Output { proof: engine::prove(request)? })
    }
}

/// SnapDeals.
pub mod update {
    use anyhow::Result;
    use filecoin_proofs::types::EmptySectorUpdateProof;
    pub use filecoin_proofs_api::update::*;

    use super::{Commitment, PartitionProofBytes, RegisteredUpdateProof, engine, requests};

    /// Proves that data was encoded into an empty sector, from the vanilla proof of each partition.
    pub fn generate_empty_sector_update_proof_with_vanilla(
        registered_proof: RegisteredUpdateProof,
        vanilla_proofs: Vec<PartitionProofBytes>,
        comm_r_old: Commitment,
        comm_r_new: Commitment,
        comm_d_new: Commitment,
    ) -> Result<EmptySectorUpdateProof> {
        let request = requests::snap(registered_proof, vanilla_proofs, [comm_r_old, comm_r_new, comm_d_new]);
        Ok(EmptySectorUpdateProof(engine::prove(request)?))
    }
}

/// Proofs of spacetime.
pub mod post {
    use anyhow::{Context, Result};
    pub use filecoin_proofs_api::post::*;

    use super::{
        ChallengeSeed, PartitionSnarkProof, ProverId, RegisteredPoStProof, SnarkProof, engine, requests,
    };
    use crate::{Kind, Request};

    /// Proves one partition of a WindowPoSt, from the vanilla proof of each of its sectors.
    pub fn generate_single_window_post_with_vanilla(
        registered_proof: RegisteredPoStProof,
        randomness: &ChallengeSeed,
        prover_id: ProverId,
        vanilla_proofs: &[Vec<u8>],
        partition_index: usize,
    ) -> Result<PartitionSnarkProof> {
        let partition_index = partition_index.try_into().context("partition_index is past 2^32")?;
        let request =
            requests::post(Kind::WindowPost, registered_proof, randomness, prover_id, vanilla_proofs)?;
        Ok(PartitionSnarkProof(engine::prove(Request { partition_index, ..request })?))
    }

    /// Proves a WinningPoSt, from the vanilla proof of its sector. It goes ahead of all other work.
    pub fn generate_winning_post_with_vanilla(
        registered_proof: RegisteredPoStProof,
        randomness: &ChallengeSeed,
        prover_id: ProverId,
        vanilla_proofs: &[Vec<u8>],
    ) -> Result<Vec<(RegisteredPoStProof, SnarkProof)>> {
        let request =
            requests::post(Kind::WinningPost, registered_proof, randomness, prover_id, vanilla_proofs)?;
        Ok(vec![(registered_proof, engine::prove(request)?)])
    }
}

/// Two functions fit in one array only if their signatures are equal.
macro_rules! same_signatures {
    ($($module:ident::$call:ident),*) => {
        const _: () = { $(let _ = [$module::$call, filecoin_proofs_api::$module::$call];)* };
    };
}

same_signatures!(
    seal::seal_commit_phase2,
    update::generate_empty_sector_update_proof_with_vanilla,
    post::generate_single_window_post_with_vanilla,
    post::generate_winning_post_with_vanilla
);
