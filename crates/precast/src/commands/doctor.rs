//! `precast doctor`: whether this machine can prove, and what to fix.
//!
//! The parameter files are judged by the engine's list of problems, as in `serve --check` and the daemon's status.
//! Memory is judged by loading each circuit into a real engine, so the verdict is the one a job would get.
//! Beside a live daemon no device is opened, since that would take its memory: the daemon is asked instead.

mod card;
#[cfg(feature = "server")]
mod daemon;
mod report;

use std::fs;
use std::io::ErrorKind;

use anyhow::Result;
use precast_engine::{Engine, EngineError, ProblemKind, folder_problems, host_memory, missing_circuits};
use precast_fetch::{OfficialFile, official_files};
use precast_filecoin::{CircuitId, Kind, ParamsDir, ParamsError, Provenance, Verifier};
use precast_io::Size;
use precast_srs::LagrangeFile;

use self::report::{Report, Verdict};
use super::params::keys::key_path;
use super::params::optimize::work_folder;
use crate::backends::{self, Choice};
use crate::cli::options::Options;
use crate::cli::output;

#[derive(clap::Args, Default)]
pub(crate) struct Args {
    #[cfg(feature = "server")]
    #[command(flatten)]
    daemon: super::remote::Daemon,
}

/// The parameters of the circuits in `left_out` are missing on purpose, which then earns only a warning.
#[cfg_attr(not(feature = "server"), expect(unused_variables, reason = "the arguments name a daemon"))]
pub(crate) fn examine(args: &Args, left_out: &[CircuitId], options: &Options) -> Result<()> {
    let mut report = Report::new(options.json);
    let build = format!("{}; backends: {}", env!("CARGO_PKG_VERSION"), backends::built_in());
    report.add(Verdict::Ok, "build", build)?;
    #[cfg(feature = "server")]
    daemon::configuration(options, &mut report)?;
    driver(options, &mut report)?;
    let choice = backend(options, &mut report)?;

    #[cfg(feature = "server")]
    let has_daemon = daemon::examine(&args.daemon, options, &mut report)?;
    #[cfg(not(feature = "server"))]
    let has_daemon = false;
    let engine = match &choice {
        Some(choice) if !has_daemon => devices(options, choice, &mut report)?,
        _ => None,
    };

    cache(options, &mut report)?;
    let params = options.params_dir();
    let mut circuits = folder(&params, &mut report)?;
    circuits.sort_by_key(|circuit| circuit.kind() != Kind::WinningPost);
    let problems = folder_problems(&options.engine, &params);
    let required = &options.engine.circuits;
    for &circuit in &circuits {
        let own = Vec::from_iter(problems.iter().filter(|problem| problem.circuit == Some(circuit)));
        if let Some(refusal) = own.iter().find(|problem| problem.kind == ProblemKind::Unprovable) {
            report.add(Verdict::of(refusal), circuit, refusal)?;
            continue;
        }
        let warnings = own.iter().filter(|problem| Verdict::of(problem) == Verdict::Warning);
        let warnings = warnings.map(ToString::to_string).collect();
        let (verdict, detail) = match judge(circuit, warnings, choice.as_ref(), engine.as_ref(), options) {
            Ok(found) => found,
            Err(error) if required.is_empty() || required.contains(&circuit) => {
                (Verdict::Broken, format!("{error:#}"))
            }
            Err(error) => (Verdict::Warning, format!("{error:#}; it is not in daemon.circuits")),
        };
        report.add(verdict, circuit, detail)?;
    }
    for problem in missing_circuits(&circuits, required) {
        let Some(circuit) = problem.circuit else { continue };
        let verdict = if left_out.contains(&circuit) { Verdict::Warning } else { Verdict::of(&problem) };
        report.add(verdict, circuit, problem)?;
    }
    if let Some(&porep) = circuits.iter().find(|circuit| circuit.kind() == Kind::PoRep) {
        aggregation(porep, &params, &mut report)?;
    }
    report.finish()
}

