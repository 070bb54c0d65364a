use serde_json::{Value, json};

use super::*;

const SEALED_CID: &str = "bagboea4b5abcbrshxgmmpaucffwp2elaofbcrvb7hmcu3653o4lsw2arlor4hn3c";
const COMM_R: &str = "c647b998c78282296cfd1160714228d43f3b054dfbbb77172b68115ba3c3b762";
const UNSEALED_CID: &str = "baga6ea4seaqlikortzuo455iu3ggem62veye2kpeenftkvn4isxmgrkmxlotcma";

fn read(file: &Value) -> Result<PublicValues, RequestError> {
    PublicValues::from_chain_json(file.to_string().as_bytes(), None).map(Option::unwrap)
}

fn with(mut file: Value, field: &str, value: Value) -> Value {
    file[field] = value;
    file
}

fn porep() -> Value {
    json!({
        "proof_kind": "POREP_SEAL_COMMIT", "registered_proof": 8, "miner_id": "f01000", "sector_number": 0,
        "comm_r": SEALED_CID, "comm_d": UNSEALED_CID, "ticket": "ff".repeat(32), "seed": "01".repeat(32),
    })
}

fn window_post(numbers: impl IntoIterator<Item = u64>) -> Value {
    let sectors: Vec<_> =
        numbers.into_iter().map(|n| json!({"sector_number": n, "comm_r": COMM_R})).collect();
    json!({"proof_kind": 3, "registered_proof": 13, "randomness": "ff".repeat(32), "sectors": sectors})
}

#[test]
fn a_commitment_reads_the_same_in_every_spelling() {
    let base64 = "xke5mMeCgils/RFgcUIo1D87BU37u3cXK2gRW6PDt2I=";
    for spelling in [json!(SEALED_CID), json!({"/": SEALED_CID}), json!(COMM_R), json!(base64)] {
        let Values::PoRep(values) = read(&with(porep(), "comm_r", spelling)).unwrap().values else {
            panic!()
        };
        assert_eq!(hex::encode(values.comm_r), COMM_R);
        assert_eq!(values.prover_id, prover_id(1000));
    }
}

#[test]
fn production_proofs_have_their_partitions() {
    let snap = json!({
        "proof_kind": 2, "registered_proof": 3,
        "comm_r_old": SEALED_CID, "comm_r_new": SEALED_CID, "comm_d_new": UNSEALED_CID,
    });
    for (file, expected) in [
        (porep(), (10, false)),
        (with(porep(), "registered_proof", json!(18)), (126, true)),
        (snap, (16, false)),
        (window_post((0..2349).chain([7])), (1, false)),
        (window_post(0..2350), (2, false)),
    ] {
        let values = read(&file).unwrap();
        assert_eq!((values.partitions, values.is_aggregated), expected);
    }
}

#[test]
fn a_mistake_is_named() {
    let twice =
        json!([{"sector_number": 4, "comm_r": COMM_R}, {"sector_number": 4, "comm_r": "01".repeat(32)}]);
    let winning = with(with(window_post(0..2), "proof_kind", json!(4)), "registered_proof", json!(3));
    for (file, cause) in [
        (with(porep(), "sector_number", Value::Null), "sector_number is missing"),
        (with(porep(), "registered_proof", Value::Null), "registered_proof is missing"),
        (with(porep(), "miner_id", Value::Null), "miner_id is missing"),
        (with(porep(), "registered_proof", json!(20)), "not a PoRep proof"),
        (with(porep(), "sector_size", json!("64GiB")), "is for 32 GiB sectors"),
        (with(porep(), "comm_r", json!(UNSEALED_CID)), "not the CID of a sealed sector"),
        (with(porep(), "comm_d", json!("ff".repeat(32))), "comm_d is not a field element"),
        (with(porep(), "seed", json!("0102")), "seed has 2 bytes"),
        (with(porep(), "sead", json!(1)), "unknown field `sead`"),
        (window_post([]), "sectors is empty"),
        (with(window_post([1]), "sectors", json!([1])), "not a list"),
        (
            with(window_post([1]), "sectors", json!([{"comm_r": COMM_R}])),
            "sectors[0]: sector_number is missing",
        ),
        (with(window_post([1]), "sectors", twice), "sector 4 is listed twice"),
        (with(window_post(0..2350), "partition_index", json!(1)), "2350 sectors make 2"),
        (winning, "one sector, not 2"),
    ] {
        let error = read(&file).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let other_miner = PublicValues::from_chain_json(porep().to_string().as_bytes(), Some(7));
    assert!(other_miner.unwrap_err().to_string().contains("miner 7 was asked for"));
}
