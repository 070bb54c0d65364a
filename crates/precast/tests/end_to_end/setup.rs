//! `precast setup`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Output;

use serde_json::{Value, json};

use crate::rig::Rig;

/// The plan, which is the first result, as an action and a subject for each step.
fn steps(output: &Output) -> Vec<String> {
    let results = serde_json::Deserializer::from_slice(&output.stdout);
    let plan: Value = results.into_iter().next().unwrap_or_else(|| panic!("{output:?}")).unwrap();
    let step = |step: &Value| ["action", "subject"].map(|field| step[field].as_str().unwrap()).join(" ");
    plan["plan"].as_array().unwrap().iter().map(step).collect()
}

#[test]
fn it_plans_does_what_it_planned_and_then_finds_it_done() {
    let rig = Rig::new();
    let setup = "setup --sector-size 2KiB --kinds wpost --development --backend cpu --json";
    let planned = rig.succeeds(&setup.replace("--json", "--dry-run"));
    assert_eq!(fs::read_dir(rig.path("")).unwrap().count(), 0);

    let first = rig.run(setup);
    assert_eq!(steps(&first), ["generate wpost-2k .params", "derive wpost-2k key"]);
    let said = String::from_utf8_lossy(&first.stdout);
    assert!(first.status.success() && said.contains("it proves with a Lagrange key"), "{first:?}");
    for (step, folder) in [(0, "params"), (1, "cache")] {
        let sizes =
            fs::read_dir(rig.path(folder)).unwrap().map(|file| file.unwrap().metadata().unwrap().len());
        assert!(sizes.max().unwrap() <= planned["plan"][step]["bytes"].as_u64().unwrap(), "{folder}");
    }

    let again = rig.run(setup);
    assert_eq!(steps(&again), ["keep wpost-2k .params", "check wpost-2k key"]);
    assert!(again.status.success(), "{again:?}");
}

/// A gateway that says that every file has `size` bytes, and sends zeros.
fn gateway(size: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/ipfs/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for client in listener.incoming() {
            let mut client = client.unwrap();
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {size}\r\n\r\n");
            // A client that wants only the size hangs up.
            let _ = client.write_all(&[head.as_bytes(), &vec![0; size]].concat());
        }
    });
    url
}

#[test]
fn it_takes_the_sizes_from_a_gateway_and_installs_nothing_that_is_not_official() {
    let rig = Rig::new();
    let gateway = gateway(3000);
    let setup = |words: &str| {
        let mut command =
            rig.command(&format!("setup --sector-size 32GiB --kinds wpost --backend cpu {words}"));
        command.env("IPFS_GATEWAY", &gateway).env("NO_PROXY", "127.0.0.1").output().unwrap()
    };
    let vk = rig.params().vk_path("wpost-32g".parse().unwrap());
    fs::create_dir(rig.path("params")).unwrap();
    rig.write(vk.with_added_extension("partial"), [0; 1000]);

    let planned = setup("--dry-run --json");
    assert_eq!(steps(&planned), ["resume wpost-32g .vk", "download wpost-32g .params"]);
    let plan: Value = serde_json::from_slice(&planned.stdout).unwrap();
    assert_eq!(json!([plan["plan"][0]["bytes"], plan["plan"][1]["bytes"]]), json!([2000, 3000]));
    assert!(plan["notes"][1].as_str().unwrap().starts_with("Lagrange keys are left out"), "{plan}");

    let failed = setup("--no-keys");
    assert!(String::from_utf8_lossy(&failed.stdout).contains("It will download 4.88 KiB from 127.0.0.1:"));
    assert!(String::from_utf8_lossy(&failed.stderr).contains("not the official"), "{failed:?}");
    assert!(failed.status.code() == Some(1) && !vk.exists());
}

#[test]
fn a_folder_that_cannot_be_written_stops_it_before_any_work() {
    let rig = Rig::new();
    rig.write("cache", "a file");
    let output = rig.run("setup --sector-size 2KiB --development");
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write to \"cache\""), "{output:?}");
    assert!(output.status.code() == Some(1) && !rig.path("params").exists());
}
