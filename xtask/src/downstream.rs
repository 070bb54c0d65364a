//! `cargo xtask downstream`: the last commit as its users get it, through a git URL.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::shell::{self, cargo, git, output};

/// The sets of GPU features, the fastest backend first in each.
const FEATURES: [&str; 4] = ["", "cuda", "cuda-supraseal", "cuda-supraseal,cuda"];
/// The outside crate's programs: the library's examples.
const PROGRAMS: [&str; 2] = ["cube", "drop_in"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Leave out the GPU features, so that no nvcc is needed
    #[arg(long)]
    cpu_only: bool,
    /// Copy each build's programs to this folder, to run them on a machine with a GPU
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
}

/// A folder outside the checkout, and the commit that it uses.
struct Outside<'a> {
    folder: &'a Path,
    url: String,
    commit: String,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let scratch = tempfile::Builder::new().prefix("precast-downstream-").tempdir()?;
    let url = format!("file://{}", shell::root().display());
    let outside = Outside { folder: scratch.path(), url, commit: git(&["rev-parse", "HEAD"])?.trim().into() };
    outside.write_crate()?;
    shell::run(&mut outside.cargo("fetch"))?;
    outside.install()?;
    for features in &FEATURES[..if args.cpu_only { 1 } else { FEATURES.len() }] {
        outside.prove(features)?;
        args.keep.iter().try_for_each(|folder| keep(features, folder))?;
    }
    Ok(())
}

fn built(program: &str) -> PathBuf {
    shell::target().join("release").join(program)
}

fn keep(features: &str, folder: &Path) -> Result<()> {
    let folder = folder.join(if features.is_empty() { "cpu".into() } else { features.replace(',', "+") });
    fs::create_dir_all(&folder)?;
    PROGRAMS.iter().try_for_each(|name| Ok(fs::copy(built(name), folder.join(name)).map(drop)?))
}

impl Outside<'_> {
    /// Every build shares the checkout's target folder.
    fn cargo(&self, arguments: &str) -> Command {
        let mut command = cargo(arguments);
        command.current_dir(self.folder).env("CARGO_TARGET_DIR", shell::target());
        command
    }

    /// With the commit's lock file, so that dependencies are those that the workspace has compiled.
    fn write_crate(&self) -> Result<()> {
        let Self { folder, url, commit } = self;
        let source = format!("git = {url:?}, rev = {commit:?}");
        let manifest = format!(
            r#"[package]
name = "downstream"
edition = "2024"

[workspace]

[features]
cuda = ["precast/cuda"]
cuda-supraseal = ["precast/cuda-supraseal"]

[dependencies]
anyhow = "1"
base64 = "0.22"
precast = {{ {source}, default-features = false }}
serde_json = "1"

# The features that the command adds to crates below Filecoin's, which would otherwise be compiled again.
log = {{ version = "0.4", features = ["std"] }}
serde_core = "1"
smallvec = {{ version = "1", features = ["const_generics", "const_new"] }}
tracing-core = "0.1"
"#
        );
        fs::create_dir_all(folder.join("src/bin"))?;
        fs::write(folder.join("Cargo.toml"), manifest)?;
        let copy = |from: &str, to: &str| -> Result<()> {
            Ok(fs::write(folder.join(to), git(&["show", &format!("{commit}:{from}")])?)?)
        };
        copy("Cargo.lock", "Cargo.lock")?;
        PROGRAMS.iter().try_for_each(|name| {
            copy(&format!("crates/precast/examples/{name}.rs"), &format!("src/bin/{name}.rs"))
        })
    }

    /// Installs the command and runs its demo, which leaves the parameters for [`prove`](Self::prove).
    fn install(&self) -> Result<()> {
        let mut install = self.cargo("install precast --locked --root installed");
        shell::run(install.args(["--git", &self.url, "--rev", &self.commit]))?;
        let mut demo = self.program(&self.folder.join("installed/bin/precast"));
        shell::run(demo.args(["demo", "--kind", "wpost", "--params", "params"]))
    }

    fn prove(&self, features: &str) -> Result<()> {
        shell::run(self.cargo("build --release --features").arg(features))?;
        let said = output(&mut self.program(&built("cube")))?;
        print!("{said}");
        ensure!(is_in_place(features, &said), "with the features {features:?}, another backend was expected");
        shell::run(self.program(&built("drop_in")).arg("wpost-2k"))
    }

    fn program(&self, path: &Path) -> Command {
        let mut command = Command::new(path);
        command.current_dir(self.folder).env("XDG_CACHE_HOME", self.folder.join("cache"));
        command.env("FIL_PROOFS_PARAMETER_CACHE", self.folder.join("params"));
        command
    }
}

/// Whether `cube` says that it proved on the build's fastest backend, or on the CPU and why on no other.
fn is_in_place(features: &str, said: &str) -> bool {
    let backends = || features.split_terminator(',');
    let (result, reasons) = said.split_once('\n').unwrap_or_default();
    let is_excused = |name| reasons.split(['(', ' ']).any(|word| word == name);
    let expected = backends().find(|&name| !is_excused(name)).unwrap_or("cpu");
    result.ends_with(&format!(" on {expected}"))
}

#[cfg(test)]
mod tests {
    use super::is_in_place;

    #[test]
    fn a_feature_that_adds_no_backend_is_noticed() {
        assert!(is_in_place("", "proved on cpu\n"));
        assert!(is_in_place("cuda-supraseal,cuda", "proved on cuda-supraseal\n"));
        assert!(is_in_place("cuda", "proved on cpu\n(cuda cannot run: no driver)\n"));
        assert!(!is_in_place("cuda", "proved on cpu\n"));
        assert!(!is_in_place("cuda-supraseal,cuda", "proved on cpu\n(cuda-supraseal finds no device)\n"));
    }
}
