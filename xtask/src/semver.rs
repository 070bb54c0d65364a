//! `cargo xtask semver`: the checkout's public API against the last release's.
//!
//! cargo-semver-checks would build each crate's dependencies anew, for each of the two versions. So one scratch crate
//! depends on both versions of everything, and the tool is given the rustdoc JSON from that.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::shell::{self, cargo, git, output, root};

/// The commit of the last release.
const RELEASE: &str = "215e439";

/// Its crates, each with the features that add public items.
const CRATES: [(&str, &[&str]); 11] = [
    ("precast", &["equivalence"]),
    ("precast-cuda", &["bench", "conformance"]),
    ("precast-ecgpu", &["conformance"]),
    ("precast-engine", &[]),
    ("precast-filecoin", &[]),
    ("precast-groth16", &["conformance"]),
    ("precast-nvcc", &[]),
    ("precast-pce", &[]),
    ("precast-server", &[]),
    ("precast-srs", &[]),
    ("precast-witness", &[]),
];

/// Its examples, which must build unchanged.
const EXAMPLES: [&str; 3] = ["cube", "drop_in", "window_post"];

/// Released items that another crate now defines. cargo-semver-checks would report them as missing.
struct Moved {
    from: &'static str,
    items: &'static [&'static str],
    /// The file that compiles only while they are as released.
    compile_test: &'static str,
}

const MOVED: [Moved; 3] = [
    Moved {
        from: "precast",
        items: &["BackendError", "Choice", "NAMES", "built_in", "drills"],
        compile_test: "crates/precast/tests/end_to_end/released.rs",
    },
    Moved {
        from: "precast-engine",
        items: &[
            "CircuitStatus",
            "DeviceStatus",
            "DeviceWork",
            "EngineError",
            "Fault",
            "Health",
            "JobStatus",
            "PartitionState",
            "PartitionStatus",
            "PceLoad",
            "Phase",
            "Preloaded",
            "Readiness",
            "Span",
            "Timings",
            "chrome_trace",
            "host_memory",
        ],
        compile_test: "crates/precast-engine/src/tests/released.rs",
    },
    Moved {
        from: "precast-filecoin",
        items: &["PROOF_BYTES", "Verifier"],
        compile_test: "crates/precast/tests/end_to_end/released.rs",
    },
];

const RUSTDOC_FLAGS: &str = "-Z unstable-options --output-format json --document-private-items --document-hidden-items --cap-lints allow";

pub(crate) fn run() -> Result<()> {
    output(&mut cargo("semver-checks --version"))
        .context("cargo-semver-checks is needed; run `cargo install cargo-semver-checks --locked`")?;
    let scratch = Scratch::create()?;
    shell::run(&mut scratch.cargo("check --bins"))?;

    let [released, current] = scratch.packages()?;
    let released_docs = scratch.document(&released, "released")?;
    let current_docs = scratch.document(&current, "current")?;
    let mut broken = Vec::new();
    for (name, _) in CRATES {
        let mut features = released[name].features.iter();
        if let Some(lost) = features.find(|feature| !current[name].features.contains(feature)) {
            eprintln!("{name} has lost its feature `{lost}`");
            broken.push(name);
        }
        let baseline = released_docs.join(json_name(name));
        hide_moved_items(name, &baseline)?;
        let mut check = cargo("semver-checks --release-type minor --baseline-rustdoc");
        check.arg(baseline).arg("--current-rustdoc").arg(current_docs.join(json_name(name)));
        if shell::run(&mut check).is_err() {
            broken.push(name);
        }
    }
    broken.dedup();
    ensure!(broken.is_empty(), "not compatible with {RELEASE}: {}", broken.join(", "));
    println!("all {} crates are compatible with {RELEASE}, and its examples build", CRATES.len());
    Ok(())
}

fn json_name(package: &str) -> String {
    format!("{}.json", package.replace('-', "_"))
}

/// Marks a crate's [moved](MOVED) items as hidden in its released documentation, which exempts them.
fn hide_moved_items(package: &str, path: &Path) -> Result<()> {
    let Some(moved) = MOVED.iter().find(|moved| moved.from == package) else { return Ok(()) };
    let test = fs::read_to_string(root().join(moved.compile_test))?;
    let mut docs: Value = serde_json::from_slice(&fs::read(path)?)?;
    for &name in moved.items {
        ensure!(test.contains(name), "{} does not check the moved item {name}", moved.compile_test);
        // Only items of a module have a path, so this finds no field or method of the same name.
        let paths = docs["paths"].as_object().context("rustdoc gave no paths")?;
        let is_named = |item: &Value| {
            let last = item["path"].as_array().and_then(|path| path.last());
            item["crate_id"] == 0 && item["kind"] != "variant" && last.is_some_and(|last| last == name)
        };
        let ids: Vec<_> = paths.iter().filter(|(_, item)| is_named(item)).map(|(id, _)| id.clone()).collect();
        ensure!(!ids.is_empty(), "the release of {package} has no item {name}");
        for id in ids {
            docs["index"][id]["attrs"] = json!([{ "other": "#[doc(hidden)]" }]);
        }
    }
    Ok(fs::write(path, docs.to_string())?)
}

