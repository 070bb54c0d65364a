//! The folder of failed requests. Each is a request file, as `precast prove` reads them.

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::hash::{BuildHasher, BuildHasherDefault};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use precast_filecoin::Request;
use precast_io::Size;
use xxhash_rust::xxh3::Xxh3Default;

use super::HistoryConfig;
use super::journal::write_private;

const FOLDER_NAME: &str = "failed-requests";
const DIGITS: usize = 16;

pub(super) struct KeptRequests {
    folder: PathBuf,
    max_files: usize,
    max_bytes: u64,
}

struct KeptFile {
    name: String,
    path: PathBuf,
    bytes: u64,
    /// When its request last failed.
    modified: SystemTime,
}

/// Equal requests get the same name, so a client's ten tries of one request take one place.
pub(super) fn file_name(request: &Request) -> String {
    format!("{:0DIGITS$x}.json", BuildHasherDefault::<Xxh3Default>::default().hash_one(request))
}

fn is_file_name(name: &str) -> bool {
    let digest = name.strip_suffix(".json");
    digest.is_some_and(|digest| digest.len() == DIGITS && digest.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

impl KeptRequests {
    pub(super) fn new(dir: &Path, config: &HistoryConfig) -> Self {
        Self {
            folder: dir.join(FOLDER_NAME),
            max_files: config.keep_requests,
            max_bytes: config.max_request_bytes,
        }
    }

    /// Saves `request` under its [`file_name`], in place of the oldest ones if the limits call for that.
    pub(super) fn keep(&self, name: &str, request: &Request) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        fs::set_permissions(&self.folder, Permissions::from_mode(0o700))?;
        let path = self.folder.join(name);
        if !path.exists() {
            let json = request.to_json();
            let Some(other_bytes) = self.max_bytes.checked_sub(json.len() as u64) else {
                let limit = Size(self.max_bytes);
                return Err(io::Error::other(format!(
                    "it is larger than history.max_request_bytes, {limit}"
                )));
            };
            self.trim_to(self.max_files.saturating_sub(1), other_bytes)?;
            write_private(&path, json.as_bytes())?;
        }
        // The file system's own clock is too coarse to order two files of the same moment.
        File::open(path)?.set_modified(SystemTime::now())
    }

    /// Deletes what is over the limits, which may have been lowered since the last daemon.
    pub(super) fn trim(&self) -> io::Result<()> {
        self.trim_to(self.max_files, self.max_bytes)
    }

    /// The path of each file, by its name.
    pub(super) fn paths(&self) -> HashMap<String, PathBuf> {
        self.list().into_iter().map(|file| (file.name, file.path)).collect()
    }

    fn trim_to(&self, max_files: usize, max_bytes: u64) -> io::Result<()> {
        let mut bytes = 0;
        for (index, file) in self.list().into_iter().enumerate() {
            bytes += file.bytes;
            if index >= max_files || bytes > max_bytes {
                fs::remove_file(file.path)?;
            }
        }
        Ok(())
    }

    /// Newest first. A file that an operator has renamed is no longer one of them, and stays.
    fn list(&self) -> Vec<KeptFile> {
        let describe = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok().filter(|name| is_file_name(name))?;
            let metadata = entry.metadata().ok()?;
            Some(KeptFile {
                name,
                path: entry.path(),
                bytes: metadata.len(),
                modified: metadata.modified().ok()?,
            })
        };
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries.filter_map(describe).collect();
        files.sort_by_key(|file| std::cmp::Reverse(file.modified));
        files
    }
}
