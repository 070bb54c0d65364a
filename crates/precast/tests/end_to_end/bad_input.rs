//! Bad requests, parameters and arguments: one line that names the cause, and no output file.

use std::fs;
use std::process::Command;

use precast_filecoin::{CircuitId, Kind, Request};

use crate::rig::Rig;

fn wpost() -> CircuitId {
    "wpost-2k".parse().unwrap()
}

#[test]
fn bad_requests() {
    let rig = Rig::window_post();
    let good = rig.read("wpost.json");
    let changed = |change: fn(&mut Request)| {
        let mut request = rig.request("wpost.json");
        change(&mut request);
        request.to_json().into_bytes()
    };
    for (file, cause) in [
        (good[..good.len() / 2].to_vec(), "\"bad.json\": the JSON is truncated"),
        (Vec::new(), "\"bad.json\": it is empty"),
        (rig.read("wpost.proof"), "not JSON"),
        (
            changed(|r| r.proof_kind = Some(Kind::WinningPost)),
            "registered_proof 10 is not a WinningPoSt proof",
        ),
        (changed(|r| r.sector_size = 32 << 30), "is for 2 KiB sectors"),
        (changed(|r| r.vanilla_proofs[1].truncate(100)), "vanilla proof 1 is truncated"),
        (
            changed(|r| r.vanilla_proofs[1][200] ^= 1),
            "vanilla proof 1 (sector 2): the Merkle path of challenge 0",
        ),
        (
            changed(|r| r.vanilla_proofs.iter_mut().for_each(|proof| proof[200] ^= 1)),
            "2 sectors are bad: 1, 2",
        ),
        (changed(|r| r.randomness[31] |= 0x40), "clear its top two bits"),
    ] {
        rig.write("bad.json", file);
        rig.fails("prove bad.json --out proof", cause);
    }
    rig.fails("prove absent.json --out proof", "cannot read \"absent.json\"");
    rig.fails("prove wpost.json --out proof --miner 7", "names miner 1000");
}

#[test]
fn a_file_of_empty_proofs_is_refused_in_little_memory() {
    let rig = Rig::new();
    rig.write(
        "empty.json",
        format!(r#"{{"proofKind": 3, "vanillaProofs": [{}""]}}"#, r#""","#.repeat(30 << 20)),
    );
    // The limit is on the heap. It leaves room for the file, and for less than 8 bytes for each proof in it.
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -d 307200 && exec "$0" prove empty.json --out proof"#]);
    limited.env("PRECAST_CONFIG", "/dev/null");
    let output = limited.arg(env!("CARGO_BIN_EXE_precast")).current_dir(rig.path("")).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && said.contains("not a list of at most"), "{said}");
}

#[test]
fn verify_rejects_only_what_it_has_checked() {
    let rig = Rig::window_post();
    let (request, proof) = (rig.request("wpost.json"), rig.read("wpost.proof"));
    rig.rejects(&request, &[0; 192], "error: the stock verifier rejects");
    rig.rejects(&request, &proof[1..], "error: the stock verifier rejects");

    let mut truncated = request.clone();
    truncated.vanilla_proofs[0].truncate(100);
    let far_partition = Request { registered_proof: 5, partition_index: u32::MAX, ..request };
    for unjudged in [truncated, far_partition] {
        rig.write("unjudged.json", unjudged.to_json());
        // `fails` also asserts that no verdict is printed.
        rig.fails("verify unjudged.json wpost.proof --json", "error: could not check the proof: ");
    }
}

#[test]
fn bad_parameter_files() {
    let rig = Rig::window_post();
    for path in [rig.params().params_path(wpost()), rig.params().vk_path(wpost())] {
        let (name, good) = (path.file_name().unwrap().to_str().unwrap(), fs::read(&path).unwrap());
        // Alpha and beta in G1 change places: sound points, but another key.
        let other = [&good[96..192], &good[..96], &good[192..]].concat();
        for bytes in [&good[..good.len() - 100], b"<html>Bad Gateway</html>", &other] {
            rig.write(&path, bytes);
            rig.fails("prove wpost.json --out proof", name);
        }
        if name.ends_with(".params") {
            rig.write(&path, [&good[..good.len() / 2], &vec![0; good.len().div_ceil(2)]].concat());
            rig.fails("prove wpost.json --out proof", "its download is still running");
        }
        fs::remove_file(&path).unwrap();
        rig.fails("prove wpost.json --out proof", "run `precast params fetch wpost-2k`");
        rig.write(&path, good);
    }
    rig.succeeds("prove wpost.json --out proof");
}

