//! Every kind of proof: accepted by the stock verifier, equal to bellperson's, and rejected once changed.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use blstrs::{G1Affine, G2Affine, Scalar};
use ff::Field;
use group::prime::PrimeCurveAffine;
use precast_filecoin::stock::{Sector, window_post};
use precast_filecoin::{ProofForm, Request, Statement};
use precast_srs::VerifyingKey;
use precast_tests::stock_proof;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use crate::library::stock_calls::{self, Provers};
use crate::library::{is_child, run_child};
use crate::on_chain;
use crate::rig::Rig;

const FALSE: &str = "it does not hold for this request";

/// Checks the proof that the demo left for `kind`. Each of `changes` alters a public input.
fn check(rig: &Rig, kind: &str, changes: &[fn(&mut Request)]) {
    let (request, proof) = (rig.request(&format!("{kind}.json")), rig.read(format!("{kind}.proof")));
    assert_eq!(rig.succeeds(&format!("verify {kind}.json {kind}.proof"))["valid"], true);
    assert_eq!(proof, stock_proof(&request, &rig.params().params_path(request.circuit().unwrap()), 1));

    on_chain::accepts(rig, &request, &proof);

    // The sign bit of A: the point stays valid, so only the pairing can object.
    let negated = [&[proof[0] ^ 0x20], &proof[1..]].concat();
    rig.rejects(&request, &negated, FALSE);
    rig.rejects(&request, &proof[..191], "191 bytes");
    rig.rejects(&request, &[&proof[..], &[0]].concat(), "193 bytes");
    rig.rejects(&request, &[0; 192], "the stock verifier rejects");
    for change in changes {
        let mut changed = request.clone();
        change(&mut changed);
        rig.rejects(&changed, &proof, FALSE);
        on_chain::rejects(rig, &on_chain::values(&changed), &proof, FALSE);
    }
}

/// Flips a bit of one of the C1 output's 32-byte values.
fn flip_in_c1(request: &mut Request, field: &str) {
    let mut file: Value = serde_json::from_slice(&request.vanilla_proof).unwrap();
    let mut output: Value =
        serde_json::from_slice(&BASE64_STANDARD.decode(file["Phase1Out"].as_str().unwrap()).unwrap())
            .unwrap();
    output[field][0] = (output[field][0].as_u64().unwrap() ^ 1).into();
    file["Phase1Out"] = BASE64_STANDARD.encode(output.to_string()).into();
    request.vanilla_proof = file.to_string().into_bytes();
}

/// One test, as all of it needs the same gigabyte of parameters.
#[test]
fn porep() {
    if is_child() {
        stock_calls::configure_for_the_rig();
        return stock_calls::porep(Provers::Ours);
    }
    let rig = Rig::new();
    rig.demo("porep");
    check(&rig, "porep", &[|r| r.miner_id += 1, |r| flip_in_c1(r, "seed"), |r| flip_in_c1(r, "comm_r")]);

    // Synthetic PoRep, from a bare C1 file.
    let synthetic = Sector::seal(10, 2).unwrap().porep(2).unwrap();
    rig.write("c1.json", &synthetic.vanilla_proof);
    rig.fails("prove c1.json --out c1.proof", "pass --miner");
    rig.fails("prove c1.json --out c1.proof --miner 1001", "not sealed by miner 1001");
    rig.succeeds("prove c1.json --out c1.proof --miner f01000");
    rig.succeeds("verify c1.json c1.proof --miner 1000");
    rig.rejects(&synthetic, &rig.read("porep.proof"), FALSE);

    run_child(&rig);
    aggregation(&rig);
}

