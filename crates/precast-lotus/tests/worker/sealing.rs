use std::fs;

use precast_lotus::Role;
use serde_json::{Value, json};
use tonic::Code;

use crate::daemon::PROOF_BASE64;
use crate::miner::ADMIN_TOKEN;
use crate::rig::{COMM_R, Rig, SEALED_CID, call, until};

const UNSEALED_CID: &str = "baga6ea4seaqlikortzuo455iu3ggem62veye2kpeenftkvn4isxmgrkmxlotcma";

fn sector(proof_type: u64) -> Value {
    json!({"ID": {"Miner": 1000, "Number": 9}, "ProofType": proof_type})
}

fn commit2(url: &str) -> Value {
    call(url, "SealCommit2", json!([sector(8), "e30="])).unwrap()
}

fn snap(key: &str) -> Value {
    json!([sector(13), {"/": key}, {"/": SEALED_CID}, {"/": UNSEALED_CID}, ["AQ==", "Ag=="]])
}

fn proved(method: &str, id: &Value) -> Vec<(String, Value)> {
    vec![(method.into(), json!([id, PROOF_BASE64, null]))]
}

/// Leaves one C2 on disk, unanswered, and no worker running.
fn leave_a_call(rig: &Rig) -> Value {
    let (worker, url) = rig.start(Role::Sealing);
    rig.daemon().refusal = Some(Code::Unavailable);
    let id = commit2(&url);
    assert_eq!(rig.saved_calls().len(), 1);
    drop(worker);
    rig.daemon().refusal = None;
    id
}

#[test]
fn both_calls_reach_the_daemon_in_its_terms_and_their_proofs_come_back() {
    let rig = Rig::new();
    let (_worker, url) = rig.start(Role::Sealing);
    let id = commit2(&url);
    assert_eq!(id["Sector"], json!({"Miner": 1000, "Number": 9}));
    assert_eq!(rig.answers(), proved("ReturnSealCommit2", &id));
    let sent = rig.daemon().received.remove(0);
    assert_eq!((sent.proof_kind, sent.registered_proof), (1, 8));
    let file: Value = serde_json::from_slice(&sent.vanilla_proof).unwrap();
    assert_eq!(file, json!({"SectorNum": 9, "Phase1Out": "e30=", "SectorSize": 32u64 << 30}));

    let id = call(&url, "ProveReplicaUpdate2", snap(SEALED_CID)).unwrap();
    assert_eq!(rig.answers(), proved("ReturnProveReplicaUpdate2", &id));
    let sent = rig.daemon().received.remove(0);
    assert_eq!((sent.proof_kind, sent.registered_proof), (2, 3));
    assert_eq!(sent.comm_r_old, COMM_R);
    assert_eq!(sent.vanilla_proofs, [[1], [2]]);
}

#[test]
fn no_failure_of_the_daemon_or_of_a_return_costs_the_call() {
    let rig = Rig::new();
    let (_worker, url) = rig.start(Role::Sealing);
    rig.miner().refusal = Some("the datastore is closed");
    rig.daemon().refusal = Some(Code::Unavailable);
    let id = commit2(&url);
    for code in [Code::ResourceExhausted, Code::FailedPrecondition, Code::Internal] {
        rig.daemon().refusal = Some(code);
        rig.daemon().received.clear();
        until("it was refused", || !rig.daemon().received.is_empty());
    }
    rig.daemon().refusal = None;
    until("two returns failed", || rig.miner().refused_answers >= 2);
    rig.miner().refusal = None;
    assert_eq!(rig.answers(), proved("ReturnSealCommit2", &id));

    rig.miner().refusal = Some("result for call 1000-9 already reported");
    commit2(&url);
    assert_eq!(rig.answers(), []);
}

#[test]
fn bad_input_is_an_error_that_names_its_cause() {
    let rig = Rig::new();
    let (_worker, url) = rig.start(Role::Sealing);
    for (method, params, cause) in [
        ("SealCommit2", json!([sector(20), "e30="]), "registered_proof 20"),
        ("SealCommit2", json!([sector(8)]), "bad parameters"),
        ("SealCommit2", json!(["x".repeat(100_000), "e30="]), "bad parameters"),
        ("ProveReplicaUpdate2", snap(UNSEALED_CID), "not the CID of a sealed sector"),
        ("SealPreCommit1", json!([]), "no method `SealPreCommit1`"),
    ] {
        let message = call(&url, method, params).unwrap_err();
        assert!(message.contains(cause) && message.len() < 300, "{message}");
    }
    rig.daemon().refusal = Some(Code::InvalidArgument);
    let id = commit2(&url);
    let answer = json!([id, null, {"Code": 0, "Message": "the daemon's reason"}]);
    assert_eq!(rig.answers(), [("ReturnSealCommit2".into(), answer)]);
}

#[test]
fn a_call_that_cannot_be_saved_gets_no_id_until_it_is() {
    let rig = Rig::new();
    let (_worker, url) = rig.start(Role::Sealing);
    fs::remove_dir(rig.calls_folder()).unwrap();
    let caller = std::thread::spawn(move || commit2(&url));
    std::thread::sleep(crate::rig::HEARTBEAT);
    assert!(!caller.is_finished() && rig.daemon().received.is_empty());
    fs::create_dir(rig.calls_folder()).unwrap();
    let id = caller.join().unwrap();
    assert_eq!(rig.answers(), proved("ReturnSealCommit2", &id));
}

#[test]
fn the_next_worker_answers_the_calls_that_the_last_one_left() {
    let rig = Rig::new();
    let id = leave_a_call(&rig);
    let saved = fs::read_to_string(&rig.saved_calls()[0]).unwrap();
    assert!(saved.starts_with("precast lotus call 1\n") && !saved.contains(ADMIN_TOKEN), "{saved}");
    fs::write(rig.calls_folder().join("1000-3-unfinished.partial"), "precast").unwrap();
    let _worker = rig.start(Role::Sealing);
    assert_eq!(rig.answers(), proved("ReturnSealCommit2", &id));
}

#[test]
fn a_later_version_is_left_alone_and_a_damaged_call_is_still_answered() {
    let rig = Rig::new();
    let id = leave_a_call(&rig);
    let path = rig.saved_calls().remove(0);
    fs::write(&path, "precast lotus call 2\n").unwrap();
    let error = rig.start_with(rig.config(Role::Sealing), ADMIN_TOKEN).err().unwrap();
    assert!(error.to_string().contains("it has version 2") && path.exists(), "{error}");

    fs::write(&path, "").unwrap();
    let _worker = rig.start(Role::Sealing);
    let (_, answer) = rig.answers().remove(0);
    assert_eq!((&answer[0], &answer[2]["Code"]), (&id, &json!(101)));
}
