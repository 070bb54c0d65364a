//! `prove` with several requests in one process.

use std::fs;

use precast_filecoin::sample;
use serde_json::Value;

use crate::rig::Rig;

#[test]
fn bad_requests_lose_none_of_the_others() {
    let rig = Rig::window_post();
    let good = ["a.1", "a.2", "b", "c"];
    for (name, seed) in good.into_iter().zip(1..) {
        rig.write(format!("{name}.json"), sample("wpost-2k".parse().unwrap(), seed).unwrap().to_json());
    }
    let mut damaged = rig.request("wpost.json");
    damaged.vanilla_proofs[1][200] ^= 1;
    rig.write("damaged.json", damaged.to_json());
    rig.write("no-parameters.json", sample("winning-2k".parse().unwrap(), 1).unwrap().to_json());
    rig.write("cut.json", "{");

    let requests = "cut.json a.1.json damaged.json absent.json a.2.json no-parameters.json b.json c.json";
    let output = rig.run(&format!("prove {requests} --out-dir new/proofs --json"));
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{said}");
    assert_eq!(said.lines().last(), Some("error: 4 of 8 requests failed"));

    let results: Vec<Value> =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect();
    assert_eq!(results.len(), 8);
    for (request, cause) in [
        ("cut.json", "the JSON is truncated"),
        ("damaged.json", "sector 2"),
        ("absent.json", "cannot read"),
        ("no-parameters.json", "params fetch winning-2k"),
    ] {
        assert!(said.lines().any(|line| line.contains(request) && line.contains(cause)), "{said}");
        let result = results.iter().find(|result| result["request"] == request).unwrap();
        assert!(result["error"].as_str().unwrap().contains(cause), "{result}");
    }
    assert_eq!(fs::read_dir(rig.path("new/proofs")).unwrap().count(), good.len());
    for name in good {
        rig.succeeds(&format!("verify {name}.json new/proofs/{name}.proof"));
    }
}

#[test]
fn no_proof_takes_the_place_of_another_file_of_the_run() {
    let rig = Rig::window_post();
    rig.fails("prove wpost.json other/wpost.json --out-dir proofs", "would both be \"proofs/wpost.proof\"");
    rig.fails("prove wpost.proof --out-dir .", "would replace the request \"wpost.proof\"");
    for words in ["prove wpost.json wpost.json --out proof", "prove wpost.json --out proof --out-dir proofs"]
    {
        let output = rig.run(words);
        assert_eq!(output.status.code(), Some(2), "{words}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("--out-dir"), "{words}");
    }
}
