//! `precast verify`: the stock verifier's word on a proof.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;

use crate::files::{self, RequestFile};
use crate::options::Options;
use crate::{output, stock};

/// The largest answer, an aggregate of 128 proofs, is about 30 KiB.
const MAX_PROOF_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    request: RequestFile,
    /// The raw proof bytes
    #[arg(value_name = "FILE")]
    proof: PathBuf,
}

pub(crate) fn run(args: &Args, options: &Options) -> Result<()> {
    let (request, proof) = (args.request.read()?, files::read(&args.proof, MAX_PROOF_BYTES)?);
    let verdict = {
        let _spinner = output::spinner("verifying");
        stock::verify(&options.params_dir(), &request, &proof).context("could not check the proof")?
    };
    let stock::Verdict { circuit, provenance, rejection } = &verdict;
    let result = json!({
        "circuit": circuit.to_string(),
        "parameters": provenance.to_string(),
        "valid": rejection.is_none(),
        "reason": rejection,
    });
    if options.json || rejection.is_none() {
        let text =
            format_args!("{circuit}: the stock verifier accepts the proof, with {provenance} parameters");
        output::print(options.json, &result, text)?;
    }
    verdict.accepted()
}
