//! Compiles the wrapper around sppark with sppark's own compiler settings.

fn main() {
    println!("cargo::rerun-if-changed=src/sppark.cu");
    #[cfg(feature = "sppark")]
    {
        let mut nvcc = sppark::build::ccmd();
        // As in supraseal-c2's build: the host's share of an MSM runs on blst's fastest arithmetic.
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("adx") {
            nvcc.define("__ADX__", None);
        }
        nvcc.define("FEATURE_BLS12_381", None).file("src/sppark.cu").compile("timed_sppark");
    }
}
