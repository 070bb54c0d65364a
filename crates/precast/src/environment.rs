//! Settings from the environment. The library and the command each compile this file, so it stays private.

use std::path::PathBuf;

/// An environment variable that names a path, unless it is empty.
pub(crate) fn path_from_env(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
