//! `precast params fetch`: which files to download, and how they take their place in the folder.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};
use precast_filecoin::CircuitId;

use super::catalog::{self, Official};
use super::download::download;
use super::gateway::{Gateway, Patience};
use super::inspect;
use crate::options::Options;

/// The gateway that Lotus fetches from.
const DEFAULT_GATEWAY: &str = "https://proofs.filecoin.io/ipfs/";
const LOCK: &str = "precast-fetch.lock";

pub(super) fn run(circuits: &[CircuitId], replace: bool, options: &Options) -> Result<()> {
    let named = env::var_os("IPFS_GATEWAY").filter(|url| !url.is_empty());
    let url = named.as_ref().map_or(DEFAULT_GATEWAY.into(), |url| url.to_string_lossy());
    let gateway = Gateway::new(&url, ureq::Proxy::try_from_env(), Patience::DEFAULT)?;
    let params = options.params_dir();
    let files = catalog::files(&params, circuits.iter().copied());
    let mut report = |file: &Official, state: &str| inspect::print(file, state, None, options.json);
    fetch(&gateway, params.path(), &files, replace, &mut report)
}

/// Brings `files` into `folder`, and tells `report` what became of each.
pub(super) fn fetch(
    gateway: &Gateway,
    folder: &Path,
    files: &[Official],
    replace: bool,
    report: &mut dyn FnMut(&Official, &str) -> Result<()>,
) -> Result<()> {
    let lock = lock(folder);
    if let Err(TryLockError::WouldBlock) = lock {
        bail!("another `precast params fetch` is at work in {folder:?}; run this one when it has ended");
    }
    // Every refusal comes before the first download, so that it leaves no mixture of two setups.
    let mut wanted = Vec::new();
    for file in files {
        let (path, present) = (&file.path, file.is_present()?);
        if present && path.exists() && file.digest_at(path)? == file.digest {
            report(file, "kept")?;
            continue;
        }
        ensure!(
            replace || !present,
            "{path:?} is not the official file, and is left alone; pass --replace to fetch over it, or choose \
             another folder with --params"
        );
        wanted.push((file, present));
    }
    // A read-only folder that lacks nothing is no failure.
    if wanted.is_empty() {
        return Ok(());
    }
    let _lock = lock.map_err(io::Error::from).with_context(|| format!("cannot write to {folder:?}"))?;
    for (file, present) in wanted {
        download(gateway, file).with_context(|| format!("cannot fetch {file} from {gateway}"))?;
        let path = &file.path;
        ensure!(present || !file.is_present()?, "another program wrote {path:?} meanwhile; run this again");
        precast_io::install(path).with_context(|| format!("cannot write {path:?}"))?;
        report(file, if present { "replaced" } else { "fetched" })?;
    }
    Ok(())
}

/// The kernel frees the lock when its holder dies. The file stays: removing it would let two hold one each.
fn lock(folder: &Path) -> Result<File, TryLockError> {
    let open = || {
        fs::create_dir_all(folder)?;
        File::options().create(true).append(true).open(folder.join(LOCK))
    };
    let file = open().map_err(TryLockError::Error)?;
    file.try_lock()?;
    Ok(file)
}
