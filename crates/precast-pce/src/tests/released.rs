//! A compiled circuit from the first release.
//!
//! The folder `version-1` holds what the cache of commit 215e439 wrote for [`EXAMPLE`] under [`IDENTIFIER`].

use std::fs;
use std::path::Path;

use super::{Example, assert_is};
use crate::Cache;

/// It has a repeated template, slots for outside variables, inputs, and a coefficient other than one.
const EXAMPLE: Example = Example::Sectors(2);
const IDENTIFIER: &str = "two sectors";

#[test]
fn a_released_file_is_found_and_loaded_without_recording() {
    let released = Cache::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/tests/version-1"));
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::new(folder.path());
    fs::copy(released.path(IDENTIFIER), cache.path(IDENTIFIER)).unwrap();

    let pce = cache.get_or_record(IDENTIFIER, || Err("the file was not used")).unwrap();
    assert_is(&pce, EXAMPLE);
    assert!(pce.templates().len() < pce.instances().len() && !pce.slots().is_empty());
}
