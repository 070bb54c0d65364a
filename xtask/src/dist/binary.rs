//! The binary of a release: both GPU backends, for every supported card and the oldest drivers.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use precast_nvcc::{Architectures, Nvcc};

use crate::shell::{self, cargo, output};

/// The crates whose build scripts leave a fatbin.
const KERNEL_CRATES: [&str; 2] = ["precast-cuda", "precast-ecgpu"];
/// CUDA 12.8 is the first that knows Blackwell, and kernels from CUDA 13 need driver 580 in place of 525.
const RELEASE_TOOLKITS: std::ops::Range<u32> = 12_080..13_000;

/// Builds it and checks its kernels. With `any_cuda`, it is for whatever cards the nvcc at hand knows.
pub(super) fn build(any_cuda: bool) -> Result<PathBuf> {
    let nvcc = Nvcc::find()?;
    let version = nvcc.version()?;
    ensure!(
        any_cuda || RELEASE_TOOLKITS.contains(&version),
        "this nvcc is from CUDA {}.{}, but a release needs 12.8 or 12.9: earlier ones lack Blackwell, and later \
         ones need driver 580; set NVCC, or pass --any-cuda",
        version / 1000,
        version % 1000 / 10
    );
    let mut build = cargo("build --release --locked -p precast --features cuda,cuda-supraseal");
    let messages =
        output(build.arg("--message-format=json-render-diagnostics").env("PRECAST_CUDA_ARCHS", "all"))?;
    check_fatbins(&nvcc, &messages)?;
    Ok(shell::target().join("release/precast"))
}

/// Checks the fatbins of the build that printed Cargo's JSON `messages`.
fn check_fatbins(nvcc: &Nvcc, messages: &str) -> Result<()> {
    let messages =
        messages.lines().map(serde_json::from_str).collect::<Result<Vec<serde_json::Value>, _>>()?;
    let architectures = nvcc.architectures(Some("all"))?;
    for name in KERNEL_CRATES {
        let of_crate =
            |message: &&serde_json::Value| message["package_id"].as_str().is_some_and(|id| id.contains(name));
        let folders: Vec<_> =
            messages.iter().filter(of_crate).filter_map(|message| message["out_dir"].as_str()).collect();
        ensure!(folders.len() == 1, "{name}'s build script ran {} times", folders.len());
        let fatbin = Path::new(folders[0]).join("kernels.fatbin");
        let list = |option| output(Command::new(nvcc.sibling("cuobjdump")).arg(option).arg(&fatbin));
        let missing = missing_code(&architectures, &(list("--list-elf")? + &list("--list-ptx")?));
        ensure!(missing.is_empty(), "{name}'s kernels lack {}", missing.join(", "));
        eprintln!("{name} has kernels for {architectures}");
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
