use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

fn full() -> Request {
    Request {
        request_id: "wdpost-1000-0-[1 2 \"3\"]".into(),
        proof_kind: Some(Kind::WindowPost),
        sector_size: 32 << 30,
        registered_proof: 13,
        priority: Some(Priority::High),
        vanilla_proof: vec![1],
        vanilla_proofs: vec![vec![0xfb, 0xff], vec![]],
        sector_number: u64::MAX,
        miner_id: 1000,
        randomness: vec![2; 32],
        partition_index: 7,
        comm_r_old: vec![3],
        comm_r_new: vec![4],
        comm_d_new: vec![5],
    }
}

#[test]
fn json_round_trips() {
    for request in [full(), Request::default()] {
        assert_eq!(Request::from_json(request.to_json().as_bytes()), Ok(request));
    }
}

#[test]
fn every_spelling_gives_the_same_request() {
    let clean = full().to_json();
    let utf16 = |order: fn(u16) -> [u8; 2], mark: &str| -> Vec<u8> {
        format!("{mark}{clean}").encode_utf16().flat_map(order).collect()
    };
    let mut files = vec![
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        format!("{{\"submit\": {clean}}}").into_bytes(),
        utf16(u16::to_le_bytes, "\u{feff}"),
        utf16(u16::to_be_bytes, "\u{feff}"),
        utf16(u16::to_le_bytes, ""),
    ];
    for (from, to) in [
        ("commROld", "comm_r_old"),
        ("\"1000\"", "1000"),
        ("\"1000\"", "1e3"),
        ("\"34359738368\"", "\"32 GiB\""),
        ("\"WINDOW_POST_PARTITION\"", "3"),
        ("\"HIGH\"", "\"high\""),
        ("+/8=", "-_8"),
        ("+/8=", "+\\/8\\n="),
    ] {
        assert!(clean.contains(from), "{from}");
        files.push(clean.replace(from, to).into_bytes());
    }
    for file in files {
        assert_eq!(Request::from_json(&file), Ok(full()), "{}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn long_base64_is_read_as_short_base64_is() {
    let read = |text: &str| Request::from_json(format!(r#"{{"vanillaProof": "{text}"}}"#).as_bytes());
    for length in 600_000..600_003 {
        let bytes: Vec<u8> = (0..length).map(|i| (i % 251) as u8).collect();
        let text = BASE64_STANDARD.encode(&bytes);
        for spelling in [&text, text.trim_end_matches('='), &text.replace('/', "_").replace('+', "-")] {
            assert!(read(spelling).unwrap().vanilla_proof == bytes);
        }
        // Padding is refused anywhere but at the end, even at the end of a thread's chunk.
        for (at, fault) in [((1 << 18) - 4, "AA=="), (700_000, "*AAA")] {
            let damaged = [&text[..at], fault, &text[at + 4..]].concat();
            assert!(read(&damaged).unwrap_err().to_string().contains("is not base64"), "{fault}");
        }
    }
}

#[test]
fn a_bare_c1_file_is_a_porep_request() {
    let c1 = r#"{"SectorNum": 1, "Phase1Out": "e30=", "SectorSize": 2048}"#;
    let request = Request::from_json(format!("\u{feff}{c1}").as_bytes()).unwrap();
    assert_eq!((request.proof_kind, &*request.vanilla_proof), (Some(Kind::PoRep), c1.as_bytes()));
}

#[test]
fn bad_files_name_the_cause() {
    for (file, cause) in [
        (" \n", "empty"),
        (r#"{"minerId": "10"#, "truncated"),
        ("<html>", "not valid JSON"),
        ("[]", "expected a JSON object"),
        (" [\n\"AAAA\"]", "a bare list of vanilla proofs"),
        (r#"{"vanilla_proofs": {}, "replica_id": []}"#, "a bare Phase1Out, which lacks its sector number"),
        (&format!(r#"{{"vanillaProofs": [{}""]}}"#, r#""","#.repeat(1 << 16)), "at most 65536"),
        (r#"{"miner": 1}"#, "unknown field `miner`"),
        (r#"{"minerId": 1, "miner_id": 2}"#, "`miner_id` is given twice"),
        (r#"{"minerId": -1}"#, "miner_id is -1, not a whole number"),
        (r#"{"minerId": 1.5}"#, "miner_id is 1.5"),
        (r#"{"partitionIndex": 4294967296}"#, "at most 32 bits"),
        (r#"{"proofKind": 5}"#, "not one of POREP_SEAL_COMMIT"),
        (r#"{"vanillaProofs": ["", "*"]}"#, "vanilla_proofs[1]: it is not base64"),
        (r#"{"randomness": [1]}"#, "randomness is [1], not a string"),
    ] {
        let message = Request::from_json(file.as_bytes()).unwrap_err().to_string();
        assert!(message.contains(cause), "{file}: {message}");
    }
}
