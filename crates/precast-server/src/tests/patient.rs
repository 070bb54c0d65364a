use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use precast_engine::EngineError;
use precast_filecoin::Request;
use tokio::task::{JoinHandle, spawn_blocking};

use super::rig::{Mode, Rig, proves, request, until, window};
use crate::patient::Setback;
use crate::protocol::{classify, pb};
use crate::{Address, PatientClient, ProveError, Tls};

fn client(address: &Address) -> PatientClient {
    PatientClient::new(address, &Tls::default()).unwrap()
}

fn start_proving(address: &Address, request: Request) -> JoinHandle<Result<Vec<u8>, ProveError>> {
    let client = client(address);
    spawn_blocking(move || client.prove(&request))
}

#[tokio::test]
async fn an_absent_daemon_and_then_a_busy_one_are_waited_for() {
    let folder = tempfile::tempdir().unwrap();
    let address = Address::Unix(folder.path().join("socket"));
    let first = start_proving(&address, window(1));
    let rig = Rig::with(Mode::Stall, |config| {
        config.listen = address.clone();
        config.engine.max_queue_jobs = 1;
    });
    let mut caller = rig.caller().await;
    caller.until_unanswered(1).await;
    let second = start_proving(&address, window(2));
    until("it was refused twice", async || caller.status().await.total_refused_as_busy >= 2).await;
    rig.set(Mode::Work);
    assert!(proves(&window(1), &first.await.unwrap().unwrap()));
    assert!(proves(&window(2), &second.await.unwrap().unwrap()));
}

#[test]
fn lasting_failures_are_told_apart() {
    let rig = Rig::with(Mode::Work, |config| config.max_message_bytes = 2 << 20);
    let client = client(&rig.address);
    let mut circuits = client.status().unwrap().circuits();
    circuits.sort();
    assert_eq!(circuits, ["wpost-2k", "winning-2k"].map(|name| name.parse().unwrap()));

    let mut damaged = window(1);
    damaged.vanilla_proofs.iter_mut().for_each(|proof| proof[150] ^= 1);
    let error = client.prove(&damaged).unwrap_err();
    assert!(
        matches!(&error, ProveError::BadInput { bad_sectors, .. } if bad_sectors == &[2, 3]),
        "{error:?}"
    );

    let error = client.prove(&Request { vanilla_proof: vec![0; 8 << 20], ..window(1) }).unwrap_err();
    assert!(matches!(error, ProveError::TooLarge(_)), "{error:?}");

    let error = client.prove(&request("wpost-8m", 1)).unwrap_err();
    assert!(matches!(&error, ProveError::Failed(message) if message.contains("wpost-8m")), "{error:?}");
}

#[tokio::test]
async fn a_proof_that_is_no_longer_wanted_leaves_the_queue() {
    let rig = Rig::start(Mode::Stall);
    let client = client(&rig.address);
    let wanted = Arc::new(AtomicBool::new(true));
    let flag = wanted.clone();
    let call = spawn_blocking(move || client.prove_while(&window(1), &|| flag.load(Ordering::Relaxed)));
    let mut caller = rig.caller().await;
    caller.until_unanswered(1).await;
    wanted.store(false, Ordering::Relaxed);
    assert_eq!(call.await.unwrap(), Err(ProveError::Abandoned));
    caller.until_unanswered(0).await;
}

#[test]
fn a_job_that_fails_after_it_was_accepted_is_judged_by_its_cause() {
    let setback = |error: EngineError| {
        Setback::of_answer(pb::AwaitProofResponse {
            error_message: error.to_string(),
            cause: classify(&error).1.into(),
            bad_sectors: vec![7],
            ..Default::default()
        })
    };
    let why = || "why".to_owned();
    let bad_input = ProveError::BadInput { message: why(), bad_sectors: vec![7] };
    assert_eq!(setback(EngineError::BadInput(why())), Setback::Lasting(bad_input));
    assert_eq!(setback(EngineError::Unavailable(why())), Setback::Passing(why()));
    assert_eq!(setback(EngineError::Device(why())), Setback::Lasting(ProveError::Failed(why())));
}