/// One version of one crate.
struct Package {
    /// Cargo's name for it.
    id: String,
    features: Vec<String>,
}

type Packages = BTreeMap<String, Package>;

/// A crate that depends on the release and on the checkout. Its programs are the released examples, which use the
/// checkout.
struct Scratch {
    folder: PathBuf,
}

impl Scratch {
    fn create() -> Result<Self> {
        let folder = shell::target().join("semver");
        let url = format!("file://{}", root().display());
        let mut manifest = String::from(
            r#"[package]
name = "scratch"
edition = "2024"

[workspace]

[profile.dev]
debug = false
incremental = false

[dependencies]
anyhow = "1"
base64 = "0.22"
serde_json = "1"
"#,
        );
        let commit = git(&["rev-parse", RELEASE])?;
        for (name, features) in CRATES {
            let path = root().join("crates").join(name);
            let source = format!("git = {url:?}, rev = {:?}", commit.trim());
            writeln!(manifest, "{name} = {{ path = {path:?}, features = {features:?} }}")?;
            writeln!(
                manifest,
                "released-{name} = {{ package = {name:?}, {source}, features = {features:?} }}"
            )?;
        }
        fs::create_dir_all(folder.join("src/bin"))?;
        fs::write(folder.join("Cargo.toml"), manifest)?;
        fs::copy(root().join("Cargo.lock"), folder.join("Cargo.lock"))?;
        for name in EXAMPLES {
            let text = git(&["show", &format!("{RELEASE}:crates/precast/examples/{name}.rs")])?;
            fs::write(folder.join(format!("src/bin/{name}.rs")), text)?;
        }
        Ok(Self { folder })
    }

    /// Rustdoc's JSON is unstable. The variable that allows it would make build scripts run again, so the scratch
    /// crate has a target folder of its own.
    fn cargo(&self, arguments: &str) -> Command {
        let mut command = cargo(arguments);
        command.current_dir(&self.folder).env("CARGO_TARGET_DIR", self.folder.join("target"));
        command.env("RUSTC_BOOTSTRAP", "1").env("RUSTDOCFLAGS", RUSTDOC_FLAGS);
        command
    }

    /// The released and the current version of each of [`CRATES`].
    fn packages(&self) -> Result<[Packages; 2]> {
        let metadata = output(&mut self.cargo("metadata --format-version 1 --filter-platform host-tuple"))?;
        let metadata: Value = serde_json::from_str(&metadata)?;
        let mut released = Packages::new();
        let mut current = Packages::new();
        for package in metadata["packages"].as_array().context("cargo lists no packages")? {
            let Some((name, _)) = CRATES.into_iter().find(|(name, _)| package["name"] == *name) else {
                continue;
            };
            let id = package["id"].as_str().context("a package has no id")?.to_owned();
            let features =
                package["features"].as_object().into_iter().flat_map(|all| all.keys().cloned()).collect();
            let version = if package["source"].is_null() { &mut current } else { &mut released };
            version.insert(name.to_owned(), Package { id, features });
        }
        Ok([released, current])
    }

    /// Writes the rustdoc JSON of `packages` to a folder called `label`, and returns that.
    fn document(&self, packages: &Packages, label: &str) -> Result<PathBuf> {
        let mut command = self.cargo("doc --no-deps --lib");
        for package in packages.values() {
            command.args(["-p", &package.id]);
        }
        shell::run(&mut command)?;
        let folder = self.folder.join(label);
        fs::create_dir_all(&folder)?;
        for name in packages.keys().map(|name| json_name(name)) {
            let written = self.folder.join("target/doc").join(&name);
            // Hidden items are released too, but cargo-semver-checks would skip them.
            let docs = fs::read_to_string(&written)?.replace("#[doc(hidden)]", "#[doc(inline)]");
            fs::write(folder.join(name), docs)?;
            // The other version has the same file name, and cargo must not take this one for it.
            fs::remove_file(written)?;
        }
        Ok(folder)
    }
}
