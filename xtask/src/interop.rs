//! `cargo xtask interop`: precast against the code that Lotus, Curio and Damocles call their provers with.
//!
//! The tests of the first two are in Go, which is installed here if it is missing. Nothing else needs Go.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{self, cargo};

/// Lotus needs a recent Go. Any Go from 1.21 on fetches this one by itself.
const GO_TOOLCHAIN: &str = "go1.27.3";
const CIRCUITS: [&str; 4] = ["porep-2k", "snap-2k", "wpost-2k", "winning-2k"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The parts to run [default: all but overhead]
    #[arg(value_enum)]
    parts: Vec<Part>,
    /// A `precast` to test [default: a debug build of this checkout]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// Run gofmt and go vet on the Go tests
    Lint,
    /// Play lotus-miner to `precast lotus-worker`
    Lotus,
    /// Call the daemon as Curio does
    Curio,
    /// Time a 32 GiB C2 by gRPC and through the Lotus worker; give it a release build with --binary
    Overhead,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let parts = match &args.parts[..] {
        [] => &[Part::Lint, Part::Lotus, Part::Curio],
        parts => parts,
    };
    let go = Go::find_or_install()?;
    let needs_precast = parts.iter().any(|&part| part != Part::Lint);
    let settings = if needs_precast { prepare(args.binary.as_deref())? } else { Vec::new() };
    for part in parts {
        let mut command = match part {
            Part::Lint => {
                go.check_format()?;
                go.command("vet ./...")
            }
            Part::Lotus => go.command("test -count=1 -timeout=30m -v -run=^TestLotus"),
            Part::Curio => go.command("test -count=1 -timeout=30m -v -run=^TestCurio"),
            Part::Overhead => go.command("test -run=^$ -bench=. -benchtime=10x"),
        };
        shell::run(command.envs(settings.clone()))?;
    }
    Ok(())
}

/// Builds precast, makes parameters and seals sectors. Returns the variables that tell the tests where they are.
fn prepare(binary: Option<&Path>) -> Result<Vec<(&'static str, PathBuf)>> {
    let folder = shell::target().join("interop");
    let [params, cache, requests] = ["params", "cache", "requests"].map(|name| folder.join(name));
    // With `--workspace` these are the files that `cargo test --workspace` has built.
    shell::run(&mut cargo("build --workspace --locked --bin precast --example seal_sectors"))?;
    let binary = match binary {
        Some(path) => crate::pool::binary(Some(path))?,
        None => shell::target().join("debug/precast"),
    };

    if requests.exists() {
        fs::remove_dir_all(&requests)?;
    }
    let mut seal = Command::new(shell::target().join("debug/examples/seal_sectors"));
    seal.arg(&requests).arg(shell::root().join("../shared/data/lotus-2k"));
    shell::run(seal.env("FIL_PROOFS_PARENT_CACHE", folder.join("parents")))?;

    // Development parameters are the same in every run, and take a minute to make.
    let complete = params.join("complete");
    if !complete.exists() {
        let mut generate = Command::new(&binary);
        generate.args(["params", "generate", "--backend", "cpu"]).args(CIRCUITS);
        shell::run(generate.arg("--params").arg(&params).arg("--cache-dir").arg(&cache))?;
        fs::write(complete, "")?;
    }
    Ok(vec![
        ("PRECAST_BIN", binary),
        ("PRECAST_INTEROP_PARAMS", params),
        ("PRECAST_INTEROP_CACHE", cache),
        ("PRECAST_INTEROP_REQUESTS", requests),
    ])
}

/// The `go` command.
struct Go(PathBuf);

impl Go {
    fn find_or_install() -> Result<Self> {
        if Command::new("go").arg("version").output().is_ok() {
            return Ok(Self("go".into()));
        }
        let prefix = shell::target().join("interop/go");
        let program = prefix.join("bin/go");
        if !program.exists() {
            let mut install = Command::new("micromamba");
            install.args(["create", "--yes", "--quiet", "--channel", "conda-forge", "go-nocgo", "--prefix"]);
            shell::run(install.arg(prefix))
                .context("install Go, or micromamba, with which this installs it")?;
        }
        Ok(Self(program))
    }

    /// Go with these space-separated arguments, in the tests' folder.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(&self.0);
        command.current_dir(shell::root().join("tests/interop")).args(arguments.split(' '));
        command.env("GOTOOLCHAIN", GO_TOOLCHAIN).env("CGO_ENABLED", "0");
        command
    }

    /// `go fmt` would rewrite the files, so this runs the toolchain's own `gofmt`.
    fn check_format(&self) -> Result<()> {
        let root = shell::output(&mut self.command("env GOROOT"))?;
        let mut gofmt = Command::new(Path::new(root.trim()).join("bin/gofmt"));
        let unformatted = shell::output(gofmt.arg("-l").arg(shell::root().join("tests/interop")))?;
        ensure!(unformatted.is_empty(), "gofmt would change:\n{unformatted}");
        Ok(())
    }
}
