//! The pipeline must build without any of Filecoin's crates.

use std::process::Command;

const FILECOIN: [&str; 5] = ["filecoin", "storage-proofs", "fr32", "neptune", "precast-engine"];

/// The Filecoin crates in `cargo tree` of a package, with its build and development dependencies.
fn filecoin_crates(package: &str) -> Vec<String> {
    let mut tree = Command::new(env!("CARGO"));
    tree.args(["tree", "--frozen", "--all-features", "--prefix", "none", "--package", package]);
    let output = tree.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let lines = String::from_utf8(output.stdout).unwrap();
    let names = lines.lines().filter_map(|line| line.split(' ').next());
    names.filter(|name| FILECOIN.iter().any(|part| name.contains(part))).map(str::to_owned).collect()
}

#[test]
fn the_pipeline_depends_on_no_filecoin_crate() {
    assert_eq!(filecoin_crates("precast-pipeline"), [""; 0]);
    assert!(filecoin_crates("precast-engine").iter().any(|name| name == "filecoin-proofs"));
}
