//! Seals 2 KiB sectors for the test in `tests/damocles`, which has no Filecoin crate of its own.
//!
//! `damocles_sectors OUT` writes the sectors' files, `replicas.json` as Damocles lists them, and the requests
//! against which the stock verifier judges each answer.

use std::fs;
use std::path::absolute;

use anyhow::{Context, Result};
use precast_filecoin::stock::{Sector, window_post};
use serde_json::json;

fn main() -> Result<()> {
    let out = absolute(std::env::args_os().nth(1).context("usage: damocles_sectors OUT")?)?;
    let [first, second, third] = &[Sector::seal(5, 1)?, Sector::seal(5, 2)?, Sector::seal(5, 3)?];

    let mut replicas = Vec::new();
    for sector in [first, second, third] {
        let cache_dir = out.join(format!("cache-{}", sector.number()));
        let sealed_file = out.join(format!("sealed-{}", sector.number()));
        fs::create_dir_all(&cache_dir)?;
        for entry in fs::read_dir(sector.cache_dir())? {
            let entry = entry?;
            fs::copy(entry.path(), cache_dir.join(entry.file_name()))?;
        }
        fs::copy(sector.replica_path(), &sealed_file)?;
        replicas.push(json!({
            "sector_id": sector.number(),
            "comm_r": sector.comm_r(),
            "cache_dir": cache_dir,
            "sealed_file": sealed_file,
        }));
    }
    fs::write(out.join("replicas.json"), serde_json::to_vec(&replicas)?)?;

    for (name, request) in [
        ("porep", first.porep(1)?),
        ("ni-porep", Sector::seal(15, 4)?.porep(1)?),
        ("snap", second.update(2)?),
        ("wpost-0", window_post(10, &[first, second], 0, 3)?),
        ("wpost-1", window_post(10, &[third], 1, 3)?),
        ("winning", first.winning_post(4)?),
    ] {
        fs::write(out.join(format!("{name}.json")), request.to_json())?;
    }
    Ok(())
}
