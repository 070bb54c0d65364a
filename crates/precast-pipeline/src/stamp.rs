//! Notices that files have changed, without reading them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A value that changes whenever one of some files appears, goes, or is replaced or written to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp(u64);

impl Stamp {
    /// The stamp of these files as they are now.
    pub fn of(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let mut hasher = DefaultHasher::new();
        for path in paths {
            let metadata = path.as_ref().metadata().ok();
            metadata.map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec())).hash(&mut hasher);
        }
        Self(hasher.finish())
    }
}

/// For keys that are not files: any number that changes with them.
impl From<u64> for Stamp {
    fn from(version: u64) -> Self {
        Self(version)
    }
}
