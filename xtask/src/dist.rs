//! `cargo xtask dist`: a tarball with every backend, for every supported card.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use precast_nvcc::{Architectures, Nvcc};

use crate::shell::{self, cargo, output};

/// The crates whose build scripts leave a fatbin.
const KERNEL_CRATES: [&str; 2] = ["precast-cuda", "precast-ecgpu"];
const FILES: [&str; 7] = [
    "README.md",
    "LICENSE-MIT",
    "LICENSE-APACHE",
    "packaging/precast.service",
    "packaging/precast.socket",
    "packaging/precast.toml",
    "packaging/haproxy.cfg",
];
const COMPLETIONS: [(&str, &str); 3] =
    [("bash", "precast.bash"), ("zsh", "_precast"), ("fish", "precast.fish")];

pub(crate) fn run() -> Result<()> {
    let nvcc = Nvcc::find()?;
    let mut build = cargo("build --release --locked -p precast --features cuda,cuda-supraseal");
    let messages =
        output(build.arg("--message-format=json-render-diagnostics").env("PRECAST_CUDA_ARCHS", "all"))?;
    check_fatbins(&nvcc, &messages)?;

    let name = format!("precast-{}-{}-linux", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    let dist = shell::target().join("dist");
    if dist.exists() {
        fs::remove_dir_all(&dist)?;
    }
    fill(&dist.join(&name))?;
    let tarball = format!("{name}.tar.gz");
    shell::run(Command::new("tar").current_dir(&dist).args([
        "--owner=0",
        "--group=0",
        "-czf",
        &tarball,
        &name,
    ]))?;
    fs::write(dist.join("SHA256SUMS"), output(Command::new("sha256sum").current_dir(&dist).arg(&tarball))?)?;
    println!("{}", dist.join(tarball).display());
    Ok(())
}

fn fill(folder: &Path) -> Result<()> {
    let binary = folder.join("precast");
    fs::create_dir_all(folder.join("completions"))?;
    fs::copy(shell::target().join("release/precast"), &binary)?;
    shell::run(Command::new("cp").current_dir(shell::root()).arg("-r").args(FILES).arg("docs").arg(folder))?;
    for (shell, file) in COMPLETIONS {
        fs::write(
            folder.join("completions").join(file),
            output(Command::new(&binary).args(["completions", shell]))?,
        )?;
    }
    output(Command::new(&binary).args(["serve", "--check", "--config"]).arg(folder.join("precast.toml")))?;
    Ok(fs::write(
        folder.join("SHA256SUMS"),
        output(Command::new("sha256sum").current_dir(folder).arg("precast"))?,
    )?)
}

/// Checks the fatbins of the build that printed Cargo's JSON `messages`.
fn check_fatbins(nvcc: &Nvcc, messages: &str) -> Result<()> {
    let messages =
        messages.lines().map(serde_json::from_str).collect::<Result<Vec<serde_json::Value>, _>>()?;
    for name in KERNEL_CRATES {
        let of_crate =
            |message: &&serde_json::Value| message["package_id"].as_str().is_some_and(|id| id.contains(name));
        let folders: Vec<_> =
            messages.iter().filter(of_crate).filter_map(|message| message["out_dir"].as_str()).collect();
        ensure!(folders.len() == 1, "{name}'s build script ran {} times", folders.len());
        let fatbin = Path::new(folders[0]).join("kernels.fatbin");
        let list = |option| output(Command::new(nvcc.sibling("cuobjdump")).arg(option).arg(&fatbin));
        let missing = missing_code(&"all".parse()?, &(list("--list-elf")? + &list("--list-ptx")?));
        ensure!(missing.is_empty(), "{name}'s kernels lack {}", missing.join(", "));
        eprintln!("{name} has kernels for every architecture, and PTX");
    }
    Ok(())
}

/// What cuobjdump's `listing` should name and does not.
fn missing_code(architectures: &Architectures, listing: &str) -> Vec<String> {
    let numbers = architectures.numbers();
    let wanted =
        numbers.iter().map(|n| format!("sm_{n}.cubin")).chain(numbers.last().map(|n| format!("sm_{n}.ptx")));
    wanted.filter(|file| !listing.contains(file)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn code_that_a_fatbin_lacks_is_named() {
        let listing = "ELF file    1: kernels.1.sm_86.cubin\nPTX file    1: kernels.1.sm_86.ptx\n";
        assert!(super::missing_code(&"86".parse().unwrap(), listing).is_empty());
        assert_eq!(super::missing_code(&"86,90".parse().unwrap(), listing), ["sm_90.cubin", "sm_90.ptx"]);
    }
}
