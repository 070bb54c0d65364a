//! The stock calls' arguments as requests. The stock enums declare their variants in the order of the
//! network's numbers.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use filecoin_proofs_api::seal::SealCommitPhase1Output;
use filecoin_proofs_api::{
    ChallengeSeed, Commitment, PartitionProofBytes, ProverId, RegisteredPoStProof, RegisteredUpdateProof,
    SectorId,
};

use crate::{Kind, Request};

pub(super) fn porep(
    output: SealCommitPhase1Output,
    prover_id: ProverId,
    sector: SectorId,
) -> Result<Request> {
    let miner_id = miner_id(prover_id)?;
    let encoded = BASE64_STANDARD.encode(serde_json::to_vec(&output)?);
    Ok(Request {
        proof_kind: Some(Kind::PoRep),
        sector_size: output.registered_proof.sector_size().0,
        registered_proof: output.registered_proof as u64,
        vanilla_proof: format!(r#"{{"Phase1Out":"{encoded}"}}"#).into_bytes(),
        sector_number: sector.into(),
        miner_id,
        ..Request::default()
    })
}

pub(super) fn snap(
    proof: RegisteredUpdateProof,
    vanilla_proofs: Vec<PartitionProofBytes>,
    commitments: [Commitment; 3],
) -> Request {
    let [comm_r_old, comm_r_new, comm_d_new] = commitments.map(Vec::from);
    Request {
        proof_kind: Some(Kind::Snap),
        registered_proof: proof as u64,
        vanilla_proofs: vanilla_proofs.into_iter().map(|proof| proof.0).collect(),
        comm_r_old,
        comm_r_new,
        comm_d_new,
        ..Request::default()
    }
}

pub(super) fn post(
    kind: Kind,
    proof: RegisteredPoStProof,
    randomness: &ChallengeSeed,
    prover_id: ProverId,
    vanilla_proofs: &[Vec<u8>],
) -> Result<Request> {
    Ok(Request {
        proof_kind: Some(kind),
        registered_proof: proof as u64,
        vanilla_proofs: vanilla_proofs.to_vec(),
        miner_id: miner_id(prover_id)?,
        randomness: randomness.into(),
        ..Request::default()
    })
}

/// The actor number whose shortest LEB128 form, padded with zeros, is `id`.
fn miner_id(id: ProverId) -> Result<u64> {
    let digits = &id[..id.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
    let number = digits.iter().rev().enumerate().try_fold(0u64, |high, (place, &byte)| {
        let continues = byte & 0x80 != 0;
        (continues == (place > 0)).then_some(high.checked_mul(0x80)? | u64::from(byte & 0x7f))
    });
    number.context("prover_id is not a miner's: an actor number in LEB128, padded with zeros")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_miners_prover_id_is_accepted() {
        let read =
            |digits: &[u8]| miner_id(std::array::from_fn(|i| digits.get(i).copied().unwrap_or(0))).ok();
        let ten_digits = |last| [&[0xff; 9][..], &[last]].concat();
        assert_eq!(read(&[]), Some(0));
        assert_eq!(read(&[0xe8, 0x07]), Some(1000));
        assert_eq!(read(&[0x80, 0x01]), Some(128));
        assert_eq!(read(&ten_digits(1)), Some(u64::MAX));
        for digits in [&[0xe8][..], &[1, 1], &[0, 1], &[7; 32], &ten_digits(2)] {
            assert_eq!(read(digits), None, "{digits:?}");
        }
    }

    #[test]
    fn variants_are_in_the_networks_order() {
        use filecoin_proofs_api::RegisteredSealProof::*;
        for proof in [
            StackedDrg2KiBV1,
            StackedDrg32GiBV1_1,
            StackedDrg64GiBV1_1_Feat_SyntheticPoRep,
            StackedDrg32GiBV1_2_Feat_NonInteractivePoRep,
        ] {
            assert_eq!(proof.as_v1_config().porep_id[..8], (proof as u64).to_le_bytes());
        }
        assert_eq!(RegisteredUpdateProof::StackedDrg32GiBV1 as u64, 3);
        use RegisteredPoStProof::*;
        let posts = [StackedDrgWinning32GiBV1, StackedDrgWindow32GiBV1, StackedDrgWindow64GiBV1_2];
        assert_eq!(posts.map(|proof| proof as u64), [3, 8, 14]);
    }
}
