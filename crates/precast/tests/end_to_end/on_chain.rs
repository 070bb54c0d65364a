//! `verify` with what the chain holds: public values without vanilla proofs, and a proof as text.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use precast_filecoin::{Kind, Request};
use serde_json::{Value, json};

use crate::rig::Rig;

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A request's on-chain values, taken from its bytes by no code of precast's.
pub(crate) fn values(request: &Request) -> Value {
    let mut values: Value = serde_json::from_str(&request.to_json()).unwrap();
    values["registeredProof"] = request.registered_proof.into();
    values.as_object_mut().unwrap().retain(|name, _| !name.starts_with("vanilla"));
    match request.proof_kind.unwrap() {
        Kind::PoRep => {
            let file: Value = serde_json::from_slice(&request.vanilla_proof).unwrap();
            let output = BASE64_STANDARD.decode(file["Phase1Out"].as_str().unwrap()).unwrap();
            let output: Value = serde_json::from_slice(&output).unwrap();
            for name in ["comm_r", "comm_d", "ticket", "seed"] {
                let bytes: Vec<u8> = serde_json::from_value(output[name].clone()).unwrap();
                values[name] = hex(&bytes).into();
            }
        }
        Kind::Snap => {}
        Kind::WindowPost | Kind::WinningPost => {
            let sector = |proof: &Vec<u8>| {
                let number = u64::from_le_bytes(proof[..8].try_into().unwrap());
                json!({"sector_number": number, "comm_r": hex(&proof[8..40])})
            };
            values["sectors"] = request.vanilla_proofs.iter().map(sector).collect();
        }
    }
    values
}

fn write(rig: &Rig, values: &Value, proof: &[u8]) {
    rig.write("chain.json", values.to_string());
    rig.write("chain.proof", BASE64_STANDARD.encode(proof) + "\n");
}

/// Asserts that the stock verifier accepts `proof`, in base64, for the on-chain values of `request`.
#[track_caller]
pub(crate) fn accepts(rig: &Rig, request: &Request, proof: &[u8]) {
    write(rig, &values(request), proof);
    assert_eq!(rig.succeeds("verify chain.json chain.proof")["valid"], true);
}

#[track_caller]
pub(crate) fn rejects(rig: &Rig, values: &Value, proof: &[u8], cause: &str) {
    write(rig, values, proof);
    rig.fails("verify chain.json chain.proof", cause);
}

#[test]
fn a_proof_may_be_hex_and_other_text_gets_no_verdict() {
    let rig = Rig::window_post();
    let digits = hex(&rig.read("wpost.proof"));
    rig.write("text", format!("\\x{digits}\r\n"));
    rig.succeeds("verify wpost.json text");
    rig.write("text", &digits[2..]);
    rig.fails("verify wpost.json text", "rejects the wpost-2k proof: the proof has 191 bytes");
    rig.fails(
        "verify wpost.json wpost.json --json",
        "could not check the proof: \"wpost.json\": neither hex",
    );
}

#[test]
fn a_window_post_of_two_partitions_verifies_as_one_proof() {
    let rig = Rig::window_post();
    let sectors = [4, 6, 9].map(|number| precast_filecoin::stock::Sector::seal(5, number).unwrap());
    let sectors = sectors.each_ref();
    let mut all_sectors = Vec::new();
    let mut partition = Request::default();
    for (name, sectors) in [("first.json", &sectors[..2]), ("second.json", &sectors[2..])] {
        partition = precast_filecoin::stock::window_post(10, sectors, 0, 2).unwrap();
        rig.write(name, partition.to_json());
        all_sectors.extend(values(&partition)["sectors"].as_array().unwrap().clone());
    }
    assert!(rig.run("prove first.json second.json --out-dir .").status.success());
    let [first, second] = ["first.proof", "second.proof"].map(|name| rig.read(name));

    // The chain's randomness comes unmasked.
    partition.randomness[31] |= 0xc0;
    let mut whole = values(&partition);
    whole["sectors"] = all_sectors.into();
    write(&rig, &whole, &[&first[..], &second].concat());
    rig.succeeds("verify chain.json chain.proof");
    rejects(&rig, &whole, &[&second[..], &first].concat(), "it does not hold");
    rejects(&rig, &whole, &first, "192 bytes where this request's has 384");

    whole["randomness"] = Value::Null;
    rejects(
        &rig,
        &whole,
        &first,
        "could not check the proof: \"chain.json\": on-chain values: randomness is missing",
    );
}
