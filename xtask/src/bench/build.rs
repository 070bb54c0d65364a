//! Builds precast and the peers into one folder, which needs only a driver to run.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use precast_nvcc::Nvcc;

use super::{Args, Part};
use crate::shell::{self, cargo, output};

/// The peers' package, which is outside the workspace.
pub(crate) const PEERS: &str = "--manifest-path peers/Cargo.toml";

/// Builds what the parts need, and returns the folder.
pub(super) fn programs(args: &Args) -> Result<PathBuf> {
    let needs_gpu = args.parts.iter().any(|&part| part != Part::Cpu);
    let arch = needs_gpu.then(|| args.arch.map_or_else(first_card, Ok)).transpose()?;
    let folder = shell::target().join("bench");
    fs::create_dir_all(&folder)?;
    let install = |from: &Path, name: &str| {
        output(Command::new("strip").arg("-o").arg(folder.join(name)).arg(from)).map(drop)
    };

    install(&env::current_exe()?, "xtask")?;
    install(&args.precast.clone().map_or_else(|| precast(arch), Ok)?, "precast")?;
    output(Command::new(folder.join("precast")).args(["peers", "--help"]))
        .context("precast must be built with the feature `peers`")?;

    // The peers' build scripts do not notice a change of architecture, so each has a folder of its own.
    let target = shell::target().join("peers").join(arch.map_or("cpu".into(), |arch| format!("sm_{arch}")));
    let build = |selection: &str| {
        let mut command = cargo(&format!("build --release {PEERS} {selection}"));
        command.env("CARGO_TARGET_DIR", &target);
        if let Some(arch) = arch {
            aim(&mut command, arch)?;
        }
        shell::run(&mut command)
    };
    let built = |name: &str| target.join("release").join(name);
    build(if needs_gpu { "--features sppark" } else { "" })?;
    install(&built("bellperson"), "bellperson-cpu")?;
    if needs_gpu {
        install(&built("supraseal"), "supraseal")?;
        install(&built("kernels"), "kernels")?;
        build("--features cuda")?;
        install(&built("bellperson"), "bellperson-cuda")?;
    }
    Ok(folder)
}

fn precast(arch: Option<u32>) -> Result<PathBuf> {
    let mut command = cargo("build --release --locked -p precast --features peers");
    if let Some(arch) = arch {
        command.args(["--features", "cuda-supraseal"]).env("PRECAST_CUDA_ARCHS", arch.to_string());
    }
    shell::run(&mut command)?;
    Ok(shell::target().join("release/precast"))
}

fn first_card() -> Result<u32> {
    let query = ["--id=0", "--query-gpu=compute_cap", "--format=csv,noheader"];
    let said = output(Command::new("nvidia-smi").args(query));
    said.and_then(|said| Ok(said.trim().replace('.', "").parse()?))
        .context("cannot tell the card's architecture; name it with --arch")
}

/// Points the peers' build scripts at our nvcc and at one architecture, by the variables that they read.
fn aim(command: &mut Command, arch: u32) -> Result<()> {
    let nvcc = Nvcc::find()?.sibling("nvcc");
    let bin = nvcc.parent().context("nvcc is in no folder")?;
    let before = |name: &str, folders: Vec<PathBuf>| {
        let old: Vec<_> = env::var_os(name).iter().flat_map(env::split_paths).collect();
        env::join_paths(folders.into_iter().chain(old))
    };
    // bellperson links to the driver, for which the toolkit has a stand-in.
    let stubs = ["../lib64/stubs", "../lib/stubs"].map(|folder| bin.join(folder));
    command
        .env("PATH", before("PATH", vec![bin.into()])?)
        .env("LIBRARY_PATH", before("LIBRARY_PATH", stubs.into())?)
        .env("NVCC", &nvcc)
        .env("NVCC_APPEND_FLAGS", format!("-arch=sm_{arch}"))
        .env("EC_GPU_CUDA_NVCC_ARGS", "--optimize=6 --fatbin")
        .env("PRECAST_CUDA_ARCHS", arch.to_string());
    Ok(())
}
