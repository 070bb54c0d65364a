use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use precast_filecoin::{Kind, Request, Statement};
use rand::Rng as _;

use super::{accepted, fuzz};
use crate::tests::mutate::{self, SAMPLES, pick, some};
use crate::tests::rig::compiled;

#[test]
fn request_json() {
    // With short payloads, a change lands on the structure more often than in base64.
    let cut = |bytes: &Vec<u8>| bytes.iter().take(20).copied().collect();
    let short = SAMPLES.each_ref().map(|request| Request {
        vanilla_proof: cut(&request.vanilla_proof),
        vanilla_proofs: request.vanilla_proofs.iter().map(cut).collect(),
        ..request.clone()
    });
    let mut files: Vec<String> = short.iter().map(Request::to_json).collect();
    files.push(format!("{{\"submit\": {}}}", files[2]));
    files.push(r#"{"SectorNum": 1, "Phase1Out": "e30=", "SectorSize": 2048}"#.into());
    fuzz("request_json", 1000, |rng| {
        let clean = pick(rng, &files).into_bytes();
        let mut file = some(rng, &clean, mutate::text);
        if rng.gen_ratio(1, 8) {
            file = String::from_utf8_lossy(&file).encode_utf16().flat_map(u16::to_le_bytes).collect();
        }
        let Some(request) = accepted(Request::from_json(&file)) else { return false };
        assert_eq!(Request::from_json(request.to_json().as_bytes()), Ok(request));
        true
    });
}

/// A request that passes the checks has a witness, with the inputs that the chain will derive. That of a
/// PoSt is also held to the constraints; the sealing circuits take too long to compile.
fn payloads(kind: Kind, quick: u64) {
    let has_pce = matches!(kind, Kind::WindowPost | Kind::WinningPost);
    let pce = has_pce.then(|| compiled(&format!("{kind}-2k")));
    fuzz(&format!("payload_{kind}"), quick, |rng| {
        let request = some(rng, &SAMPLES[kind as usize], mutate::payload_or_label);
        let Some(statement) = accepted(Statement::new(&request)) else { return false };
        statement.diagnose().unwrap();
        let witness = statement.witness(0).unwrap();
        assert!(witness.inputs()[1..] == statement.public_inputs(0));
        if let Some(pce) = &pce {
            assert_eq!(pce.first_unsatisfied(&witness), None);
        }
        true
    });
}

#[test]
fn payload_porep() {
    payloads(Kind::PoRep, 40);
}

#[test]
fn a_c1_output_is_not_read_past_its_first_tag() {
    let output = BASE64_STANDARD.encode(r#"{"vanilla_proofs": {"a": [[0]], "b": [[0"#);
    let request = Request::from_json(format!(r#"{{"Phase1Out": "{output}"}}"#).as_bytes()).unwrap();
    assert!(Statement::new(&request).unwrap_err().to_string().contains("more than one tag"));
}

#[test]
fn payload_snap() {
    payloads(Kind::Snap, 40);
}

#[test]
fn payload_wpost() {
    payloads(Kind::WindowPost, 60);
}

#[test]
fn payload_winning() {
    payloads(Kind::WinningPost, 40);
}
