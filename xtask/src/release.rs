//! `cargo xtask release`: a new version, packaged and built from its packages. It publishes nothing.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, value};

use crate::bench::PEERS;
use crate::ci::SAPLING;
use crate::shell::{self, cargo};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The new version, such as 0.2.0
    version: String,
    /// After the dry run on a copy of the last commit, set the version in this checkout too
    #[arg(long)]
    write: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let folder = shell::target().join("release-check");
    let copy = folder.join("source");
    if copy.exists() {
        fs::remove_dir_all(&copy)?;
    }
    shell::run(Command::new("git").args(["clone", "--quiet"]).arg(shell::root()).arg(&copy))?;
    set_version(&copy, &args.version)?;
    // Cargo orders the crates by their dependencies, and builds each from the packages before it.
    let mut package = cargo("package --workspace --exclude xtask --exclude precast-tests --allow-dirty");
    shell::run(package.current_dir(&copy).env("CARGO_TARGET_DIR", &folder))?;
    println!("{}", folder.join("package").display());
    if args.write {
        set_version(shell::root(), &args.version)?;
        shell::run(&mut cargo(&format!("update --workspace {SAPLING}")))?;
        shell::run(&mut cargo(&format!("update --workspace {PEERS}")))?;
    }
    Ok(())
}

fn set_version(root: &Path, version: &str) -> Result<()> {
    let manifest = root.join("Cargo.toml");
    fs::write(&manifest, bumped(&fs::read_to_string(&manifest)?, version)?)?;
    shell::run(cargo("update --workspace").current_dir(root))
}

/// The root manifest with the workspace's version, and that of each of its own crates, replaced.
fn bumped(manifest: &str, version: &str) -> Result<String> {
    let mut manifest: DocumentMut = manifest.parse()?;
    let workspace = &mut manifest["workspace"];
    workspace["package"]["version"] = value(version);
    let dependencies = workspace["dependencies"].as_table_mut().context("no [workspace.dependencies]")?;
    for (_, dependency) in dependencies.iter_mut() {
        if dependency.get("path").is_some() {
            dependency["version"] = value(version);
        }
    }
    Ok(manifest.to_string())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_our_own_versions_change() {
        let manifest = |ours| {
            format!(
                r#"[workspace.package]
version = "{ours}"

[workspace.dependencies]
precast-pce = {{ version = "{ours}", path = "crates/precast-pce" }}
# A comment is kept.
other = {{ version = "0.1.0" }}
plain = "0.1.0"
"#
            )
        };
        assert_eq!(super::bumped(&manifest("0.1.0"), "0.2.0").unwrap(), manifest("0.2.0"));
    }
}
