//! `cargo xtask ci`: what every change must pass. It needs nvcc, but no GPU.

use anyhow::Result;

use crate::shell::{cargo, run as shell};

/// The features of the `precast` crate. Every subset must build.
const FEATURES: [&str; 3] = ["cli", "cuda", "cuda-supraseal"];

pub(crate) fn run() -> Result<()> {
    shell(&mut cargo("fmt --all --check"))?;
    shell(&mut cargo("test --workspace --locked"))?;
    lint("--workspace")?;
    lint("-p precast --features=equivalence")?;
    for subset in 0..1 << FEATURES.len() {
        let features: Vec<_> =
            (0..FEATURES.len()).filter(|i| subset >> i & 1 == 1).map(|i| FEATURES[i]).collect();
        lint(&format!("-p precast --no-default-features --features={}", features.join(",")))?;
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
