//! `cargo xtask ci`: what every change must pass. It needs nvcc, but no GPU.

use std::process::Command;

use anyhow::Result;

use crate::bench::PEERS;
use crate::shell::{cargo, root, run as shell};

/// The features of the `precast` crate, as the distinct sets that they make: every front with every set
/// of backends. `lotus` and `damocles` each imply `server`, and `server`, `equivalence` and `peers` each imply `cli`.
const FRONTS: [&str; 8] = [
    "lotus,damocles",
    "lotus",
    "damocles",
    "server",
    "cli",
    "",
    "lotus,damocles,equivalence,peers",
    "equivalence",
];
const BACKENDS: [&str; 4] = ["", "cuda,cuda-supraseal", "cuda", "cuda-supraseal"];

/// A package outside the workspace.
pub(crate) const SAPLING: &str = "--manifest-path tests/sapling/Cargo.toml";

pub(crate) fn run() -> Result<()> {
    shell(&mut cargo("fmt --all --check"))?;
    shell(&mut cargo("test --workspace --locked"))?;
    lint("--workspace")?;
    shell(&mut cargo(&format!("fmt {SAPLING} --check")))?;
    lint(SAPLING)?;
    shell(&mut cargo(&format!("fmt {PEERS} --check")))?;
    for front in FRONTS {
        for backends in BACKENDS {
            let mut command =
                clippy(&format!("-p precast --no-default-features --features={front},{backends}"));
            // Cargo runs the build scripts anew for most fronts, and the kernels are the same in all.
            if front != FRONTS[0] {
                command.env("NVCC", root().join(".ci/skip-nvcc"));
            }
            shell(&mut command)?;
        }
    }
    Ok(())
}

fn lint(selection: &str) -> Result<()> {
    shell(&mut clippy(selection))
}

/// A GPU feature's build script compiles its kernels, so linting checks them too, for one architecture.
fn clippy(selection: &str) -> Command {
    let mut command = cargo(&format!("clippy {selection} --all-targets --locked -- -D warnings"));
    command.env("PRECAST_CUDA_ARCHS", "90");
    command
}
