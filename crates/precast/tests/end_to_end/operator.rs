//! `precast params list`, `check` and `fetch`, and `precast doctor`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Output, Stdio};
use std::time::Duration;

use precast_filecoin::CircuitId;
use serde_json::Value;

use crate::interruptions::{DISK_FULL, after};
use crate::rig::Rig;

fn wpost() -> CircuitId {
    "wpost-2k".parse().unwrap()
}

/// The states of the `wpost-2k` files in a command's results.
fn states(output: &Output) -> Vec<String> {
    let results =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map(Result::unwrap);
    let own = results.filter(|result| result["circuit"] == "wpost-2k");
    own.map(|result| result["state"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn assert_failed(output: &Output, causes: &[&str]) {
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && causes.iter().all(|cause| said.contains(cause)), "{said}");
}

/// Starts a fetch from `gateway`, and from nowhere else.
fn fetch(rig: &Rig, gateway: &TcpListener) -> Child {
    fetch_after("true", rig, gateway)
}

fn fetch_after(setup: &str, rig: &Rig, gateway: &TcpListener) -> Child {
    let mut command = after(setup, &rig.command("params fetch wpost-2k"));
    command.env("IPFS_GATEWAY", format!("http://{}/ipfs/", gateway.local_addr().unwrap()));
    command.env("NO_PROXY", "127.0.0.1").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Answers the next request with `reply`, and returns the open connection and the request's head.
fn serve(gateway: &TcpListener, reply: &[u8]) -> (TcpStream, String) {
    let mut stream = gateway.accept().unwrap().0;
    let head = BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let head = head.collect();
    stream.write_all(reply).unwrap();
    (stream, head)
}

#[test]
fn files_are_listed_and_each_bad_one_is_named() {
    let rig = Rig::window_post();
    for words in ["params list --json", "params check --json"] {
        let output = rig.run(words);
        assert!(output.status.success() && states(&output) == ["development"; 2], "{output:?}");
    }
    assert_failed(&rig.run("params check winning-2k"), &["precast params fetch winning-2k"]);
    rig.fails("params check --params absent", "has no parameter files");

    let files = [rig.params().vk_path(wpost()), rig.params().params_path(wpost())];
    rig.write(&files[1], &rig.read(&files[1])[..5000]);
    assert_eq!(states(&rig.run("params list --json")), ["development", "unusable"]);
    assert_eq!(states(&rig.run("params check --json")), ["development", "bad"]);
    rig.write(&files[0], "<html>");
    let names = files.each_ref().map(|file| file.file_name().unwrap().to_str().unwrap());
    assert_failed(&rig.run("params check"), &names);
}

#[test]
fn a_fetch_excludes_another_and_survives_a_kill() {
    let (rig, gateway) = (Rig::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let vk = rig.params().vk_path(wpost());
    let mut first = fetch(&rig, &gateway);
    let _open =
        serve(&gateway, &[&b"HTTP/1.1 200 OK\r\nContent-Length: 3076\r\n\r\n"[..], &[7; 1000]].concat());
    while fs::read(vk.with_added_extension("partial")).unwrap_or_default().len() < 1000 {
        assert_eq!(first.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_failed(&fetch(&rig, &gateway).wait_with_output().unwrap(), &["another `precast params fetch`"]);
    first.kill().unwrap();
    first.wait().unwrap();
    assert_eq!(states(&rig.run("params list --json")), ["partial", "missing"]);

    let next = fetch(&rig, &gateway);
    let (_, request) = serve(&gateway, b"HTTP/1.1 200 OK\r\n\r\n<html>Sign in</html>");
    assert!(request.starts_with("GET /ipfs/Qm") && request.contains("bytes=1000-"), "{request}");
    assert_failed(&next.wait_with_output().unwrap(), &["wpost-2k .vk", "an HTML page"]);
    assert!(!vk.exists());
}

#[test]
fn a_fetch_onto_a_full_disk_leaves_only_what_can_be_resumed() {
    let (rig, gateway) = (Rig::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let child = fetch_after(DISK_FULL, &rig, &gateway);
    serve(&gateway, &[&b"HTTP/1.1 200 OK\r\nContent-Length: 3076\r\n\r\n"[..], &[7; 3076]].concat());
    assert_failed(&child.wait_with_output().unwrap(), &["cannot write", ".vk.partial"]);
    assert_eq!(states(&rig.run("params list --json")), ["partial", "missing"]);
}

/// Runs the doctor, and returns its exit status with what it says about `subject`.
fn doctor(rig: &Rig, words: &str, subject: &str) -> (i32, String) {
    let output = rig.run(&format!("doctor --json {words}"));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["healthy"], output.status.success());
    let check =
        report["checks"].as_array().unwrap().iter().find(|check| check["subject"] == subject).unwrap();
    let [status, detail] = ["status", "detail"].map(|field| check[field].as_str().unwrap());
    (output.status.code().unwrap(), format!("{status}: {detail}"))
}

#[test]
fn the_doctor_says_what_to_fix() {
    let rig = Rig::window_post();
    let expect = |words: &str, subject, code, text: &str| {
        let found = doctor(&rig, words, subject);
        assert!(found.0 == code && found.1.contains(text), "{words}: {found:?}");
    };
    expect("--backend cpu", "device", 0, "passed the known-answer test");
    expect("--backend cpu", "wpost-2k", 0, "warning: development parameters; it fits");
    expect("--backend cpu --params absent", "parameters", 1, "run `precast params fetch CIRCUIT`");
    expect("--backend cuda --devices 99", "backend", 1, "broken: ");
    fs::remove_dir_all(rig.path("cache")).unwrap();
    rig.write("cache", "a file");
    expect("--backend cpu", "cache", 0, "warning: cannot write");
    rig.write(rig.params().params_path(wpost()), "<html>");
    expect("--backend cpu", "wpost-2k", 1, ".params");
}
