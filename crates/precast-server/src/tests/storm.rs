//! Mutated requests of every kind, then 200 at once. `cargo xtask fuzz daemon` runs it at full size.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use precast_filecoin::{Kind, Request};
use prost::bytes::{Buf, BufMut, Bytes};
use prost::encoding::{DecodeContext, WireType};
use prost::{DecodeError, Message};
use rand::{Rng as _, SeedableRng};
use tokio::task::JoinSet;
use tonic::transport::Channel;
use tonic::{Code, Status};
use tonic_prost::ProstCodec;

use super::mutate::{self, Rng, SAMPLES, some};
use super::process::{Process, serve_if_started_for_that};
use super::rig::{Caller, PARAMS, assert_proved, channel, run_with_limit, setting, window};
use crate::protocol::pb;
use crate::protocol::pb::await_proof_response::Status as Outcome;

const BUDGET: u64 = 640 << 20;
/// Just under the largest message that this budget decodes.
const HEAVY: usize = 10_400_000;
const AT_ONCE: u64 = 200;

/// A message that is sent as it is, valid or not.
#[derive(Clone)]
struct Raw(Bytes);

impl Message for Raw {
    fn encode_raw(&self, out: &mut impl BufMut) {
        out.put_slice(&self.0);
    }

    fn merge_field(
        &mut self,
        _: u32,
        _: WireType,
        _: &mut impl Buf,
        _: DecodeContext,
    ) -> Result<(), DecodeError> {
        unreachable!("it is never received")
    }

    fn encoded_len(&self) -> usize {
        self.0.len()
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}

impl From<Request> for Raw {
    fn from(request: Request) -> Self {
        Self(pb::SubmitProofRequest::from(request).encode_to_vec().into())
    }
}

fn mutant(seed: u64) -> Raw {
    let rng = &mut Rng::seed_from_u64(seed);
    let sample = &SAMPLES[seed as usize % 4];
    if rng.gen_ratio(2, 3) {
        return some(rng, sample, mutate::payload_or_label).into();
    }
    Raw(some(rng, &Raw::from(sample.clone()).0.to_vec(), mutate::protobuf).into())
}

/// Large requests, each built to take as much memory as it can in one stage of decoding.
fn heavy() -> [Raw; 4] {
    let c1 = |output: String| {
        let file = format!("{{\"Phase1Out\": \"{}\\n\"}}", BASE64_STANDARD.encode(output));
        Request { vanilla_proof: file.into(), ..SAMPLES[Kind::PoRep as usize].clone() }
    };
    let partitions = format!("[{}[]]", "[0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0],".repeat(100));
    let tags = (0..HEAVY / 4 * 3 / (partitions.len() + 10)).map(|tag| format!("\"{tag}\":{partitions},"));
    let wide = [vec![0xff, 0xfe], vec![0x20; HEAVY]].concat();
    let mut padded = window(1);
    padded.vanilla_proofs[0].resize(HEAVY - 100_000, 0);
    [
        c1(format!("{{\"vanilla_proofs\": {{{}", tags.collect::<String>())),
        Request { vanilla_proof: wide, ..c1(String::new()) },
        Request { randomness: vec![0; HEAVY - 100_000], ..SAMPLES[Kind::WinningPost as usize].clone() },
        padded,
    ]
    .map(Raw::from)
}

/// Submits `message` until the daemon is not too busy, and says how it ended. An accepted job is cancelled,
/// unless it is to be `proved`.
async fn send(channel: Channel, message: Raw, proved: bool) -> String {
    let path = "/cuzk.v1.ProvingEngine/SubmitProof";
    let mut grpc = tonic::client::Grpc::new(channel.clone());
    let job_id = loop {
        grpc.ready().await.unwrap();
        let codec = ProstCodec::<Raw, pb::SubmitProofResponse>::default();
        match grpc.unary(tonic::Request::new(message.clone()), path.parse().unwrap(), codec).await {
            Ok(reply) => break reply.into_inner().job_id,
            Err(busy) if busy.code() == Code::ResourceExhausted && busy.message().ends_with("try later") => {
                tokio::time::sleep(Duration::from_millis(100 + message.0.len() as u64 / 5000)).await;
            }
            Err(refusal) => return refused(&refusal).into(),
        }
    };
    let mut caller = Caller::on(channel);
    if !proved {
        caller.0.cancel_proof(pb::CancelProofRequest { job_id: job_id.clone() }).await.unwrap();
    }
    // What passed the checks cannot fail. An equal request may have cancelled it.
    let result = caller.wait(&job_id, 0).await;
    assert!(matches!(result.status(), Outcome::Completed | Outcome::Cancelled), "{result:?}");
    format!("accepted, {}", result.status().as_str_name().to_lowercase())
}

fn refused(refusal: &Status) -> &'static str {
    assert!(!refusal.message().contains(char::is_control), "{refusal}");
    match refusal.code() {
        Code::InvalidArgument => "refused as malformed",
        // The sealing circuits have no parameters here, which is found out after every other check.
        Code::FailedPrecondition if refusal.message().contains("parameters are missing") => "checked in full",
        Code::Internal if refusal.message().starts_with("failed to decode") => "refused as not protobuf",
        _ => panic!("{refusal}"),
    }
}