/// Thirteen real proofs take minutes on a CPU. With a key whose trapdoor is known, valid proofs of the real
/// public inputs cost nothing, and the stock verifier judges their aggregate all the same.
fn aggregation(rig: &Rig) {
    let request = Sector::seal(15, 3).unwrap().porep(3).unwrap();
    let statement = Statement::new(&request).unwrap();
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut random = || Scalar::random(&mut rng);
    let g1 = |x: Scalar| G1Affine::from(G1Affine::generator() * x);
    let g2 = |x: Scalar| G2Affine::from(G2Affine::generator() * x);
    let [alpha, beta, gamma, delta] = [(); 4].map(|()| random());
    let ic = [(); 40].map(|()| random());
    let key = VerifyingKey {
        alpha_g1: g1(alpha),
        beta_g1: g1(beta),
        beta_g2: g2(beta),
        gamma_g2: g2(gamma),
        delta_g1: g1(delta),
        delta_g2: g2(delta),
        ic: ic.map(g1).into(),
    };
    let forge = |k| {
        let sum = ic[0] + statement.public_inputs(k).iter().zip(&ic[1..]).map(|(x, y)| x * y).sum::<Scalar>();
        let (a, b) = (random(), random());
        let c = (a * b - alpha * beta - sum * gamma) * delta.invert().unwrap();
        [&g1(a).to_compressed()[..], &g2(b).to_compressed(), &g1(c).to_compressed()]
            .concat()
            .try_into()
            .unwrap()
    };
    let mut proofs: Vec<[u8; 192]> = (0..13).map(forge).collect();
    let params = rig.params();
    params.write_vk(statement.circuit(), &key).unwrap();

    let aggregate = statement.finish(&proofs, &params).unwrap();
    rig.write("ni.json", request.to_json());
    rig.write("ni.proof", &aggregate);
    rig.succeeds("verify ni.json ni.proof");
    on_chain::accepts(rig, &request, &aggregate);
    rig.rejects(&Request { miner_id: 1001, ..request.clone() }, &aggregate, FALSE);
    rig.rejects(&request, &proofs.concat(), "the stock verifier rejects");

    let output = stock_calls::c1_output(&request);
    let raw = Request::porep(&serde_json::to_string(&output).unwrap(), 1000, 3, ProofForm::Raw).unwrap();
    let raw_proofs = Statement::new(&raw).unwrap().finish(&proofs, &params).unwrap();
    assert_eq!(raw_proofs, proofs.concat());
    rig.write("raw.json", raw.to_json());
    rig.write("raw.proof", &raw_proofs);
    rig.succeeds("verify raw.json raw.proof");

    proofs.swap(0, 1);
    rig.rejects(&raw, &proofs.concat(), FALSE);
    assert!(statement.finish(&proofs, &params).unwrap_err().to_string().contains("does not verify"));
    std::fs::remove_file(params.aggregation_path()).unwrap();
    rig.fails("prove ni.json --out other.proof", "v28-fil-inner-product-v1.srs");
}

#[test]
fn snap() {
    if is_child() {
        stock_calls::configure_for_the_rig();
        return stock_calls::snap(Provers::Ours);
    }
    let rig = Rig::new();
    rig.demo("snap");
    check(&rig, "snap", &[|r| r.comm_r_old[0] ^= 1, |r| r.comm_r_new[0] ^= 1, |r| r.comm_d_new[0] ^= 1]);
    run_child(&rig);
}

/// Bytes 0 and 8 of a PoSt's vanilla proof start its sector number and its `comm_r`.
const POST_CHANGES: [fn(&mut Request); 3] =
    [|r| r.randomness[0] ^= 1, |r| r.vanilla_proofs[0][0] ^= 1, |r| r.vanilla_proofs[0][8] ^= 1];

#[test]
fn winning_post() {
    if is_child() {
        stock_calls::configure_for_the_rig();
        return stock_calls::winning_post();
    }
    let rig = Rig::new();
    rig.demo("winning");
    check(&rig, "winning", &POST_CHANGES);
    run_child(&rig);
}

#[test]
fn window_post_in_every_form() {
    let rig = Rig::window_post();
    check(&rig, "wpost", &POST_CHANGES);

    let sectors = [4, 6].map(|number| Sector::seal(5, number).unwrap());
    for (registered_proof, count, partition) in [(5, 2, 0), (5, 1, 2), (10, 1, 7)] {
        let mut request = window_post(registered_proof, &sectors.each_ref()[..count], partition, 2).unwrap();
        let expected = stock_proof(&request, &rig.params().params_path(request.circuit().unwrap()), 2);
        request.vanilla_proofs.reverse();
        rig.write("request.json", request.to_json());
        rig.succeeds("prove request.json --out proof --blinding-seed 2");
        rig.succeeds("verify request.json proof");
        assert_eq!(rig.read("proof"), expected);
        if registered_proof == 5 {
            rig.rejects(&Request { partition_index: 1, ..request }, &expected, FALSE);
        }
    }
}

#[test]
fn only_the_blinding_changes_a_proof() {
    let rig = Rig::window_post();
    rig.succeeds("prove wpost.json --out direct --blinding-seed 1 --no-pce --backend cpu");
    assert_eq!(rig.read("direct"), rig.read("wpost.proof"));

    let proofs = [(); 2].map(|()| {
        let result = rig.succeeds("prove wpost.json --out random");
        assert!(result["seconds"]["prove.device"].as_f64().unwrap() > 0.0, "{result}");
        rig.read("random")
    });
    assert_ne!(proofs[0], proofs[1]);
}
