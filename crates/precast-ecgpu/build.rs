//! Generates ec-gpu's kernels and compiles them, with the feature `kernels`.

use std::fs;
use std::path::{Path, PathBuf};

fn main() {
    println!("cargo::rerun-if-changed=src/glue.cu");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    build(&out.join("kernels.fatbin"));
}

#[cfg(feature = "kernels")]
fn build(fatbin: &Path) {
    use blstrs::{Fp, Fp2, G1Affine, G2Affine, Scalar};
    use ec_gpu::GpuName;

    let generated = ec_gpu_gen::SourceBuilder::new()
        .add_fft::<Scalar>()
        .add_multiexp::<G1Affine, Fp>()
        .add_multiexp::<G2Affine, Fp2>()
        .append_source(fs::read_to_string("src/glue.cu").expect("the crate has its sources"))
        .build_32_bit_limbs();
    // The generated names spell out module paths in blstrs, which promises nothing about them.
    let names = [
        (Scalar::name(), "Fr"),
        (Fp2::name(), "Fp2"),
        (Fp::name(), "Fp"),
        (G1Affine::name(), "G1"),
        (G2Affine::name(), "G2"),
    ];
    let text = names.iter().fold(generated, |text, (long, short)| text.replace(long, short));
    let source = fatbin.with_extension("cu");
    fs::write(&source, text).expect("OUT_DIR is writable");
    precast_nvcc::build_kernels(&source, fatbin);
}

#[cfg(not(feature = "kernels"))]
fn build(fatbin: &Path) {
    fs::write(fatbin, []).expect("OUT_DIR is writable");
    println!("cargo::rustc-env=KERNEL_ARCHITECTURES=none");
}
