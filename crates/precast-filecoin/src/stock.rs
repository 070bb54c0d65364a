//! `filecoin-proofs-api` itself: the judge of our proofs, and a source of real requests.
//!
//! The stock crates read their settings once a process, from `FIL_PROOFS_*` variables and from a
//! `rust-fil-proofs.config.toml` in the working directory, and keep verifying keys for ever. So
//! [`verify`] belongs in a process of its own, with `FIL_PROOFS_PARAMETER_CACHE` set.

mod sector;

use std::collections::BTreeMap;

use bellperson::groth16::aggregate::AggregateProof;
use bellperson::groth16::{Proof, prepare_verifying_key, verify_proof};
use blstrs::Bls12;
use filecoin_proofs_api::{ApiVersion, PublicReplicaInfo, post, seal, update};
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_post::fallback::{FallbackPoStCompound, PublicInputs, PublicSector};

pub use self::sector::{MINER_ID, Sector, window_post};
use crate::error::require;
use crate::registry::{POST, UPDATE};
use crate::statement::porep::PoRep;
use crate::statement::post::Post;
use crate::statement::snap::Snap;
use crate::statement::wire::Node;
use crate::tree::{Tree, with_tree};
use crate::{Kind, PROOF_BYTES, Request, RequestError};

/// The most sectors of earlier partitions that are made up to verify a later one.
const MAX_EARLIER_SECTORS: usize = 1 << 22;

/// A failure of the stock crates, or a request that they cannot be asked about.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StockError {
    /// The request cannot be read, or the answer is not of its size.
    #[error(transparent)]
    Request(#[from] RequestError),
    /// What the stock crates said.
    #[error("filecoin-proofs: {0}")]
    Stock(String),
}

impl StockError {
    fn stock(error: impl Into<anyhow::Error>) -> Self {
        Self::Stock(RequestError::new(format_args!("{:#}", error.into())).to_string())
    }
}

/// Whether the stock verifier accepts `answer` for the request's public values.
///
/// The vanilla proofs are not checked. If the `.vk` is missing, the stock crates write one from the
/// `.params`: call [`ParamsDir::verifier`](crate::ParamsDir::verifier) first.
pub fn verify(request: &Request, answer: &[u8]) -> Result<bool, StockError> {
    match request.kind()? {
        Kind::PoRep => {
            let PoRep { proof, comm_r, comm_d, prover_id, sector_number, ticket, seed, .. } =
                PoRep::decode(request)?;
            if !proof.feature_enabled(filecoin_proofs_api::ApiFeature::NonInteractivePoRep) {
                check_length(answer, proof.partitions().into())?;
            }
            seal::verify_seal(
                proof,
                comm_r.0,
                comm_d.0,
                prover_id,
                sector_number.into(),
                ticket,
                seed,
                answer,
            )
        }
        Kind::Snap => {
            let Snap { params, comm_r_old, comm_r_new, comm_d_new, .. } = Snap::decode(request)?;
            check_length(answer, params.partition_count)?;
            let proof = UPDATE[request.registered_proof as usize];
            update::verify_empty_sector_update_proof(proof, answer, comm_r_old.0, comm_r_new.0, comm_d_new.0)
        }
        kind @ (Kind::WindowPost | Kind::WinningPost) => {
            let claim = Post::decode(kind, request)?;
            check_length(answer, 1)?;
            verify_post(request, &claim, answer)
        }
    }
    .map_err(StockError::stock)
}

/// Why the chain would reject `answer`, or `None` if the stock verifier accepts it.
///
/// [`verify`] fails both on an answer that is malformed and when it cannot check one. Here the first is a
/// rejection, and an error always means that the answer was not judged.
pub fn rejection(request: &Request, answer: &[u8]) -> Result<Option<String>, StockError> {
    match verify(request, answer) {
        Ok(true) => Ok(None),
        Ok(false) => Ok(Some("it does not hold for this request and these parameters".into())),
        Err(error) if is_well_formed(request, answer)? => Err(error),
        Err(error) => Ok(Some(error.to_string())),
    }
}

/// Whether `answer` holds as many proofs as the request's, in points of the right groups.
fn is_well_formed(request: &Request, answer: &[u8]) -> Result<bool, RequestError> {
    let partitions = match request.kind()? {
        Kind::PoRep => usize::from(PoRep::decode(request)?.proof.partitions()),
        Kind::Snap => Snap::decode(request)?.params.partition_count,
        Kind::WindowPost | Kind::WinningPost => 1,
    };
    if request.is_aggregated()? {
        return Ok(AggregateProof::<Bls12>::read(answer).is_ok_and(|aggregate| {
            aggregate.parsing_check().is_ok()
                && aggregate.tmipp.gipa.nproofs as usize == partitions.next_power_of_two()
        }));
    }
    Ok(check_length(answer, partitions).is_ok() && Proof::<Bls12>::read_many(answer, partitions).is_ok())
}

fn check_length(answer: &[u8], partitions: usize) -> Result<(), RequestError> {
    let (found, needed) = (answer.len(), partitions * PROOF_BYTES);
    require!(found == needed, "the proof has {found} bytes where this request's has {needed}");
    Ok(())
}

fn verify_post(request: &Request, claim: &Post, answer: &[u8]) -> anyhow::Result<bool> {
    let proof = POST[request.registered_proof as usize];
    let replicas: BTreeMap<_, _> = claim
        .sectors
        .iter()
        .map(|sector| (sector.id.into(), PublicReplicaInfo::new(proof, sector.comm_r.0)))
        .collect();
    if request.proof_kind == Some(Kind::WinningPost) {
        post::verify_winning_post(&claim.randomness.0, answer, &replicas, claim.prover_id)
    } else if claim.partition_index == 0 || proof.version() == ApiVersion::V1_2_0 {
        post::verify_window_post(&claim.randomness.0, &[(proof, answer)], &replicas, claim.prover_id)
    } else {
        // The API takes such a partition only together with the proofs of all earlier ones. These are
        // its own steps for one partition.
        let inputs = with_tree!(request.circuit()?.size(), T => placed_inputs::<T>(claim))?;
        let file = std::fs::File::open(proof.cache_verifying_key_path()?)?;
        let key = prepare_verifying_key(&bellperson::groth16::VerifyingKey::<Bls12>::read(file)?);
        Ok(verify_proof(&key, &Proof::read(answer)?, &inputs)?)
    }
}

/// The stock public inputs of a WindowPoSt partition, behind made-up sectors for the earlier ones.
pub(crate) fn placed_inputs<T: Tree>(claim: &Post) -> anyhow::Result<Vec<blstrs::Scalar>> {
    let (k, earlier) = (claim.partition_index, claim.partition_index * claim.params.sector_count);
    anyhow::ensure!(
        earlier <= MAX_EARLIER_SECTORS,
        "partition_index {k} is past what the stock verifier takes"
    );
    let sector = |id: u64, comm_r: Node| PublicSector { id: id.into(), comm_r: comm_r.domain() };
    let mut sectors = vec![sector(0, Node([0; 32])); earlier];
    sectors.extend(claim.sectors.iter().map(|challenged| sector(challenged.id, challenged.comm_r)));
    let (randomness, prover_id) = (claim.randomness.domain(), claim.prover_id.into());
    let public = PublicInputs { randomness, prover_id, sectors, k: Some(k) };
    FallbackPoStCompound::<T>::generate_public_inputs(&public, &claim.params, Some(k))
}
