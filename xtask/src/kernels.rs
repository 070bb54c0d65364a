//! `cargo xtask kernels`: nvcc alone, as the build script runs it.

use std::fs;

use anyhow::Result;
use precast_nvcc::{Architectures, Nvcc};

use crate::shell;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The architectures, such as 86,90 [default: $PRECAST_CUDA_ARCHS, else all]
    #[arg(long, value_name = "LIST")]
    archs: Option<Architectures>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let architectures = args.archs.clone().map_or_else(Architectures::from_env, Ok)?;
    let out = shell::target().join("kernels.fatbin");
    fs::create_dir_all(shell::target())?;
    eprint!("{}", Nvcc::find()?.fatbin(&shell::root().join("cuda/kernels.cu"), &architectures, &out)?);
    println!("{}: {architectures}", out.display());
    Ok(())
}
