//! Real 2 KiB sectors: sealed, updated and challenged by the stock crates, in requests as Curio forms them.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use filecoin_proofs_api::seal::{self, SealPreCommitPhase2Output};
use filecoin_proofs_api::{
    ApiFeature, PieceInfo, PrivateReplicaInfo, RegisteredPoStProof, SectorId, UnpaddedBytesAmount, post,
    update,
};
use rand::{Rng, RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::TempDir;

use super::StockError;
use crate::registry::{POST, SEAL, UPDATE, prover_id};
use crate::{CircuitId, Kind, Request, SectorSize};

/// The miner that seals every [`Sector`].
pub const MINER_ID: u64 = 1000;
const SIZE: SectorSize = SectorSize::KiB2;
/// The data that fills a sector once two bits in every 256 are left clear.
const UNPADDED_BYTES: u64 = SIZE.bytes() / 128 * 127;

/// A sealed 2 KiB sector of zeros, in a temporary folder. The stock crates also keep a small table of the
/// graph under `FIL_PROOFS_PARENT_CACHE`.
pub struct Sector {
    folder: TempDir,
    number: u64,
    registered_proof: u64,
    ticket: [u8; 32],
    pieces: [PieceInfo; 1],
    sealed: SealPreCommitPhase2Output,
}

/// Randomness as the chain gives it: a field element.
fn randomness(seed: u64) -> [u8; 32] {
    let mut bytes: [u8; 32] = ChaCha8Rng::seed_from_u64(seed).r#gen();
    bytes[31] &= 0x3f;
    bytes
}

/// Pads `data` into a new file.
fn stage(path: PathBuf, data: &[u8]) -> Result<[PieceInfo; 1]> {
    let mut file = File::create_new(path)?;
    Ok([seal::add_piece(SEAL[0], data, &mut file, UnpaddedBytesAmount(UNPADDED_BYTES), &[])?.0])
}

fn request(kind: Kind, registered_proof: u64) -> Result<Request> {
    let size = CircuitId::from_registered(kind, registered_proof)?.size();
    ensure!(size == SIZE, "registered_proof {registered_proof} is not for {SIZE} sectors");
    Ok(Request {
        proof_kind: Some(kind),
        sector_size: SIZE.bytes(),
        registered_proof,
        miner_id: MINER_ID,
        ..Request::default()
    })
}

impl Sector {
    /// Seals sector `number`. `registered_proof` is 0 or 5 (interactive), 10 (synthetic) or 15
    /// (non-interactive).
    pub fn seal(registered_proof: u64, number: u64) -> Result<Self, StockError> {
        let seal = || -> Result<Self> {
            request(Kind::PoRep, registered_proof)?;
            let proof = SEAL[registered_proof as usize];
            let folder = tempfile::tempdir()?;
            let [cache, staged, replica] =
                ["cache", "staged", "replica"].map(|name| folder.path().join(name));
            fs::create_dir(&cache)?;
            File::create(&replica)?;
            let pieces = stage(staged.clone(), &[0; UNPADDED_BYTES as usize])?;
            let prover = prover_id(MINER_ID);
            let id = number.into();
            let ticket = randomness(!number);
            let labels =
                seal::seal_pre_commit_phase1(proof, &cache, &staged, &replica, prover, id, ticket, &pieces)?;
            let sealed = seal::seal_pre_commit_phase2(labels, &cache, &replica)?;
            if proof.feature_enabled(ApiFeature::SyntheticPoRep) {
                seal::generate_synth_proofs(&cache, &replica, prover, id, ticket, sealed.clone(), &pieces)?;
            }
            Ok(Self { folder, number, registered_proof, ticket, pieces, sealed })
        };
        seal().map_err(StockError::stock)
    }

    /// The request for the sector's PoRep, challenged from `seed`.
    pub fn porep(&self, seed: u64) -> Result<Request, StockError> {
        let commit = || -> Result<Request> {
            let output = seal::seal_commit_phase1(
                self.path("cache"),
                self.path("replica"),
                prover_id(MINER_ID),
                self.number.into(),
                self.ticket,
                randomness(seed),
                self.sealed.clone(),
                &self.pieces,
            )?;
            let output = BASE64_STANDARD.encode(serde_json::to_vec(&output)?);
            let file = serde_json::json!({"SectorNum": self.number, "Phase1Out": output, "SectorSize": SIZE.bytes()});
            Ok(Request {
                request_id: format!("porep-{MINER_ID}-{}", self.number),
                vanilla_proof: file.to_string().into_bytes(),
                sector_number: self.number,
                ..request(Kind::PoRep, self.registered_proof)?
            })
        };
        commit().map_err(StockError::stock)
    }

    /// Encodes data drawn from `seed` into a copy of the sector, and returns the SnapDeals request.
    pub fn update(&self, seed: u64) -> Result<Request, StockError> {
        let encode = || -> Result<Request> {
            let folder = tempfile::tempdir()?;
            let [cache, staged, replica] =
                ["cache", "staged", "replica"].map(|name| folder.path().join(name));
            fs::create_dir(&cache)?;
            File::create(&replica)?.set_len(SIZE.bytes())?;
            let mut data = [0; UNPADDED_BYTES as usize];
            ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut data);
            let pieces = stage(staged.clone(), &data)?;
            let proof = UPDATE[0];
            let key = self.path("replica");
            let key_cache = self.path("cache");
            let new = update::empty_sector_update_encode_into(
                proof, &replica, &cache, &key, &key_cache, &staged, &pieces,
            )?;
            let r_old = self.sealed.comm_r;
            let r_new = new.comm_r_new;
            let d_new = new.comm_d_new;
            let proofs = update::generate_partition_proofs(
                proof, r_old, r_new, d_new, &key, &key_cache, &replica, &cache,
            )?;
            Ok(Request {
                request_id: format!("snap-{MINER_ID}-{}", self.number),
                vanilla_proofs: proofs.into_iter().map(|proof| proof.0).collect(),
                sector_number: self.number,
                comm_r_old: r_old.into(),
                comm_r_new: r_new.into(),
                comm_d_new: d_new.into(),
                ..request(Kind::Snap, 0)?
            })
        };
        encode().map_err(StockError::stock)
    }

    /// The request for a WinningPoSt on this sector, challenged from `seed`.
    pub fn winning_post(&self, seed: u64) -> Result<Request, StockError> {
        challenge(Kind::WinningPost, 0, &[self], 0, seed).map_err(StockError::stock)
    }

    /// The sector's number.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The replica's commitment.
    pub fn comm_r(&self) -> [u8; 32] {
        self.sealed.comm_r
    }

    /// The folder that holds the sector's trees and `p_aux`.
    pub fn cache_dir(&self) -> PathBuf {
        self.path("cache")
    }

    /// The sealed file.
    pub fn replica_path(&self) -> PathBuf {
        self.path("replica")
    }

    /// The sector as the stock PoSt calls take it.
    pub fn replica(&self, proof: RegisteredPoStProof) -> PrivateReplicaInfo {
        PrivateReplicaInfo::new(proof, self.comm_r(), self.cache_dir(), self.replica_path())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

/// The request for one partition of a WindowPoSt, challenged from `seed`: one or two sectors, in the order
/// of their numbers. `registered_proof` is 5 or 10.
pub fn window_post(
    registered_proof: u64,
    sectors: &[&Sector],
    partition_index: u16,
    seed: u64,
) -> Result<Request, StockError> {
    challenge(Kind::WindowPost, registered_proof, sectors, partition_index, seed).map_err(StockError::stock)
}

fn challenge(
    kind: Kind,
    registered_proof: u64,
    sectors: &[&Sector],
    partition: u16,
    seed: u64,
) -> Result<Request> {
    let request = request(kind, registered_proof)?;
    let proof = POST[registered_proof as usize];
    let randomness = randomness(seed);
    // Challenges may depend on a sector's place, so the earlier partitions are filled with a stand-in.
    let mut ids = vec![SectorId::from(u64::MAX); usize::from(partition) * proof.sector_count()];
    ids.extend(sectors.iter().map(|sector| SectorId::from(sector.number)));
    let challenges =
        post::generate_fallback_sector_challenges(proof, &randomness, &ids, prover_id(MINER_ID))?;
    let answer = |sector: &&Sector| {
        let id = SectorId::from(sector.number);
        post::generate_single_vanilla_proof(proof, id, &sector.replica(proof), &challenges[&id])
    };
    Ok(Request {
        request_id: format!("{kind}-{MINER_ID}-{partition}"),
        vanilla_proofs: sectors.iter().map(answer).collect::<Result<_>>()?,
        randomness: randomness.into(),
        partition_index: partition.into(),
        ..request
    })
}
