//! Seals 2 KiB sectors with the stock crates for `cargo xtask interop`, whose tests have no Filecoin crate.
//!
//! `seal_sectors OUT LOTUS_SECTORS` writes the requests to prove, the sectors' files, and `replicas.json`, which
//! lists those as Damocles does. It also challenges the two sectors in `LOTUS_SECTORS`, if that folder exists.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf, absolute};

use cid::Cid;
use filecoin_proofs_api::{PrivateReplicaInfo, RegisteredPoStProof, SectorId, post};
use precast_filecoin::Request;
use precast_filecoin::stock::{MINER_ID, Sector, window_post};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [out, lotus] = &arguments[..] else { return Err("usage: seal_sectors OUT LOTUS_SECTORS".into()) };
    fs::create_dir_all(out)?;
    let write =
        |name: &str, request: &Request| fs::write(out.join(format!("{name}.json")), request.to_json());

    let [first, second, third] = &[Sector::seal(5, 1)?, Sector::seal(5, 2)?, Sector::seal(5, 3)?];
    let replicas = [keep(first, out)?, keep(second, out)?, keep(third, out)?];
    fs::write(out.join("replicas.json"), serde_json::to_vec(&replicas)?)?;

    let window = window_post(10, &[first, second], 0, 1)?;
    let winning = first.winning_post(2)?;
    write("porep", &first.porep(3)?)?;
    write("ni-porep", &Sector::seal(15, 4)?.porep(3)?)?;
    write("snap", &second.update(4)?)?;
    write("wpost", &window)?;
    write("wpost-second", &window_post(10, &[third], 1, 1)?)?;
    write("wpost-placed", &window_post(5, &[first, second], 1, 5)?)?;
    write("winning", &winning)?;

    if !lotus.exists() {
        eprintln!("{lotus:?} is absent, so no sector that Lotus sealed is proved");
        return Ok(());
    }
    write("lotus-wpost", &challenge(lotus, RegisteredPoStProof::StackedDrgWindow2KiBV1_2, &[0, 1], window)?)?;
    write("lotus-winning", &challenge(lotus, RegisteredPoStProof::StackedDrgWinning2KiBV1, &[1], winning)?)?;
    Ok(())
}

/// Copies a sector's files into `out`, and describes the copy.
fn keep(sector: &Sector, out: &Path) -> Result<Value> {
    let cache_dir = absolute(out.join(format!("cache-{}", sector.number())))?;
    let sealed_file = absolute(out.join(format!("sealed-{}", sector.number())))?;
    fs::create_dir_all(&cache_dir)?;
    for entry in fs::read_dir(sector.cache_dir())? {
        let entry = entry?;
        fs::copy(entry.path(), cache_dir.join(entry.file_name()))?;
    }
    fs::copy(sector.replica_path(), &sealed_file)?;
    Ok(json!({
        "sector_id": sector.number(),
        "comm_r": sector.comm_r(),
        "cache_dir": cache_dir,
        "sealed_file": sealed_file,
    }))
}

/// `request`, with the vanilla proofs of these sectors of Lotus's in place of its own.
fn challenge(lotus: &Path, proof: RegisteredPoStProof, numbers: &[u64], request: Request) -> Result<Request> {
    let listing: Value = serde_json::from_slice(&fs::read(lotus.join("sectors.json"))?)?;
    let ids: Vec<SectorId> = numbers.iter().map(|&number| number.into()).collect();
    let randomness = request.randomness[..].try_into()?;
    let challenges = post::generate_fallback_sector_challenges(proof, &randomness, &ids, [0; 32])?;
    let mut vanilla_proofs = Vec::new();
    for (&number, id) in numbers.iter().zip(ids) {
        let cid =
            listing[0]["Sectors"][number as usize]["CommR"]["/"].as_str().ok_or("a CommR is missing")?;
        let comm_r = Cid::try_from(cid)?.hash().digest().try_into()?;
        let [cache, sealed] =
            ["cache", "sealed"].map(|kind| lotus.join(format!("{kind}/s-t0{MINER_ID}-{number}")));
        let replica = PrivateReplicaInfo::new(proof, comm_r, cache, sealed);
        vanilla_proofs.push(post::generate_single_vanilla_proof(proof, id, &replica, &challenges[&id])?);
    }
    Ok(Request { vanilla_proofs, ..request })
}
