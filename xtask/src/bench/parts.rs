//! The order of a run. One program runs at a time, and one circuit's parameters take memory at a time.

use std::fs;
use std::io::ErrorKind;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::results::{EARLIER, Results};
use super::{Args, Part};

/// The parts that share the large PoRep's parameters.
const POREP: [Part; 4] = [Part::Porep, Part::Supraseal, Part::Cuda, Part::Bellperson];
/// The steps from which each part's rows are filled.
const FIGURES: [(Part, &[&str]); 9] = [
    (Part::Kernels, &["rates", "msm", "ntt"]),
    (Part::Small, &["small_gpu", "small_supraseal", "small_cuda"]),
    (Part::Cpu, &["small_cpu", "small_stock", "small_bellperson"]),
    (Part::Porep, &["porep_plain", "porep_key", "porep", "porep_empty", "porep_xyzz", "porep_small"]),
    (Part::Supraseal, &["porep_supraseal"]),
    (Part::Cuda, &["porep_cuda"]),
    (Part::Bellperson, &["porep_bellperson"]),
    (Part::Snap, &["snap_key", "snap", "snap_small"]),
    (Part::Wpost, &["wpost", "wpost_key", "wpost_full", "wpost_short"]),
];
const GPU: [&str; 4] = ["--backend", "cuda-supraseal", "--devices", "0"];
/// What an 8 GB card has for a proof.
const SMALL_CARD: &[&str] = &["--device-memory", "7GiB"];

/// The name of a step, and the options that it gives `precast bench`.
type Variant<'a> = (&'a str, &'a [&'a str]);

/// 17.3 GiB is what a 24 GiB card has by default.
const POREP_WITH_KEY: [Variant; 4] = [
    ("porep", &[]),
    ("porep_empty", &["--empty"]),
    ("porep_xyzz", &["--device-memory", "17.3GiB", "--addition", "xyzz"]),
    ("porep_small", SMALL_CARD),
];

pub(super) fn run(args: &Args, programs: &Path, results: &mut Results) -> Result<()> {
    ensure!(programs.join("precast").is_file(), "{programs:?} lacks the programs; make it with --build-only");
    let earlier = args.earlier.as_deref().map(Build::earlier).transpose()?;
    let chosen = FIGURES.iter().filter(|(part, _)| args.parts.contains(part));
    for step in chosen.flat_map(|(_, steps)| *steps) {
        results.forget(step);
        results.forget(&format!("{EARLIER}{step}"));
    }

    let today = Build { program: programs.join("precast"), prefix: "" };
    let mut run = Run { args, programs, today: &today, earlier: earlier.as_ref(), results };
    if run.wants(&[Part::Kernels]) {
        run.kernels()?;
    }
    let sized = |kind: &str| format!("{kind}-{}", args.sector);
    run.with_circuit(&[Part::Small, Part::Cpu], "small", "porep-2k".into(), Run::small)?;
    run.with_circuit(&POREP, "porep", sized("porep"), Run::porep)?;
    run.with_circuit(&[Part::Snap], "snap", sized("snap"), |run, files| {
        run.with_key(files, &[("snap", &[]), ("snap_small", SMALL_CARD)])
    })?;
    run.with_circuit(&[Part::Wpost], "wpost", sized("wpost"), Run::wpost)
}

struct Run<'a> {
    args: &'a Args,
    programs: &'a Path,
    today: &'a Build,
    earlier: Option<&'a Build>,
    results: &'a mut Results,
}

/// A `precast` to measure.
struct Build {
    program: PathBuf,
    /// What stands before the names of its steps.
    prefix: &'static str,
}

impl Build {
    fn earlier(program: &Path) -> Result<Self> {
        let program = program.canonicalize().with_context(|| format!("cannot find {program:?}"))?;
        Ok(Self { program, prefix: EARLIER })
    }

    /// The stock crates take settings from the working directory, and their folder from the environment.
    fn command(&self, files: &Files, cache: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command.current_dir(&files.folder).env("FIL_PROOFS_PARAMETER_CACHE", &files.params);
        command.arg("--json").arg("--cache-dir").arg(cache);
        command
    }

    fn step(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }
}

