//! `precast prove`: one request through the engine, and its verified proof into a file.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use precast_engine::{Answer, Config, Engine};
use precast_filecoin::Request;
use serde_json::json;

use crate::backends::Choice;
use crate::files::{OutputFile, RequestFile};
use crate::options::Options;
use crate::output::{self, Stages};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    request: RequestFile,
    /// Where to write the raw proof bytes
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    method: Method,
    #[cfg(feature = "server")]
    #[command(flatten)]
    daemon: super::remote::Daemon,
}

/// How to prove. Neither option changes whether a proof verifies.
#[derive(clap::Args)]
pub(crate) struct Method {
    /// Evaluate rows during ordinary synthesis, without the compiled circuit: the slow reference path
    #[arg(long)]
    no_pce: bool,
    /// For testing only: fixes the blinding, so that proofs are reproducible and not zero-knowledge
    #[arg(long, value_name = "N", hide = true)]
    blinding_seed: Option<u64>,
}

impl Method {
    pub(crate) fn engine_config(&self, options: &Options) -> Config {
        let mut config = options.engine_config();
        config.use_pce = !self.no_pce;
        config.blinding_seed = self.blinding_seed;
        config
    }
}

pub(crate) fn run(args: &Args, options: &Options) -> Result<()> {
    let mut stages = Stages::default();
    let out = OutputFile::new(&args.out)?;
    ensure!(!out.is(&args.request.path), "--out {:?} is the request itself", args.out);
    let request = stages.time("read", || args.request.read())?;
    #[cfg(feature = "server")]
    if args.daemon.addr.is_some() {
        let Method { no_pce, blinding_seed } = args.method;
        ensure!(!no_pce && blinding_seed.is_none(), "with --addr, the daemon's settings decide how to prove");
        return args.daemon.prove(request, &out, &args.out, options);
    }
    let choice = options.choose_backend()?;
    if choice.fallback().is_some() {
        choice.admit(request.circuit()?)?;
    }
    let engine =
        stages.time("start", || options.start_engine(&choice, args.method.engine_config(options)))?;
    let (proof, answer) = prove(&engine, &choice, request, &mut stages)?;
    let (circuit, bytes) = (answer.circuit, proof.len());
    let provenance = options.params_dir().check_vk(circuit)?;
    out.write(&proof)?;

    let result = json!({
        "circuit": circuit.to_string(),
        "backend": choice.name(),
        "parameters": provenance.to_string(),
        "out": args.out.to_string_lossy(),
        "proof_bytes": bytes,
        "seconds": stages.to_json(),
    });
    let text = format_args!(
        "{circuit}: proved on {} with {provenance} parameters, verified, and wrote {bytes} bytes to {:?}{stages}",
        describe(&choice),
        args.out
    );
    output::print(options.json, &result, text)
}

/// The backend's name, with the reason if it is not the one that this build is for.
pub(crate) fn describe(choice: &Choice) -> String {
    choice.fallback().map_or_else(|| choice.name().to_owned(), |why| format!("{} ({why})", choice.name()))
}

/// Proves one request under a progress bar, and adds its times to `stages`.
pub(crate) fn prove(
    engine: &Engine,
    choice: &Choice,
    request: Request,
    stages: &mut Stages,
) -> Result<(Vec<u8>, Arc<Answer>)> {
    let bar = output::bar("checking the request");
    bar.set_length(1000);
    let job = engine.submit(request)?;
    let answer = loop {
        if let Some(status) = job.progress() {
            bar.set_message(format!("{} on {}: {}", job.circuit(), choice.name(), status.phase.name()));
            bar.set_position((status.fraction * 1000.0) as u64);
        }
        if let Some(answer) = job.wait_timeout(Duration::from_millis(100)) {
            break answer;
        }
    };
    let timings = &answer.timings;
    stages.push("prove", timings.total);
    stages.push("prove.check", timings.parse);
    stages.push("prove.load", timings.key_load);
    stages.push("prove.witness", timings.witness);
    stages.push("prove.device", timings.device);
    for (stage, time) in &timings.device_stages {
        stages.push(format!("prove.device.{}", stage.name()), *time);
    }
    stages.push("prove.verify", timings.verify);
    Ok((answer.result.clone()?, answer))
}
