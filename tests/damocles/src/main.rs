//! Drives every stage of `precast processor` with Damocles's own producer, and has the stock verifier judge
//! the proofs. `cargo xtask interop damocles` runs it.
//!
//! With the argument `ni-porep` it proves a non-interactive PoRep in both forms instead. Each has 13 partitions,
//! which take minutes on a CPU.

mod rig;
mod tasks;

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use vc_processors::core::Processor;

use crate::rig::Rig;
use crate::tasks::{C2, Post, Replica, SnapProve, WindowPost, WinningPost};

const MINER_ID: u64 = 1000;
const PROOF_BYTES: usize = 192;

fn main() -> Result<()> {
    let rig = Arc::new(Rig::from_env()?);
    match env::args().nth(1).as_deref() {
        None => all_stages(&rig),
        Some("ni-porep") => ["raw", "aggregate"].into_iter().try_for_each(|form| non_interactive(&rig, form)),
        Some(other) => bail!("the only argument is ni-porep, and not {other:?}"),
    }
}

fn all_stages(rig: &Arc<Rig>) -> Result<()> {
    // The processors must be ready with no daemon, and hold their tasks until there is one.
    let c2_processor = rig.processor(&[])?;
    let snap_processor = rig.processor(&[])?;
    let window_processor = rig.processor(&[])?;
    let winning_processor = rig.processor(&[])?;
    faulty_sectors(rig, &window_processor)?;
    let stages = [
        start(rig, c2_processor, c2),
        start(rig, snap_processor, snap_prove),
        start(rig, window_processor, window_post),
        start(rig, winning_processor, winning_post),
    ];
    let _daemon = rig.start_daemon()?;
    stages.into_iter().try_for_each(|stage| stage.join().map_err(|_| anyhow!("a stage panicked"))?)
}

/// Its thread is not scoped, so that a failure ends the test while other stages still wait.
fn start<P: Send + 'static>(
    rig: &Arc<Rig>,
    processor: P,
    stage: fn(&Rig, &P) -> Result<()>,
) -> JoinHandle<Result<()>> {
    let rig = rig.clone();
    thread::spawn(move || stage(&rig, &processor))
}

fn bytes(base64: &Value) -> Result<Vec<u8>> {
    Ok(BASE64_STANDARD.decode(base64.as_str().context("a field is missing")?)?)
}

fn array(base64: &Value) -> Result<[u8; 32]> {
    Ok(bytes(base64)?[..].try_into()?)
}

fn c1_file(request: &Value) -> Result<Value> {
    Ok(serde_json::from_slice(&bytes(&request["vanillaProof"])?)?)
}

fn c2_task(request: &Value) -> Result<C2> {
    let file = c1_file(request)?;
    let mut prover_id = [0; 32];
    prover_id[..2].copy_from_slice(&[0xe8, 0x07]);
    Ok(C2 {
        c1out: serde_json::from_slice(&bytes(&file["Phase1Out"])?)?,
        prover_id,
        sector_id: file["SectorNum"].as_u64().context("no SectorNum")?,
        miner_id: MINER_ID,
    })
}

fn c2(rig: &Rig, processor: &impl Processor<C2>) -> Result<()> {
    let request = rig.read("porep")?;
    rig.verify(&request, &processor.process(c2_task(&request)?)?.proof)?;

    let refusal =
        processor.process(C2 { sector_id: 9, ..c2_task(&request)? }).err().context("it was proved")?;
    ensure!(refusal.to_string().contains("as sector 9"), "another sector's C2 gave: {refusal}");
    Ok(())
}

fn non_interactive(rig: &Rig, form: &str) -> Result<()> {
    let _daemon = rig.start_daemon()?;
    let mut request = rig.read("ni-porep")?;
    let proof = rig.processor(&["--ni-porep", form])?.process(c2_task(&request)?)?.proof;
    let mut file = c1_file(&request)?;
    file["RawProofs"] = (form == "raw").into();
    request["vanillaProof"] = BASE64_STANDARD.encode(file.to_string()).into();
    rig.verify(&request, &proof)
}

fn snap_prove(rig: &Rig, processor: &impl Processor<SnapProve>) -> Result<()> {
    let request: Value = rig.read("snap")?;
    let proof = processor.process(SnapProve {
        registered_proof: "StackedDrg2KiBV1".into(),
        vannilla_proofs: vec![bytes(&request["vanillaProofs"][0])?],
        comm_r_old: array(&request["commROld"])?,
        comm_r_new: array(&request["commRNew"])?,
        comm_d_new: array(&request["commDNew"])?,
    })?;
    rig.verify(&request, &proof)
}

fn post_task(proof_type: &str, request: &Value, replicas: Vec<Replica>) -> Result<Post> {
    Ok(Post {
        miner_id: MINER_ID,
        proof_type: proof_type.into(),
        replicas,
        seed: array(&request["randomness"])?,
    })
}

fn window_task(rig: &Rig, replicas: Vec<Replica>) -> Result<WindowPost> {
    post_task("StackedDrgWindow2KiBV1_2", &rig.read("wpost")?, replicas).map(WindowPost)
}

fn only_proof(proofs: &[String]) -> Result<Vec<u8>> {
    let [proof] = proofs else { bail!("there are {} proofs, not one", proofs.len()) };
    Ok(BASE64_STANDARD.decode(proof)?)
}

/// Three sectors, out of order and with a repeat, make two partitions.
fn window_post(rig: &Rig, processor: &impl Processor<WindowPost>) -> Result<()> {
    let mut replicas: Vec<Replica> = rig.read("replicas")?;
    replicas.reverse();
    replicas.push(replicas[0].clone());
    let output = processor.process(window_task(rig, replicas)?)?;
    ensure!(output.faults.is_empty(), "sound sectors are listed: {:?}", output.faults);
    let proof = only_proof(&output.proofs)?;
    let (first, second) = proof.split_at_checked(PROOF_BYTES).context("the proof is short")?;
    rig.verify(&rig.read("wpost")?, first)?;
    rig.verify(&rig.read("wpost-second")?, second)
}

fn faulty_sectors(rig: &Rig, processor: &impl Processor<WindowPost>) -> Result<()> {
    let mut replicas: Vec<Replica> = rig.read("replicas")?;
    replicas[0].sealed_file = rig.scratch().join("absent");
    replicas[2].sealed_file = rig.scratch().join("damaged");
    fs::write(&replicas[2].sealed_file, [1; 2048])?;
    let output = processor.process(window_task(rig, replicas)?)?;
    ensure!(output.proofs.is_empty() && output.faults == [1, 3], "two faulty sectors gave {output:?}");
    Ok(())
}

fn winning_post(rig: &Rig, processor: &impl Processor<WinningPost>) -> Result<()> {
    let request = rig.read("winning")?;
    let mut replicas: Vec<Replica> = rig.read("replicas")?;
    replicas.truncate(1);
    let output = processor.process(WinningPost(post_task("StackedDrgWinning2KiBV1", &request, replicas)?))?;
    rig.verify(&request, &only_proof(&output.proofs)?)
}
