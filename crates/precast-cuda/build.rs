//! Compiles the kernels: for devices with the feature `kernels`, for the host with `emulator`.

use std::path::{Path, PathBuf};

fn main() {
    println!("cargo::rerun-if-changed=cuda");
    let source = Path::new("cuda/kernels.cu");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let fatbin = out.join("kernels.fatbin");
    if cfg!(feature = "kernels") {
        precast_nvcc::build_kernels(source, &fatbin);
    } else {
        std::fs::write(fatbin, []).expect("OUT_DIR is writable");
        println!("cargo::rustc-env=KERNEL_ARCHITECTURES=none");
    }
    if cfg!(feature = "emulator") {
        let mut host = cc::Build::new();
        host.cpp(true).cpp_link_stdlib(None).std("c++17").opt_level(2).file(source);
        host.flag("-xc++").flag("-fno-exceptions").compile("precast_host_kernels");
        println!("cargo::rustc-env=HOST_KERNEL_COMPILER={}", host.get_compiler().path().display());
    }
}
