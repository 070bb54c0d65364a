//! `cargo xtask ci`: what every change must pass. It needs nvcc, but no GPU.

use anyhow::Result;

use crate::shell::{cargo, run as shell};

/// The features of the `precast` crate, as the distinct sets that they make: every front with every set
/// of backends. `server` and `equivalence` each imply `cli`.
const FRONTS: [&str; 5] = ["server", "cli", "", "server,equivalence", "equivalence"];
const BACKENDS: [&str; 4] = ["", "cuda,cuda-supraseal", "cuda", "cuda-supraseal"];

/// The one package outside the workspace.
pub(crate) const SAPLING: &str = "--manifest-path tests/sapling/Cargo.toml";

pub(crate) fn run() -> Result<()> {
    shell(&mut cargo("fmt --all --check"))?;
    shell(&mut cargo("test --workspace --locked"))?;
    lint("--workspace")?;
    shell(&mut cargo(&format!("fmt {SAPLING} --check")))?;
    lint(SAPLING)?;
    for front in FRONTS {
        for backends in BACKENDS {
            lint(&format!("-p precast --no-default-features --features={front},{backends}"))?;
        }
    }
    Ok(())
}

/// A GPU feature's build script compiles its kernels, so linting checks them too, for one architecture.
fn lint(selection: &str) -> Result<()> {
    shell(
        cargo(&format!("clippy {selection} --all-targets --locked -- -D warnings"))
            .env("PRECAST_CUDA_ARCHS", "90"),
    )
}
