//! `cargo xtask kernels`: nvcc alone, as the build script runs it.

use std::fs;

use anyhow::Result;
use precast_nvcc::Nvcc;

use crate::shell;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The architectures, such as 86,90 [default: $PRECAST_CUDA_ARCHS, else all that nvcc knows]
    #[arg(long, value_name = "LIST")]
    archs: Option<String>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let nvcc = Nvcc::find()?;
    let architectures = nvcc.architectures(args.archs.as_deref())?;
    let out = shell::target().join("kernels.fatbin");
    fs::create_dir_all(shell::target())?;
    eprint!("{}", nvcc.fatbin(&shell::root().join("cuda/kernels.cu"), &architectures, &out)?);
    println!("{}: {architectures}", out.display());
    Ok(())
}
