//! `precast doctor`: whether this machine can prove, and what to fix.
//!
//! Memory is judged by loading each circuit into a real engine, so the verdict is the one a job would get.

use std::fmt::Display;
use std::fs;
use std::io::ErrorKind;

use anyhow::{Result, ensure};
use precast_engine::{Engine, EngineError, host_memory, missing_posts};
use precast_fetch::{OfficialFile, official_files};
use precast_filecoin::{CircuitId, Kind, ParamsDir, ParamsError, Provenance};
use precast_io::Size;
use serde_json::{Value, json};

use crate::backends::{self, Choice};
use crate::options::Options;
use crate::output;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Ok,
    /// It proves, but perhaps not as the operator expects.
    Warning,
    Broken,
}

/// The findings so far. Text is printed as it comes, since loading a circuit can take minutes.
struct Report {
    json: bool,
    checks: Vec<Value>,
    broken: Vec<String>,
}

impl Report {
    fn add(&mut self, verdict: Verdict, subject: impl Display, detail: impl Display) -> Result<()> {
        let status = ["ok", "warning", "broken"][verdict as usize];
        let subject = subject.to_string();
        let detail = format!("{detail:#}").replace(char::is_control, " ");
        if !self.json {
            output::print(false, &Value::Null, format_args!("{status:<8} {subject:<13} {detail}"))?;
        }
        self.checks.push(json!({ "subject": subject, "status": status, "detail": detail }));
        self.broken.extend((verdict == Verdict::Broken).then_some(subject));
        Ok(())
    }
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let mut report = Report { json: options.json, checks: Vec::new(), broken: Vec::new() };
    report.add(
        Verdict::Ok,
        "build",
        format_args!("{}; backends: {}", env!("CARGO_PKG_VERSION"), backends::built_in()),
    )?;
    let choice = backend(options, &mut report)?;
    let engine = choice.as_ref().map(|choice| devices(options, choice, &mut report)).transpose()?.flatten();
    cache(options, &mut report)?;
    let params = options.params_dir();
    let circuits = folder(&params, &mut report)?;
    for &circuit in &circuits {
        let (verdict, detail) = match load(circuit, &params, choice.as_ref().zip(engine.as_ref())) {
            Ok(found) => found,
            Err(error) => (Verdict::Broken, format!("{error:#}")),
        };
        report.add(verdict, circuit, detail)?;
    }
    for (circuit, problem) in missing_posts(&circuits) {
        report.add(Verdict::Broken, circuit, problem)?;
    }
    if let Some(&porep) = circuits.iter().find(|circuit| circuit.kind() == Kind::PoRep) {
        aggregation(porep, &params, &mut report)?;
    }
    if options.json {
        output::print(true, &json!({ "healthy": report.broken.is_empty(), "checks": report.checks }), "")?;
    }
    ensure!(report.broken.is_empty(), "broken: {}", report.broken.join(", "));
    Ok(())
}

fn backend(options: &Options, report: &mut Report) -> Result<Option<Choice>> {
    let choice = options.choose_backend();
    let (verdict, detail) = match choice.as_ref().map(|choice| (choice.name(), choice.fallback())) {
        Ok((name, None)) => (Verdict::Ok, name.to_owned()),
        Ok((_, Some(why))) => {
            (Verdict::Broken, format!("{why}; see that `nvidia-smi` lists a GPU, or pass `--backend cpu`"))
        }
        Err(error) => (Verdict::Broken, format!("{error:#}")),
    };
    report.add(verdict, "backend", detail)?;
    Ok(choice.ok())
}

/// Starts an engine, which gives each device the known-answer test.
fn devices(options: &Options, choice: &Choice, report: &mut Report) -> Result<Option<Engine>> {
    let engine = match options.start_engine(choice, options.engine_config()) {
        Ok(engine) => engine,
        Err(error) => return report.add(Verdict::Broken, "devices", error).map(|()| None),
    };
    let status = engine.status();
    for failure in &status.unopened_devices {
        report.add(Verdict::Broken, "devices", format_args!("{failure}; leave it out with --devices"))?;
    }
    for worker in &status.devices {
        let device = &worker.device;
        let (subject, name) = match device.ordinal {
            Some(ordinal) => {
                (format!("device {ordinal}"), format!("{} with {}", device.name, Size(device.memory_limit)))
            }
            None => ("device".into(), device.name.clone()),
        };
        let (verdict, detail) = match &worker.out_of_service {
            Some(why) => (Verdict::Broken, format!("{name}: {why}; leave it out with --devices")),
            None => (Verdict::Ok, format!("{name} passed the known-answer test")),
        };
        report.add(verdict, subject, detail)?;
    }
    let total = Size(host_memory().unwrap_or(0));
    let budget = Size(status.memory_budget);
    report.add(Verdict::Ok, "host memory", format_args!("{total}, with a budget of {budget}"))?;
    Ok(Some(engine))
}

