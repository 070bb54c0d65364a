use precast_lotus::Role;
use serde_json::{Value, json};
use tonic::Code;

use crate::daemon::PROOF_BASE64;
use crate::rig::{COMM_R, Rig, SEALED_CID, call, until};

fn vanilla_proof(sector: u64) -> Vec<u8> {
    [&sector.to_le_bytes()[..], COMM_R, b"openings"].concat()
}

/// A rig whose storage has sectors 0 to 99.
fn rig() -> Rig {
    let rig = Rig::new();
    rig.miner().vanilla_proofs = (0..100).map(|sector| (sector, vanilla_proof(sector))).collect();
    rig
}

fn challenges(sectors: impl IntoIterator<Item = u64>) -> Value {
    let challenge = |sector| json!({"SealProof": 8, "SectorNumber": sector, "SealedCID": {"/": SEALED_CID}, "Challenge": [4], "Update": false});
    sectors.into_iter().map(challenge).collect()
}

fn window(url: &str, sectors: impl IntoIterator<Item = u64>) -> Result<Value, String> {
    call(url, "GenerateWindowPoSt", json!([13, 1000, challenges(sectors), 2, "AAAA"]))
}

fn skipping(sectors: &[u64]) -> Result<Value, String> {
    let skipped: Value = sectors.iter().map(|sector| json!({"Miner": 1000, "Number": sector})).collect();
    Ok(json!({"PoStProofs": {"PoStProof": 0, "ProofBytes": null}, "Skipped": skipped}))
}

#[test]
fn a_window_post_is_held_through_a_silent_miner_and_a_failing_daemon() {
    let rig = rig();
    let (_worker, url) = rig.start(Role::WindowPost);
    rig.miner().failing_searches = 3;
    rig.daemon().refusal = Some(Code::Internal);
    let caller = std::thread::spawn(move || window(&url, 0..100));
    until("it was refused twice", || rig.daemon().received.len() >= 2);
    rig.daemon().refusal = None;
    let answer = json!({"PoStProofs": {"PoStProof": 13, "ProofBytes": PROOF_BASE64}, "Skipped": null});
    assert_eq!(caller.join().unwrap(), Ok(answer));
    let sent = rig.daemon().received.remove(0);
    assert_eq!((sent.proof_kind, sent.registered_proof, sent.partition_index), (3, 13, 2));
    assert_eq!(sent.vanilla_proofs, (0..100).map(vanilla_proof).collect::<Vec<_>>());
}

#[test]
fn every_kind_of_bad_sector_is_skipped_in_one_answer() {
    let rig = rig();
    let (_worker, url) = rig.start(Role::WindowPost);
    rig.miner().vanilla_proofs.remove(&1);
    // One has another comm_r, and one is another sector's.
    rig.miner().vanilla_proofs.get_mut(&2).unwrap()[8] ^= 1;
    rig.miner().vanilla_proofs.insert(3, vanilla_proof(4));
    rig.daemon().bad_sectors = vec![1, 5];
    assert_eq!(window(&url, 0..7), skipping(&[1, 2, 3, 5]));
    assert_eq!(rig.daemon().received.remove(0).vanilla_proofs[4], vanilla_proof(4), "it keeps its place");

    assert_eq!(window(&url, 1..3), skipping(&[1, 2]));
    assert!(rig.daemon().received.is_empty());
}

#[test]
fn a_fault_of_the_whole_call_blames_no_sector() {
    let rig = rig();
    let (_worker, url) = rig.start(Role::WindowPost);
    assert_eq!(window(&url, 0..0), Err("the WindowPoSt has no sectors".into()));
    rig.daemon().refusal = Some(Code::InvalidArgument);
    assert_eq!(window(&url, 0..2), Err("the daemon's reason".into()));
}

#[test]
fn a_winning_post_is_proved_or_names_the_sector_that_cannot_be_read() {
    let rig = rig();
    let (_worker, url) = rig.start(Role::WinningPost);
    let winning = |sector| call(&url, "GenerateWinningPoSt", json!([3, 1000, challenges([sector]), "AAAA"]));
    assert_eq!(winning(9), Ok(json!([{"PoStProof": 3, "ProofBytes": PROOF_BASE64}])));
    let message = winning(100).unwrap_err();
    assert!(message.starts_with("cannot read sector 100") && message.contains("status 500"), "{message}");
}
