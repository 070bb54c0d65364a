//! Fills a partial file until it has the official digest.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use crate::gateway::{Gateway, Response};
use crate::{Activity, FetchError, GatewayError, OfficialFile, Progress};

/// The most attempts in a row that bring no new byte.
pub(crate) const MAX_IDLE_ATTEMPTS: u32 = 5;
const MAX_ATTEMPTS: u32 = 500;
const BUFFER_BYTES: usize = 1 << 20;

/// Why an attempt ended without the file. Only the gateway's failures can be worth another attempt.
#[derive(Debug)]
pub(crate) enum Failure {
    Gateway(GatewayError),
    Disk(FetchError),
}

impl From<GatewayError> for Failure {
    fn from(error: GatewayError) -> Self {
        Self::Gateway(error)
    }
}

impl From<FetchError> for Failure {
    fn from(error: FetchError) -> Self {
        Self::Disk(error)
    }
}

/// Returns once the file's partial path holds the official contents. A failure keeps what may be resumed.
pub(crate) fn download(
    gateway: &Gateway,
    file: &OfficialFile,
    progress: &dyn Progress,
) -> Result<(), Failure> {
    let partial = file.partial_path();
    let length = || partial.metadata().map_or(0, |found| found.len());
    let mut idle_attempts = 0;
    let mut has_discarded = false;
    for _ in 0..MAX_ATTEMPTS {
        let before = length();
        match attempt(gateway, file, before, progress) {
            Ok(total) => {
                let digest = file.digest_at(&partial, progress)?;
                if digest == file.digest {
                    return Ok(());
                }
                // Without a size, only a further request tells a cut file from a wrong one.
                if total.is_none() && length() > before {
                    continue;
                }
                fs::remove_file(&partial).map_err(FetchError::io("remove", &partial))?;
                // The first time, the fault may lie in what an earlier run left.
                if has_discarded {
                    return Err(GatewayError::WrongDigest { digest, official: file.digest.clone() }.into());
                }
                has_discarded = true;
                idle_attempts = 0;
                tracing::warn!(
                    "{file}: the download has digest {digest}, not the official {}; starting again",
                    file.digest
                );
            }
            Err(Failure::Gateway(error)) if error.is_transient() => {
                idle_attempts = if length() > before { 0 } else { idle_attempts + 1 };
                if idle_attempts == MAX_IDLE_ATTEMPTS {
                    return Err(
                        GatewayError::NoProgress { attempts: idle_attempts, last: error.into() }.into()
                    );
                }
                tracing::warn!("{file}: {error}; trying again from byte {}", length());
            }
            Err(failure) => return Err(failure),
        }
        std::thread::sleep(gateway.timeouts.retry_delay * (1 << idle_attempts));
    }
    Err(GatewayError::Unfinished(MAX_ATTEMPTS).into())
}

/// Appends the rest of the file to the `offset` bytes that are there. Returns the size that it should have.
fn attempt(
    gateway: &Gateway,
    file: &OfficialFile,
    offset: u64,
    progress: &dyn Progress,
) -> Result<Option<u64>, Failure> {
    let partial = file.partial_path();
    let limit = file.size_limit();
    let meter = progress.begin(Activity::Fetching, file);
    let Response { start, total, mut body } = gateway.get(&file.cid, offset, limit)?;
    meter(start, total);

    // What a gateway that ignores the range sends again is dropped, so that no answer costs progress.
    let repeated = offset - start;
    let on_skip = |bytes| meter(start + bytes, total);
    if copy(&mut (&mut body).take(repeated), &mut io::sink(), &partial, on_skip)? < repeated {
        return Err(GatewayError::ShorterThanPartial(partial).into());
    }

    let out = File::options().create(true).append(true).open(&partial);
    let mut out = out.map_err(FetchError::io("write", &partial))?;
    let mut rest = body.take(limit.saturating_sub(offset));
    let length = offset + copy(&mut rest, &mut out, &partial, |bytes| meter(offset + bytes, total))?;
    if length >= limit {
        fs::remove_file(&partial).map_err(FetchError::io("remove", &partial))?;
        return Err(GatewayError::TooLong(limit).into());
    }
    match total {
        Some(total) if length < total => Err(GatewayError::Truncated { length, total }.into()),
        _ => Ok(total),
    }
}

/// Copies `body` to the file at `path`, and tells the network's failures from the disk's. `on_progress` is
/// told the bytes copied so far.
pub(crate) fn copy(
    body: &mut dyn Read,
    out: &mut dyn Write,
    path: &Path,
    on_progress: impl Fn(u64),
) -> Result<u64, Failure> {
    let mut buffer = vec![0; BUFFER_BYTES];
    let mut copied = 0;
    loop {
        let count = body.read(&mut buffer).map_err(GatewayError::Broken)?;
        if count == 0 {
            return Ok(copied);
        }
        out.write_all(&buffer[..count]).map_err(FetchError::io("write", path))?;
        copied += count as u64;
        on_progress(copied);
    }
}
