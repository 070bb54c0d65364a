//! The results file: an object for each step, filled from what the step's program prints while it runs.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

const VERSION: u64 = 1;
/// What stands before the name of a step that an earlier release ran.
pub(super) const EARLIER: &str = "earlier_";

pub(super) struct Results {
    path: PathBuf,
    json: Value,
    started: Instant,
}

impl Results {
    /// The results in `folder`, or none yet.
    pub(super) fn open(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder).with_context(|| format!("cannot make {folder:?}"))?;
        let path = folder.join("results.json");
        let json: Value = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => json!({ "version": VERSION }),
            read => serde_json::from_slice(&read?).with_context(|| format!("{path:?} is damaged"))?,
        };
        ensure!(json["version"] == VERSION, "{path:?} is not of version {VERSION}");
        Ok(Self { path, json, started: Instant::now() })
    }

    pub(super) fn json(&self) -> &Value {
        &self.json
    }

    /// Drops a step's figures, so that none outlives a run that was to replace it.
    pub(super) fn forget(&mut self, step: &str) {
        self.json.as_object_mut().map(|steps| steps.remove(step));
    }

    /// Runs a program as `step`, and says whether it succeeded. Only a failure to save is an error.
    pub(super) fn record(&mut self, step: &str, command: &mut Command, limit: Duration) -> Result<bool> {
        let program = Path::new(command.get_program()).file_name().unwrap_or_default();
        let words: Vec<_> =
            [program].into_iter().chain(command.get_args()).map(|w| w.to_string_lossy()).collect();
        let (line, started) = (words.join(" "), Instant::now());
        self.note(&format!("{step}: {line}"));
        // This is what stays if the whole run is killed.
        self.json[step] = json!({ "command": line, "error": "the run ended during this step" });
        self.save()?;
        let outcome = self.follow(step, command, limit);
        self.json[step]["wall_seconds"] = started.elapsed().as_secs_f64().into();
        self.json[step]["error"] = outcome.as_ref().err().map(|error| format!("{error:#}")).into();
        self.note(&match &outcome {
            Ok(()) => format!("{step} took {:.1?}", started.elapsed()),
            Err(error) => format!("{step} FAILED: {error:#}"),
        });
        self.save().map(|()| outcome.is_ok())
    }

    fn follow(&mut self, step: &str, command: &mut Command, limit: Duration) -> Result<()> {
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().context("cannot start it")?;
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        let (started, (sender, lines)) = (Instant::now(), channel());
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let followed = (|| loop {
            let line = match lines.recv_timeout(limit.saturating_sub(started.elapsed())) {
                Ok(line) => line,
                Err(RecvTimeoutError::Timeout) => bail!("it ran past --limit"),
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            };
            self.note(&line);
            if let Ok(figures @ Value::Object(_)) = serde_json::from_str(&line) {
                merge(&mut self.json[step], figures);
                self.save()?;
            }
        })();
        if followed.is_err() {
            child.kill()?;
        }
        let status = child.wait()?;
        followed?;
        ensure!(status.success(), "it ended with {status}");
        Ok(())
    }

    /// Every step that failed, and every size at which sppark's result was not ours.
    ///
    /// An earlier release's steps do not count, since it may refuse what today's can do.
    pub(super) fn failures(&self) -> Vec<String> {
        let mut failures = Vec::new();
        let steps = self.json.as_object().into_iter().flatten();
        for (step, figures) in steps.filter(|(step, _)| !step.starts_with(EARLIER)) {
            failures.extend(figures["error"].as_str().map(|error| format!("{step}: {error}")));
            let differing = figures.as_object().into_iter().flatten().filter(|(_, at)| at["equal"] == false);
            failures.extend(differing.map(|(size, _)| format!("{step}: the results differ at 2^{size}")));
        }
        failures
    }

    fn note(&self, text: &str) {
        eprintln!("== {:5.1} s {text}", self.started.elapsed().as_secs_f64());
    }

    fn save(&self) -> Result<()> {
        precast_io::AtomicFile::locked(&self.path)
            .and_then(|file| file.commit_with(format!("{:#}\n", self.json).as_bytes()))
            .with_context(|| format!("cannot write {:?}", self.path))
    }
}

fn merge(old: &mut Value, new: Value) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            new.into_iter().for_each(|(name, value)| merge(old.entry(name).or_insert(Value::Null), value));
        }
        (old, new) => *old = new,
    }
}