fn cache(options: &Options, report: &mut Report) -> Result<()> {
    let cause = match options.cache_dir() {
        None => "there is no home folder".into(),
        Some(folder) => {
            let write = || {
                fs::create_dir_all(&folder)?;
                std::io::Write::write_all(&mut tempfile::tempfile_in(&folder)?, &[0; 4096])
            };
            match write() {
                Ok(()) => return report.add(Verdict::Ok, "cache", format_args!("{folder:?} is writable")),
                Err(error) => format!("cannot write to {folder:?}: {error}"),
            }
        }
    };
    let advice = "a circuit that is not cached is compiled at every start; choose a folder with --cache-dir";
    report.add(Verdict::Warning, "cache", format_args!("{cause}; {advice}"))
}

/// The circuits that have a `.params` file. A `.vk` alone is no fault: Lotus fetches those of every size.
fn folder(params: &ParamsDir, report: &mut Report) -> Result<Vec<CircuitId>> {
    let path = params.path();
    let has_file = |&circuit: &CircuitId| params.params_path(circuit).symlink_metadata().is_ok();
    let circuits: Vec<_> = CircuitId::all().filter(has_file).collect();
    let (verdict, detail) = match fs::read_dir(path) {
        _ if !circuits.is_empty() => (Verdict::Ok, format!("{path:?} has {circuits:?}")),
        Err(error) if error.kind() != ErrorKind::NotFound => {
            (Verdict::Broken, format!("cannot read {path:?}: {error}; choose a folder with --params"))
        }
        _ => {
            let advice = "run `precast params fetch CIRCUIT`, or choose a folder with --params";
            (Verdict::Broken, format!("there are none in {path:?}; {advice}"))
        }
    };
    report.add(verdict, "parameters", detail)?;
    for partial in official_files(params, CircuitId::all()).iter().map(OfficialFile::partial_path) {
        if partial.exists() {
            let detail = format!("{partial:?} is an unfinished download; fetch it again, or remove it");
            report.add(Verdict::Warning, "parameters", detail)?;
        }
    }
    Ok(circuits)
}

/// Opens a circuit's parameters and, if the devices run, loads it onto them.
fn load(circuit: CircuitId, params: &ParamsDir, on: Option<(&Choice, &Engine)>) -> Result<(Verdict, String)> {
    params.open(circuit)?;
    let provenance = params.check(circuit)?;
    let mut fit = "memory is not checked without a device".to_owned();
    let mut warnings = String::new();
    if let Some((choice, engine)) = on {
        choice.admit(circuit)?;
        let _spinner = output::spinner(format_args!("loading {circuit}"));
        engine.preload(circuit).map_err(|error| match error {
            EngineError::TooLarge(why) => anyhow::anyhow!("{why}; add memory, or lift the cap on it"),
            other => other.into(),
        })?;
        let status = engine.status();
        let resident = status.circuits.iter().find(|loaded| loaded.circuit == circuit);
        fit = match resident.map_or(0, |loaded| loaded.resident_bytes) {
            0 => "it fits in memory".into(),
            bytes => format!("it fits in memory, and holds {} of the devices'", Size(bytes)),
        };
        match resident.map(|loaded| (&loaded.lagrange_key, &loaded.lagrange_fault)) {
            Some((Some(_), _)) => fit += "; it proves with a Lagrange key",
            Some((_, Some(fault))) => warnings += &format!("; it proves without its Lagrange key: {fault}"),
            _ if choice.uses_lagrange() => {
                fit += &format!("; it has no Lagrange key, which `precast params optimize {circuit}` makes");
            }
            _ => fit += "; this backend uses no Lagrange key",
        }
        // Each circuit is judged alone. One that stays gives way to the next by itself.
        let _ = engine.evict(circuit);
        if choice.name() == "cpu" && circuit.size().is_production() {
            warnings += "; the CPU may miss the network's deadlines, so use a GPU backend";
        }
    }
    if provenance != Provenance::Official {
        warnings += "; the network rejects proofs made with these parameters";
    }
    let verdict = if warnings.is_empty() { Verdict::Ok } else { Verdict::Warning };
    Ok((verdict, format!("{provenance} parameters; {fit}{warnings}")))
}

fn aggregation(porep: CircuitId, params: &ParamsDir, report: &mut Report) -> Result<()> {
    let (verdict, detail) = match params.check_aggregation(porep) {
        Ok(Provenance::Official) => (Verdict::Ok, "official inner-product SRS".into()),
        Ok(other) => (Verdict::Warning, format!("{other} inner-product SRS")),
        Err(ParamsError::Missing { path, .. }) => {
            let advice = format!("run `precast params fetch {porep}`");
            (Verdict::Warning, format!("non-interactive PoRep needs {path:?}; {advice}"))
        }
        Err(error) => (Verdict::Broken, error.to_string()),
    };
    report.add(verdict, "aggregation", detail)
}