/// One circuit's files.
struct Files {
    /// What its steps' names start with.
    prefix: &'static str,
    circuit: String,
    folder: PathBuf,
    params: PathBuf,
}

impl Files {
    /// A cache that never holds a Lagrange key.
    fn cache(&self) -> PathBuf {
        self.folder.join("cache")
    }

    fn request(&self) -> PathBuf {
        self.folder.join("request.json")
    }

    fn partition(&self) -> PathBuf {
        self.folder.join("partition")
    }

    fn step(&self, name: &str) -> String {
        format!("{}_{name}", self.prefix)
    }
}

impl Run<'_> {
    fn wants(&self, parts: &[Part]) -> bool {
        parts.iter().any(|part| self.args.parts.contains(part))
    }

    fn record(&mut self, step: &str, command: &mut Command) -> Result<bool> {
        self.results.record(step, command, Duration::from_secs(self.args.limit))
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.programs.join(name));
        command.env_remove("BELLMAN_NO_GPU");
        command
    }

    fn kernels(&mut self) -> Result<()> {
        let sizes = [self.args.least, self.args.most, self.args.repeats].map(|number| number.to_string());
        for step in ["rates", "msm", "ntt"] {
            self.record(step, self.program("kernels").arg(step).args(&sizes))?;
        }
        Ok(())
    }

    /// If one of `parts` is wanted, makes the circuit's parameters, calls `measure`, and removes them.
    fn with_circuit(
        &mut self,
        parts: &[Part],
        prefix: &'static str,
        circuit: String,
        measure: impl FnOnce(&mut Self, &Files) -> Result<()>,
    ) -> Result<()> {
        if !self.wants(parts) {
            return Ok(());
        }
        let folder = path::absolute(self.args.work.join("precast-bench").join(&circuit))?;
        let params = self.args.params.as_ref().map_or(Ok(folder.join("params")), path::absolute)?;
        let files = Files { prefix, circuit, folder, params };
        link(self.args.cache_dir.as_deref(), &files.cache(), |file| has_extension(file, "pce"))?;
        let measured = match self.parameters(&files) {
            Ok(true) => measure(self, &files),
            failed => failed.map(drop),
        };
        measured.and(if self.args.keep { Ok(()) } else { remove(&files.folder) })
    }

    fn parameters(&mut self, files: &Files) -> Result<bool> {
        let found: Vec<_> = fs::read_dir(&files.params).into_iter().flatten().flatten().collect();
        let has = |extension| found.iter().any(|entry| has_extension(&entry.path(), extension));
        self.results.forget(&files.step("parameters"));
        if self.args.params.is_some() || has("params") && has("vk") {
            return Ok(true);
        }
        let mut generate = self.today.command(files, &files.cache());
        generate.args(["params", "generate", &files.circuit, "--params"]).arg(&files.params);
        self.record(&files.step("parameters"), &mut generate)
    }

    /// Writes the request that `precast bench` proves alone, and its first partition for the peers.
    fn inputs(&mut self, files: &Files) -> Result<bool> {
        let [mut sample, mut partition] = [(); 2].map(|()| self.today.command(files, &files.cache()));
        let seed = (self.args.count + 1).to_string();
        sample.args(["sample", &files.circuit, "--seed", &seed, "--out"]).arg(files.request());
        partition.args(["peers", "partition"]).arg(files.request()).arg("--out").arg(files.partition());
        Ok(self.record(&files.step("request"), &mut sample)?
            && self.record(&files.step("partition"), &mut partition)?)
    }

    fn small(&mut self, files: &Files) -> Result<()> {
        if !self.inputs(files)? {
            return Ok(());
        }
        if self.wants(&[Part::Small]) {
            self.bench(self.today, ("small_gpu", &[]), files, &files.cache())?;
            self.supraseal(files)?;
            self.bellperson("small_cuda", "bellperson-cuda", files, self.args.repeats + 1)?;
        }
        if self.wants(&[Part::Cpu]) {
            let [mut ours, mut stock] = [(); 2].map(|()| self.today.command(files, &files.cache()));
            ours.args(["bench", &files.circuit, "--backend", "cpu", "--requests"]).arg(files.request());
            self.record("small_cpu", &mut ours)?;
            self.record("small_stock", stock.args(["peers", "stock-porep"]).arg(files.request()))?;
            self.bellperson("small_bellperson", "bellperson-cpu", files, 1)?;
        }
        Ok(())
    }

    fn porep(&mut self, files: &Files) -> Result<()> {
        let has_inputs = self.inputs(files)?;
        if self.wants(&[Part::Porep]) {
            self.bench(self.today, ("porep_plain", &[]), files, &files.cache())?;
            self.with_key(files, &POREP_WITH_KEY)?;
        }
        if has_inputs && self.wants(&[Part::Supraseal]) {
            self.supraseal(files)?;
        }
        if has_inputs && self.wants(&[Part::Cuda]) {
            self.bellperson("porep_cuda", "bellperson-cuda", files, 1)?;
        }
        if has_inputs && self.wants(&[Part::Bellperson]) {
            self.bellperson("porep_bellperson", "bellperson-cpu", files, 1)?;
        }
        Ok(())
    }

    fn wpost(&mut self, files: &Files) -> Result<()> {
        self.bench(self.today, ("wpost", &[]), files, &files.cache())?;
        // A partition of small sectors has only two.
        let sectors = if self.args.sector.ends_with('g') { "10" } else { "1" };
        self.with_key(files, &[("wpost_full", &[]), ("wpost_short", &["--sectors", sectors])])
    }

    fn with_key(&mut self, files: &Files, variants: &[Variant]) -> Result<()> {
        let cache = files.folder.join("cache-with-key");
        link(self.args.cache_dir.as_deref(), &cache, |_| true)?;
        // Each build makes its own key, since the earlier one may not read today's.
        for build in [self.today].into_iter().chain(self.earlier) {
            link(Some(&files.cache()), &cache, |_| true)?;
            let mut optimize = build.command(files, &cache);
            optimize.args(["params", "optimize", &files.circuit]);
            if self.record(&build.step(&files.step("key")), &mut optimize)? {
                variants.iter().try_for_each(|&variant| self.bench(build, variant, files, &cache))?;
            }
            // With the key, a peer's copy of the parameters would not fit in 128 GiB.
            remove(&cache)?;
        }
        Ok(())
    }

    fn bench(&mut self, build: &Build, (step, options): Variant, files: &Files, cache: &Path) -> Result<()> {
        let mut command = build.command(files, cache);
        command
            .args(["bench", &files.circuit, "--count", &self.args.count.to_string()])
            .args(GPU)
            .args(options);
        self.record(&build.step(step), &mut command).map(drop)
    }

    fn supraseal(&mut self, files: &Files) -> Result<()> {
        let batch = self.results.json()[files.step("partition")]["partitions"].to_string();
        let mut command = self.program("supraseal");
        command.arg(files.partition()).args([(self.args.repeats + 1).to_string(), batch]);
        self.peer(&files.step("supraseal"), &mut command)
    }

    fn bellperson(&mut self, step: &str, program: &str, files: &Files, runs: u32) -> Result<()> {
        self.peer(step, self.program(program).arg(files.partition()).arg(runs.to_string()))
    }

    /// A peer would use every card that it sees.
    fn peer(&mut self, step: &str, command: &mut Command) -> Result<()> {
        let visible = std::env::var("CUDA_VISIBLE_DEVICES").unwrap_or_else(|_| "0".into());
        let first = visible.split(',').next().unwrap_or_default();
        self.record(step, command.env("CUDA_VISIBLE_DEVICES", first)).map(drop)
    }
}

fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|found| found == extension)
}

/// Makes the folder `to`, with links to the `wanted` files of `from`.
fn link(from: Option<&Path>, to: &Path, wanted: impl Fn(&Path) -> bool) -> Result<()> {
    fs::create_dir_all(to).with_context(|| format!("cannot make {to:?}"))?;
    let Some(from) = from else { return Ok(()) };
    for entry in fs::read_dir(from).with_context(|| format!("cannot read {from:?}"))? {
        let entry = entry?;
        let name = to.join(entry.file_name());
        if wanted(&entry.path()) && name.symlink_metadata().is_err() {
            std::os::unix::fs::symlink(path::absolute(entry.path())?, name)?;
        }
    }
    Ok(())
}

fn remove(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot remove {folder:?}"))
        }
        _ => Ok(()),
    }
}
