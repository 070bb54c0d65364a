//! Fills a partial file until it has the official digest.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::catalog::Official;
use super::gateway::{Answer, Failure, Gateway};
use crate::output;

/// The most attempts in a row that bring no new byte.
pub(super) const MAX_IDLE_ATTEMPTS: u32 = 5;
const MAX_ATTEMPTS: u32 = 500;

/// Returns once the file's partial path holds the official contents. A failure keeps what may be resumed.
pub(super) fn download(gateway: &Gateway, file: &Official) -> Result<()> {
    let partial = file.partial_path();
    let length = || partial.metadata().map_or(0, |found| found.len());
    let (mut idle, mut discarded) = (0, false);
    for _ in 0..MAX_ATTEMPTS {
        let before = length();
        let error = match attempt(gateway, file, before) {
            Ok(total) => {
                let digest = file.digest_at(&partial)?;
                if digest == file.digest {
                    return Ok(());
                }
                // Without a size, only a further request tells a cut file from a wrong one.
                if total.is_none() && length() > before {
                    continue;
                }
                fs::remove_file(&partial).with_context(|| format!("cannot remove {partial:?}"))?;
                let error = anyhow!("the download has digest {digest}, not the official {}", file.digest);
                // The first time, the fault may lie in what an earlier run left.
                ensure!(!discarded, "{error}, and is discarded; set IPFS_GATEWAY to another gateway");
                (discarded, idle) = (true, 0);
                error
            }
            Err(Failure::Passing(error)) => {
                idle = if length() > before { 0 } else { idle + 1 };
                error
            }
            Err(Failure::Final(error)) => return Err(error),
        };
        ensure!(
            idle < MAX_IDLE_ATTEMPTS,
            "{idle} attempts in a row brought nothing ({error:#}); run this again to resume, or set \
             IPFS_GATEWAY to another gateway"
        );
        tracing::warn!("{file}: {error:#}; trying again from byte {}", length());
        std::thread::sleep(gateway.patience.pause * (1 << idle));
    }
    bail!("it is unfinished after {MAX_ATTEMPTS} attempts; run this again to resume")
}

/// Appends the rest of the file to the `offset` bytes that are there. Returns the size that it should have.
fn attempt(gateway: &Gateway, file: &Official, offset: u64) -> Result<Option<u64>, Failure> {
    let (partial, limit) = (file.partial_path(), file.size_limit());
    let bar = output::transfer(format_args!("fetching {file}"));
    let Answer { start, total, body } = gateway.get(&file.cid, offset, limit)?;
    total.inspect(|&total| bar.set_length(total));
    bar.set_position(start);
    bar.reset_eta();
    let mut body = bar.wrap_read(body);

    // What a gateway that ignores the range sends again is dropped, so that no answer costs progress.
    let known = offset - start;
    let skipped = io::copy(&mut (&mut body).take(known), &mut io::sink()).map_err(broken)?;
    if skipped < known {
        let error = anyhow!("its answer is shorter than {partial:?}; remove that file if this persists");
        return Err(Failure::Passing(error));
    }
    let out = File::options().create(true).append(true).open(&partial);
    let mut out = out.map_err(|error| unwritable(&partial, error))?;
    let length = offset + append(&mut (&mut body).take(limit.saturating_sub(offset)), &mut out, &partial)?;
    if length >= limit {
        fs::remove_file(&partial).map_err(|error| unwritable(&partial, error))?;
        return Err(Failure::too_long(limit));
    }
    match total {
        Some(total) if length < total => {
            Err(Failure::Passing(anyhow!("its answer ended at byte {length} of {total}")))
        }
        _ => Ok(total),
    }
}

/// Copies `body` to the file at `path`, and tells the network's failures from the disk's.
pub(super) fn append(body: &mut dyn Read, out: &mut dyn Write, path: &Path) -> Result<u64, Failure> {
    let (mut buffer, mut copied) = (vec![0; 1 << 20], 0);
    loop {
        match body.read(&mut buffer).map_err(broken)? {
            0 => return Ok(copied),
            count => {
                out.write_all(&buffer[..count]).map_err(|error| unwritable(path, error))?;
                copied += count as u64;
            }
        }
    }
}

fn broken(error: io::Error) -> Failure {
    Failure::Passing(anyhow!("its answer broke off: {error}"))
}

fn unwritable(path: &Path, error: io::Error) -> Failure {
    Failure::Final(match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            anyhow!("the disk is full at {path:?}: {error}; make room, and run this again to resume")
        }
        _ => anyhow!("cannot write {path:?}: {error}"),
    })
}
