//! What the chain knows of a request, and the stock verifier's word on an answer to it.

mod chain;

use std::collections::BTreeMap;

use bellperson::groth16::aggregate::AggregateProof;
use bellperson::groth16::{Proof, VerifyingKey, prepare_verifying_key, verify_proof};
use blstrs::{Bls12, Scalar};
use filecoin_proofs_api::{
    ApiFeature, ApiVersion, PoStType, PublicReplicaInfo, RegisteredPoStProof, RegisteredSealProof,
    RegisteredUpdateProof, post, seal, update,
};
use serde::{Deserialize, Serialize};
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_post::fallback::{FallbackPoStCompound, PublicInputs, PublicSector};

use super::StockError;
use crate::claim::Claim;
use crate::claim::porep::PoRep;
use crate::claim::post::{Post, public_params};
use crate::claim::snap::Snap;
use crate::error::require;
use crate::registry::{POST, UPDATE, prover_id};
use crate::tree::{Tree, with_tree};
use crate::{CircuitId, Kind, PROOF_BYTES, Request, RequestError};

/// The most sectors of earlier partitions that are made up to verify a later one.
const MAX_EARLIER_SECTORS: usize = 1 << 22;

/// The public values of a request: all that a verifier needs, in little space.
///
/// Its serialized form is for handing it to another process of the same program, not for storing.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct PublicValues {
    values: Values,
    partitions: usize,
    is_aggregated: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
