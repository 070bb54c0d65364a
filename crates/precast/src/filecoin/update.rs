//! SnapDeals.

use std::path::Path;

use anyhow::Result;
use filecoin_proofs::types::EmptySectorUpdateProof;
pub use filecoin_proofs_api::update::*;
use precast_filecoin::{Kind, Statement};

use super::engine::prove_one;
use super::{Commitment, PartitionProofBytes, RegisteredUpdateProof};

/// Proves that data was encoded into an empty sector, from the vanilla proof of each partition.
pub fn generate_empty_sector_update_proof_with_vanilla(
    registered_proof: RegisteredUpdateProof,
    vanilla_proofs: Vec<PartitionProofBytes>,
    comm_r_old: Commitment,
    comm_r_new: Commitment,
    comm_d_new: Commitment,
) -> Result<EmptySectorUpdateProof> {
    let statement =
        move || Statement::snap(registered_proof, &vanilla_proofs, comm_r_old, comm_r_new, comm_d_new);
    prove_one(Kind::Snap, statement).map(EmptySectorUpdateProof)
}

/// The same from the old and the new replica.
#[expect(clippy::too_many_arguments, reason = "the stock signature")]
pub fn generate_empty_sector_update_proof<R, S, T, U>(
    registered_proof: RegisteredUpdateProof,
    comm_r_old: Commitment,
    comm_r_new: Commitment,
    comm_d_new: Commitment,
    sector_key_path: R,
    sector_key_cache_path: S,
    replica_path: T,
    replica_cache_path: U,
) -> Result<EmptySectorUpdateProof>
where
    R: AsRef<Path>,
    S: AsRef<Path>,
    T: AsRef<Path>,
    U: AsRef<Path>,
{
    let vanilla_proofs = generate_partition_proofs(
        registered_proof,
        comm_r_old,
        comm_r_new,
        comm_d_new,
        sector_key_path,
        sector_key_cache_path,
        replica_path,
        replica_cache_path,
    )?;
    generate_empty_sector_update_proof_with_vanilla(
        registered_proof,
        vanilla_proofs,
        comm_r_old,
        comm_r_new,
        comm_d_new,
    )
}