#[test]
fn another_circuits_parameters_are_refused_even_when_allowed() {
    let rig = Rig::window_post();
    let (params, winning) = (rig.params(), "winning-2k".parse().unwrap());
    fs::rename(params.params_path(wpost()), params.params_path(winning)).unwrap();
    fs::rename(params.vk_path(wpost()), params.vk_path(winning)).unwrap();
    rig.write("winning.json", precast_filecoin::sample(winning, 1).unwrap().to_json());
    rig.fails("prove winning.json --out proof", "is not the official file for winning-2k");

    let output = rig.run("prove winning.json --out proof --allow-unofficial-params");
    assert!(String::from_utf8_lossy(&output.stderr).contains("is for another circuit"));
    assert!(output.status.code() == Some(1) && !rig.path("proof").exists());
}

#[test]
fn unofficial_parameters_need_the_flag_and_are_never_replaced() {
    let rig = Rig::window_post();
    fs::remove_file(rig.path("params/precast-development.json")).unwrap();
    rig.fails("prove wpost.json --out proof", "--allow-unofficial-params");
    rig.fails("verify wpost.json wpost.proof", "--allow-unofficial-params");
    rig.fails("params generate wpost-2k", "left alone");
    assert_eq!(
        rig.succeeds("prove wpost.json --out proof --allow-unofficial-params")["parameters"],
        "unofficial"
    );
}

#[test]
fn generating_again_repairs_a_file() {
    let rig = Rig::window_post();
    let path = rig.params().params_path(wpost());
    let good = rig.read(&path);
    rig.write(&path, &good[..5000]);
    assert_eq!(rig.succeeds("params generate wpost-2KiB")["bytes"], good.len());
    assert!(rig.read(&path) == good);
}

#[test]
fn the_stock_verifier_ignores_its_surroundings_and_writes_nothing() {
    let rig = Rig::window_post();
    rig.write(
        "rust-fil-proofs.config.toml",
        "verify_production_params = true\nparameter_cache = 'elsewhere'",
    );
    rig.succeeds("verify wpost.json wpost.proof");

    let vk = rig.params().vk_path(wpost());
    fs::remove_file(&vk).unwrap();
    rig.fails("verify wpost.json wpost.proof", "parameters are missing");
    assert!(!vk.exists());
}

#[test]
fn a_failure_leaves_existing_files_alone() {
    let rig = Rig::window_post();
    let before = [rig.read("wpost.json"), rig.read("wpost.proof")];
    rig.fails("prove wpost.json --out ./wpost.json", "is the request itself");
    rig.fails("prove wpost.json --out wpost.proof --params absent", "parameters are missing");
    rig.fails("prove wpost.json --out absent/proof", "cannot write \"absent/proof\"");
    rig.fails("prove wpost.json --out params", "is a directory");
    assert_eq!([rig.read("wpost.json"), rig.read("wpost.proof")], before);
}

#[test]
fn usage_errors_exit_with_2() {
    let rig = Rig::new();
    for words in [
        "prove request.json",
        "params generate porep-4k",
        "demo --backend opencl",
        "demo --device-memory lots",
        "demo --keep-free some",
        "demo --addition jacobian",
    ] {
        assert_eq!(rig.run(words).status.code(), Some(2), "{words}");
    }
    assert!(String::from_utf8(rig.run("--version").stdout).unwrap().contains("cpu ("));
}

#[test]
#[cfg(feature = "damocles")]
fn a_processor_prints_only_its_ready_line_and_answers() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::Stdio;

    let rig = Rig::new();
    assert_eq!(rig.run("processor pc1").status.code(), Some(2));

    let mut command = rig.command("processor c2 --addr unix://absent.sock --log-level debug");
    let mut processor =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut tasks = processor.stdin.take().unwrap();
    let mut lines = BufReader::new(processor.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "c2 processor ready");
    tasks.write_all(b"no id\n{\"id\":5,\"task\":{}}\n").unwrap();
    let answer: serde_json::Value = serde_json::from_str(&lines.next().unwrap()).unwrap();
    assert!(answer["id"] == 5 && answer["err_msg"].as_str().unwrap().contains("`c1out`"), "{answer}");
    drop(tasks);
    assert_eq!((lines.next(), processor.wait().unwrap().code()), (None, Some(0)));
}