fn driver(options: &Options, report: &mut Report) -> Result<()> {
    let Some(driver) = backends::driver() else { return Ok(()) };
    let verdict = match options.backend.as_deref() {
        _ if driver.is_sufficient() => Verdict::Ok,
        Some("cpu") => Verdict::Warning,
        _ => Verdict::Broken,
    };
    report.add(verdict, "driver", driver)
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
    for failure in status.health.errors().filter(|problem| problem.kind == ProblemKind::UnopenedDevice) {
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
        report.add(verdict, &subject, detail)?;
        if let Some((verdict, detail)) = card::speed(device, options.device_options.addition) {
            report.add(verdict, subject, detail)?;
        }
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
    let advice = "a circuit that is not cached is compiled at every start; run as the folder's owner, or \
                  choose another with --cache-dir";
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
            let advice =
                "run `precast params fetch CIRCUIT` or `precast setup`, or choose a folder with --params";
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

/// Opens a circuit's parameters and its key and, if the devices run here, loads it onto them. The `warnings`
/// are those that the engine lists for its files.
fn judge(
    circuit: CircuitId,
    mut warnings: Vec<String>,
    choice: Option<&Choice>,
    engine: Option<&Engine>,
    options: &Options,
) -> Result<(Verdict, String)> {
    let params = options.params_dir();
    let (_, verifier) = params.open(circuit)?;
    let provenance = params.check(circuit)?;
    let (fit, key) = match choice.zip(engine) {
        Some((choice, engine)) => {
            choice.admit(circuit)?;
            load(circuit, engine, &mut warnings)?
        }
        None => {
            ("it was not loaded, so memory is not checked".into(), stored_key(circuit, &verifier, options))
        }
    };
    let mut facts = vec![format!("{provenance} parameters"), fit];
    facts.retain(|fact| !warnings.iter().any(|warning| warning.contains(fact)));
    match key {
        _ if choice.is_some_and(|choice| !choice.uses_lagrange()) => {
            facts.push("this backend uses no Lagrange key".into());
        }
        Key::Sound => facts.push("it proves with a Lagrange key".into()),
        Key::Unusable(fault) => warnings.push(format!("it proves without its Lagrange key: {fault}")),
        Key::Absent if is_key_coming(circuit, &verifier, options) => {
            facts.push("the daemon derives its Lagrange key".into());
        }
        Key::Absent => {
            facts.push(format!("it has no Lagrange key, which `precast params optimize {circuit}` makes"))
        }
    }
    if choice.is_some_and(|choice| choice.name() == "cpu") && circuit.size().is_production() {
        warnings.push("the CPU may miss the network's deadlines, so use a GPU backend".into());
    }
    let verdict = if warnings.is_empty() { Verdict::Ok } else { Verdict::Warning };
    Ok((verdict, [facts, warnings].concat().join("; ")))
}

/// The state of a circuit's Lagrange key.
enum Key {
    Sound,
    Unusable(String),
    Absent,
}

/// Loads a circuit as a job would, and says how it fits and which key it got.
fn load(circuit: CircuitId, engine: &Engine, warnings: &mut Vec<String>) -> Result<(String, Key)> {
    let _spinner = output::spinner(format_args!("loading {circuit}"));
    engine.preload(circuit).map_err(|error| match error {
        EngineError::TooLarge(why) => anyhow::anyhow!("{why}; add memory, or lift the cap on it"),
        other => other.into(),
    })?;
    let status = engine.status();
    // Each circuit is judged beside WinningPoSt alone. One that stays gives way to the next by itself.
    if circuit.kind() != Kind::WinningPost {
        let _ = engine.evict(circuit);
    }
    warnings.extend(status.devices.iter().filter_map(|worker| card::no_room_for_curio(&worker.device)));
    let resident = status.circuits.iter().find(|loaded| loaded.circuit == circuit);
    let fit = match resident.map_or(0, |loaded| loaded.resident_bytes) {
        0 => "it fits in memory".into(),
        bytes => format!("it fits in memory, and holds {} of the devices'", Size(bytes)),
    };
    let key = match resident.map(|loaded| (&loaded.lagrange_key, &loaded.lagrange_fault)) {
        Some((Some(_), _)) => Key::Sound,
        Some((_, Some(fault))) => Key::Unusable(fault.to_string()),
        _ => Key::Absent,
    };
    Ok((fit, key))
}

fn is_key_coming(circuit: CircuitId, verifier: &Verifier, options: &Options) -> bool {
    options.cache_dir().is_some_and(|cache| work_folder(&key_path(&cache, circuit, verifier)).exists())
}

/// The key in the cache folder, judged by its header as loading it would.
fn stored_key(circuit: CircuitId, verifier: &Verifier, options: &Options) -> Key {
    let path = options.cache_dir().map(|cache| key_path(&cache, circuit, verifier));
    let Some(path) = path.filter(|path| path.exists()) else { return Key::Absent };
    match LagrangeFile::open(path, &circuit.identifier(), verifier.key()) {
        Ok(_) => Key::Sound,
        Err(fault) => Key::Unusable(fault.to_string()),
    }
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
