//! `precast peers`: what `cargo xtask bench` needs of the Filecoin crates, to time other provers.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use filecoin_proofs_api::seal::{SealCommitPhase1Output, seal_commit_phase2};
use precast_filecoin::{Kind, Request, Statement};
use precast_pce::{Density, Shape};
use precast_witness::Witness;
use serde_json::{Value, json};

use crate::files::{OutputFile, RequestFile};
use crate::options::Options;
use crate::{output, stock};

const PARTITION_VERSION: u32 = 1;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write the first partition's witness for the programs in peers/, and print its sizes
    Partition {
        #[command(flatten)]
        request: RequestFile,
        /// Where to write it
        #[arg(long, short, value_name = "FILE")]
        out: PathBuf,
    },
    /// Time the stock seal_commit_phase2, cold and then warm, on $FIL_PROOFS_PARAMETER_CACHE
    StockPorep(RequestFile),
}

pub(crate) fn run(command: &Command, options: &Options) -> Result<()> {
    match command {
        Command::Partition { request, out } => partition(&request.read()?, out, options),
        Command::StockPorep(request) => stock_porep(&request.read()?, options),
    }
}

fn partition(request: &Request, out: &Path, options: &Options) -> Result<()> {
    let (file, statement) = (OutputFile::new(out)?, Statement::new(request)?);
    let (circuit, witness) = (statement.circuit(), statement.witness(0)?);
    let pce = super::params::compile(circuit, options)?;
    let header = json!({
        "version": PARTITION_VERSION,
        "identifier": circuit.identifier(),
        "cache": options.cache_dir().context("name a cache folder with --cache-dir")?.to_string_lossy(),
        "params": options.params_dir().params_path(circuit).to_string_lossy(),
    });
    let mut bytes = format!("{header}\n").into_bytes();
    bytes.extend(statement.public_inputs(0).iter().flat_map(|input| input.to_bytes_le()));
    let mut wide_values = witness.wide_values().iter();
    for (bits, wide) in witness.bits().words().iter().zip(witness.wide().bits().words()) {
        bytes.extend([bits, wide].map(|word| word.to_le_bytes()).as_flattened());
        bytes.extend(
            wide_values.by_ref().take(wide.count_ones() as usize).flat_map(|value| value.to_bytes_le()),
        );
    }
    file.write(&bytes)?;
    print(&sizes(statement.partitions(), pce.shape(), &witness))
}

/// The domain, and the auxiliary variables of each query that are bits and that are wide.
fn sizes(partitions: usize, shape: &Shape, witness: &Witness) -> Value {
    let split = |all: usize, wide: usize| json!({ "bits": all - wide, "wide": wide });
    let query = |density: &Density| {
        split(
            density.aux().count(),
            witness.wide().bits().ones().filter(|&i| density.aux().bits().get(i)).count(),
        )
    };
    json!({
        "partitions": partitions,
        "domain": shape.domain(),
        "l": split(shape.aux(), witness.wide().count()),
        "a": query(shape.a()),
        "b": query(shape.b()),
    })
}

fn stock_porep(request: &Request, options: &Options) -> Result<()> {
    let circuit = request.circuit()?;
    ensure!(circuit.kind() == Kind::PoRep, "the request is for {circuit}, which is no PoRep");
    ensure!(options.params.is_none(), "the stock prover takes its folder from FIL_PROOFS_PARAMETER_CACHE");
    // Without the files the stock crates would start to generate their own.
    let params = options.params_dir();
    params.check(circuit)?;
    for figure in ["first_proof_seconds", "latency_seconds"] {
        let started = Instant::now();
        let proof = seal_commit_phase2(
            phase1_output(request)?,
            prover_id(request.miner_id),
            request.sector_number.into(),
        )?;
        let seconds = started.elapsed().as_secs_f64();
        stock::verify(&params, request, &proof.proof)?.accepted()?;
        print(&json!({ figure: seconds }))?;
    }
    Ok(())
}

fn phase1_output(request: &Request) -> Result<SealCommitPhase1Output> {
    let file: Value = serde_json::from_slice(&request.vanilla_proof)?;
    let encoded = file["Phase1Out"].as_str().context("the request has no Phase1Out")?;
    Ok(serde_json::from_slice(&BASE64_STANDARD.decode(encoded)?)?)
}

/// The miner's number in LEB128.
fn prover_id(miner_id: u64) -> [u8; 32] {
    std::array::from_fn(|i| {
        let rest = miner_id.checked_shr(7 * i as u32).unwrap_or(0);
        (rest & 0x7f) as u8 | u8::from(rest > 0x7f) << 7
    })
}

fn print(figures: &Value) -> Result<()> {
    output::print(true, figures, "")
}
