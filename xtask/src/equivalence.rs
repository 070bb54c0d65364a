//! `cargo xtask equivalence` and `soak`: build the command with the feature that adds both, and run one.

use std::process::Command;

use anyhow::Result;

use crate::shell::{self, cargo};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The GPU backends to build in; an empty list needs no nvcc
    #[arg(long, value_name = "LIST", default_value = "cuda,cuda-supraseal")]
    features: String,
    /// Only say where the binary is. It needs no other file, so it can run on another machine
    #[arg(long)]
    build_only: bool,
    /// Options for the `precast` command of the same name
    #[arg(allow_hyphen_values = true, conflicts_with = "build_only")]
    options: Vec<String>,
}

pub(crate) fn run(command: &str, args: &Args) -> Result<()> {
    let features = format!("equivalence,{}", args.features);
    shell::run(cargo("build --release -p precast --features").arg(features))?;
    let binary = shell::target().join("release/precast");
    if args.build_only {
        println!("{} {command}", binary.display());
        return Ok(());
    }
    shell::run(Command::new(binary).arg(command).args(&args.options))
}