/// Sends the messages, `at_once` at a time, and counts how they ended.
async fn tally(
    channel: &Channel,
    at_once: u64,
    mut messages: impl Iterator<Item = (Raw, bool)>,
) -> BTreeMap<String, u64> {
    let mut calls = JoinSet::new();
    let mut counts = BTreeMap::new();
    loop {
        // All are made before any is sent: the calls run only while this task waits.
        for (message, proved) in messages.by_ref().take(at_once as usize - calls.len()) {
            calls.spawn(send(channel.clone(), message, proved));
        }
        let Some(ended) = calls.join_next().await else { return counts };
        *counts.entry(ended.unwrap()).or_default() += 1;
    }
}

#[test]
fn daemon() {
    serve_if_started_for_that();
    let first = setting("PRECAST_FUZZ_SEED").unwrap_or(0);
    let mutants = setting("PRECAST_FUZZ_REQUESTS");
    let (mutants, heavies) = mutants.map_or((40, 4), |mutants: u64| (mutants, AT_ONCE / 2));
    run_with_limit(Duration::from_secs(600 + mutants), storm(first, mutants, heavies));
}

async fn storm(first: u64, mutants: u64, heavies: u64) {
    let settings = format!("daemon.listen = '127.0.0.1:0'\nmemory.total_budget = {BUDGET}");
    let mut daemon = Process::start("tests::storm::daemon", PARAMS.path(), &settings);
    let channel = channel(&daemon.address("gRPC").await).await;

    let seeded = |n: u64| (mutant(n.wrapping_add(first)), n % 17 == 16);
    let counts = tally(&channel, 4, (0..mutants).map(seeded)).await;
    println!("{mutants} mutated from seed {first}: {counts:?}; peak {} MiB", daemon.peak() >> 20);
    assert!(counts.len() >= 4, "the mutations reach too little");

    let heavy = heavy();
    let burst =
        |n| if n < heavies { (heavy[n as usize % 4].clone(), false) } else { (seeded(mutants + n).0, false) };
    let counts = tally(&channel, AT_ONCE, (0..AT_ONCE).map(burst)).await;
    println!("{AT_ONCE} at once, {heavies} of {HEAVY} bytes: {counts:?}; peak {} MiB", daemon.peak() >> 20);

    let mut caller = Caller::on(channel);
    assert_proved(&window(2), &caller.clone().prove(window(2)).await.unwrap());
    let status = caller.status().await;
    assert_eq!((&*status.state, status.problems), ("serving", vec![]));
    assert!(status.total_proofs_failed > 0, "refusals count as failed");
    assert_eq!(status.pinned_memory_limit_bytes, BUDGET);
    assert!(daemon.peak() <= BUDGET, "{} bytes", daemon.peak());
    drop(caller);
    daemon.signal("TERM");
    // A panic is printed even if it is caught.
    assert_eq!((daemon.exit_status().await, daemon.said("panicked")), (Some(0), vec![]));
}