enum Values {
    PoRep(SealValues),
    Snap { proof: RegisteredUpdateProof, comm_r_old: [u8; 32], comm_r_new: [u8; 32], comm_d_new: [u8; 32] },
    Post(PostValues),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct SealValues {
    proof: RegisteredSealProof,
    comm_r: [u8; 32],
    comm_d: [u8; 32],
    prover_id: [u8; 32],
    sector_number: u64,
    ticket: [u8; 32],
    seed: [u8; 32],
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct PostValues {
    proof: RegisteredPoStProof,
    randomness: [u8; 32],
    prover_id: [u8; 32],
    partition_index: usize,
    /// Each sector's `comm_r`, by its number.
    sectors: BTreeMap<u64, [u8; 32]>,
}

impl PublicValues {
    /// Decodes the request. Its vanilla proofs are not checked.
    pub fn of(request: &Request) -> Result<Self, RequestError> {
        Ok(match request.kind()? {
            Kind::PoRep => {
                let claim = PoRep::decode(request)?;
                let values = Values::PoRep(SealValues {
                    proof: claim.proof,
                    comm_r: claim.comm_r.0,
                    comm_d: claim.comm_d.0,
                    prover_id: prover_id(request.miner_id),
                    sector_number: claim.sector_number,
                    ticket: claim.ticket,
                    seed: claim.seed,
                });
                let is_aggregated = claim.aggregate_transcript().is_some();
                Self { values, partitions: claim.proof.partitions().into(), is_aggregated }
            }
            Kind::Snap => {
                let claim = Snap::decode(request)?;
                let values = Values::Snap {
                    proof: UPDATE[request.registered_proof as usize],
                    comm_r_old: claim.comm_r_old.0,
                    comm_r_new: claim.comm_r_new.0,
                    comm_d_new: claim.comm_d_new.0,
                };
                Self { values, partitions: claim.params.partition_count, is_aggregated: false }
            }
            kind @ (Kind::WindowPost | Kind::WinningPost) => {
                let values = Values::Post(PostValues::of(&Post::decode(kind, request)?));
                Self { values, partitions: 1, is_aggregated: false }
            }
        })
    }

    /// The circuit whose verifying key is needed.
    pub fn circuit(&self) -> CircuitId {
        match &self.values {
            Values::PoRep(values) => CircuitId::of_seal(values.proof),
            Values::Snap { proof, .. } => CircuitId::of_update(*proof),
            Values::Post(values) => CircuitId::of_post(values.proof),
        }
    }

    /// Whether the stock verifier needs the inner-product SRS too, as it does for non-interactive PoRep.
    pub fn needs_aggregation_srs(&self) -> bool {
        matches!(&self.values, Values::PoRep(values) if values.is_non_interactive())
    }

    /// Whether the stock verifier accepts `answer`.
    ///
    /// If the `.vk` is missing, the stock crates write one from the `.params`: call
    /// [`ParamsDir::verifier`](crate::ParamsDir::verifier) first.
    pub fn verify(&self, answer: &[u8]) -> Result<bool, StockError> {
        if !self.is_aggregated {
            self.check_length(answer)?;
        }
        match &self.values {
            Values::PoRep(values) if values.is_non_interactive() && !self.is_aggregated => {
                values.aggregate(answer).and_then(|aggregate| values.verify(&aggregate))
            }
            Values::PoRep(values) => values.verify(answer),
            &Values::Snap { proof, comm_r_old, comm_r_new, comm_d_new } => {
                update::verify_empty_sector_update_proof(proof, answer, comm_r_old, comm_r_new, comm_d_new)
            }
            Values::Post(values) => values.verify(answer),
        }
        .map_err(StockError::stock)
    }

    /// Why the chain would reject `answer`, or `None` if the stock verifier accepts it.
    ///
    /// [`verify`](Self::verify) fails both on an answer that is malformed and when it cannot check one. Here
    /// the first is a rejection, and an error always means that the answer was not judged.
    pub fn rejection(&self, answer: &[u8]) -> Result<Option<String>, StockError> {
        match self.verify(answer) {
            Ok(true) => Ok(None),
            Ok(false) => Ok(Some("it does not hold for this request and these parameters".into())),
            Err(error) if self.is_well_formed(answer) => Err(error),
            Err(error) => Ok(Some(error.to_string())),
        }
    }

    /// Whether `answer` holds as many proofs as the request's, in points of the right groups.
    fn is_well_formed(&self, answer: &[u8]) -> bool {
        if self.is_aggregated {
            return AggregateProof::<Bls12>::read(answer).is_ok_and(|aggregate| {
                aggregate.parsing_check().is_ok()
                    && aggregate.tmipp.gipa.nproofs as usize == self.partitions.next_power_of_two()
            });
        }
        self.check_length(answer).is_ok() && Proof::<Bls12>::read_many(answer, self.partitions).is_ok()
    }

    fn check_length(&self, answer: &[u8]) -> Result<(), RequestError> {
        let found = answer.len();
        let needed = self.partitions * PROOF_BYTES;
        require!(found == needed, "the proof has {found} bytes where this request's has {needed}");
        Ok(())
    }
}

impl SealValues {
    fn is_non_interactive(&self) -> bool {
        self.proof.feature_enabled(ApiFeature::NonInteractivePoRep)
    }

    /// The stock verifier takes the raw proofs of a non-interactive PoRep only once they are aggregated.
    fn aggregate(&self, raw_proofs: &[u8]) -> anyhow::Result<Vec<u8>> {
        let outputs = [seal::SealCommitPhase2Output { proof: raw_proofs.to_vec() }];
        let version = filecoin_proofs_api::RegisteredAggregationProof::SnarkPackV2;
        seal::aggregate_seal_commit_proofs(self.proof, version, &[self.comm_r], &[self.seed], &outputs)
    }

    fn verify(&self, answer: &[u8]) -> anyhow::Result<bool> {
        let Self { proof, comm_r, comm_d, prover_id, sector_number, ticket, seed } = *self;
        seal::verify_seal(proof, comm_r, comm_d, prover_id, sector_number.into(), ticket, seed, answer)
    }
}

impl PostValues {
    pub(crate) fn of(claim: &Post) -> Self {
        Self {
            proof: POST[claim.registered_proof as usize],
            randomness: claim.randomness.0,
            prover_id: claim.prover_id,
            partition_index: claim.partition_index,
            sectors: claim.sectors.iter().map(|sector| (sector.id, sector.comm_r.0)).collect(),
        }
    }

    fn verify(&self, answer: &[u8]) -> anyhow::Result<bool> {
        let proof = self.proof;
        let replica = |(&id, &comm_r): (&u64, &[u8; 32])| (id.into(), PublicReplicaInfo::new(proof, comm_r));
        let replicas: BTreeMap<_, _> = self.sectors.iter().map(replica).collect();
        if proof.typ() == PoStType::Winning {
            post::verify_winning_post(&self.randomness, answer, &replicas, self.prover_id)
        } else if self.partition_index == 0 || proof.version() == ApiVersion::V1_2_0 {
            post::verify_window_post(&self.randomness, &[(proof, answer)], &replicas, self.prover_id)
        } else {
            // The API takes such a partition only together with the proofs of all earlier ones. These are
            // its own steps for one partition.
            let inputs = with_tree!(CircuitId::of_post(proof).size(), T => self.placed_inputs::<T>())?;
            let file = std::fs::File::open(proof.cache_verifying_key_path()?)?;
            let key = prepare_verifying_key(&VerifyingKey::<Bls12>::read(file)?);
            Ok(verify_proof(&key, &Proof::read(answer)?, &inputs)?)
        }
    }

    /// The stock public inputs of a WindowPoSt partition, behind made-up sectors for the earlier ones.
    pub(crate) fn placed_inputs<T: Tree>(&self) -> anyhow::Result<Vec<Scalar>> {
        let params = public_params(self.proof as u64);
        let k = self.partition_index;
        let earlier = k * params.sector_count;
        anyhow::ensure!(
            earlier <= MAX_EARLIER_SECTORS,
            "partition_index {k} is past what the stock verifier takes"
        );
        let sector = |id: u64, comm_r: [u8; 32]| PublicSector { id: id.into(), comm_r: comm_r.into() };
        let mut sectors = vec![sector(0, [0; 32]); earlier];
        sectors.extend(self.sectors.iter().map(|(&id, &comm_r)| sector(id, comm_r)));
        let public = PublicInputs {
            randomness: self.randomness.into(),
            prover_id: self.prover_id.into(),
            sectors,
            k: Some(k),
        };
        FallbackPoStCompound::<T>::generate_public_inputs(&public, &params, Some(k))
    }
}
