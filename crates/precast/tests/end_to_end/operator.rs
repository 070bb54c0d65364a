//! `precast params list`, `check` and `fetch`, `precast doctor` and `precast status`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Output, Stdio};

use precast_filecoin::CircuitId;
use precast_tests::wait::{until, until_it_says};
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
    let rig = Rig::new();
    let gateway = TcpListener::bind("127.0.0.1:0").unwrap();
    let vk = rig.params().vk_path(wpost());
    let mut first = fetch(&rig, &gateway);
    let _open =
        serve(&gateway, &[&b"HTTP/1.1 200 OK\r\nContent-Length: 3076\r\n\r\n"[..], &[7; 1000]].concat());
    until("a part was saved", || {
        assert_eq!(first.try_wait().unwrap(), None);
        fs::read(vk.with_added_extension("partial")).unwrap_or_default().len() >= 1000
    });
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
    let rig = Rig::new();
    let gateway = TcpListener::bind("127.0.0.1:0").unwrap();
    let child = fetch_after(DISK_FULL, &rig, &gateway);
    serve(&gateway, &[&b"HTTP/1.1 200 OK\r\nContent-Length: 3076\r\n\r\n"[..], &[7; 3076]].concat());
    assert_failed(&child.wait_with_output().unwrap(), &["cannot write", ".vk.partial"]);
    assert_eq!(states(&rig.run("params list --json")), ["partial", "missing"]);
}

#[test]
#[cfg(feature = "server")]
fn the_doctor_and_the_daemons_check_agree_on_a_damaged_file() {
    let rig = Rig::window_post();
    rig.write(rig.params().params_path("porep-2k".parse().unwrap()), "<html>");
    rig.write(
        "a.toml",
        "daemon.listen = 'unix:none.sock'\ngpus.backend = 'cpu'\ndaemon.circuits = 'wpost-2k'",
    );
    assert!(rig.run("serve --check --config a.toml").status.success());
    assert_doctor(&rig, "--config a.toml", 0, &[("porep-2k", "it is not in daemon.circuits")]);

    let check = rig.run("serve --check --backend cpu");
    let said = String::from_utf8(check.stderr).unwrap();
    let refusal = said.lines().find_map(|line| line.strip_prefix("error: ")).unwrap();
    assert_doctor(&rig, "--backend cpu", 1, &[("porep-2k", &format!("broken: {refusal}"))]);
}

/// Runs the doctor, and asserts its exit status and a part of what it says about each subject.
#[track_caller]
fn assert_doctor(rig: &Rig, words: &str, code: i32, findings: &[(&str, &str)]) {
    let output = rig.run(&format!("doctor --json {words}"));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &report["healthy"]), (Some(code), &(code == 0).into()), "{report}");
    for &(subject, text) in findings {
        let check = report["checks"].as_array().unwrap().iter().find(|check| check["subject"] == subject);
        let [status, detail] = ["status", "detail"].map(|field| check.unwrap()[field].as_str().unwrap());
        assert!(format!("{status}: {detail}").contains(text), "{subject}: {status}: {detail}");
    }
}

#[test]
fn the_doctor_says_what_to_fix() {
    let rig = Rig::window_post();
    let findings = [
        ("device", "passed the known-answer test"),
        ("wpost-2k", "warning: it fits"),
        ("wpost-2k", "it has no Lagrange key"),
        ("wpost-2k", "development parameters: the network rejects its proofs"),
        ("winning-2k", "broken: there are no winning-2k parameters, which would cost a block"),
    ];
    assert_doctor(&rig, "--backend cpu", 1, &findings);
    assert_doctor(
        &rig,
        "--backend cpu --params absent",
        1,
        &[("parameters", "run `precast params fetch CIRCUIT`")],
    );
    assert_doctor(&rig, "--backend cuda --devices 99", 1, &[("backend", "broken: ")]);
    rig.write("cache/wpost-2k.0.lagrange", "");
    assert_doctor(&rig, "--backend cpu", 1, &[("wpost-2k", "without its Lagrange key")]);
    fs::remove_dir_all(rig.path("cache")).unwrap();
    rig.write("cache", "a file");
    rig.write(rig.params().params_path(wpost()), "<html>");
    assert_doctor(&rig, "--backend cpu", 1, &[("cache", "warning: cannot write"), ("wpost-2k", ".params")]);
}

/// A daemon on the rig's folders, which logs to the file `log`.
struct Served<'a> {
    rig: &'a Rig,
    process: Child,
}

impl<'a> Served<'a> {
    const STATUS: &'static str = "status --addr unix:daemon.sock";

    fn start(rig: &'a Rig) -> Self {
        let log = fs::File::create(rig.path("log")).unwrap();
        let process =
            rig.command("serve --backend cpu --listen unix:daemon.sock").stderr(log).spawn().unwrap();
        Self { rig, process }
    }

    #[track_caller]
    fn shows(&self, wanted: &[&str]) {
        until_it_says(wanted, || String::from_utf8(self.rig.run(Self::STATUS).stdout).unwrap());
    }

    #[track_caller]
    fn logs(&self, wanted: &str) {
        until_it_says(&[wanted], || String::from_utf8(self.rig.read("log")).unwrap());
    }

    fn check(&self) -> Output {
        self.rig.run(&format!("{} --check", Self::STATUS))
    }
}

impl Drop for Served<'_> {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn status_follows_the_parameter_folder_and_the_key_in_use() {
    let rig = Rig::window_post();
    fs::rename(rig.path("params"), rig.path("elsewhere")).unwrap();
    let daemon = Served::start(&rig);
    daemon.shows(&["state    unable", "problem  no parameters can be read in \"params\""]);
    assert!(rig.run(Served::STATUS).status.success());
    assert_failed(&daemon.check(), &["its state is unable", "no parameters"]);
    let prove = || rig.run("prove wpost.json --addr unix:daemon.sock --out again.proof");
    assert_failed(&prove(), &["parameters are missing"]);
    daemon.logs(&format!("refused job={:?}", rig.request("wpost.json").request_id));
    daemon.logs("a problem has begun problem=\"no parameters");

    fs::rename(rig.path("elsewhere"), rig.path("params")).unwrap();
    let not_loaded = "wpost-2k     not loaded, no Lagrange key; unofficial parameters";
    daemon.shows(&["state    serving", "0 proved, 1 failed", "problem  there are no winning-2k", not_loaded]);
    daemon.logs("a problem has ended problem=\"no parameters");
    assert_failed(&daemon.check(), &["winning-2k"]);
    assert!(prove().status.success());

    let vk = rig.params().vk_path(wpost());
    fs::rename(&vk, rig.path("vk")).unwrap();
    daemon.shows(&["wpost-2k proves only while it stays loaded", "no Lagrange key; unofficial parameters"]);
    fs::rename(rig.path("vk"), &vk).unwrap();

    rig.succeeds("params generate winning-2k");
    rig.succeeds("params optimize wpost-2k");
    daemon.logs("preloaded circuit=winning-2k");
    daemon.shows(&["with a Lagrange key"]);
    assert!(prove().status.success() && daemon.check().status.success());
    daemon.logs("using the Lagrange key");
    assert_doctor(&rig, "--backend cpu", 0, &[("wpost-2k", "it proves with a Lagrange key")]);

    let winning = rig.params().params_path("winning-2k".parse().unwrap());
    fs::File::options().write(true).open(winning).unwrap().set_len(1 << 20).unwrap();
    daemon.shows(&["problem  winning-2k", "truncated"]);
}

#[test]
fn beside_a_daemon_the_doctor_asks_it_and_loads_nothing() {
    let rig = Rig::window_post();
    rig.write("a.toml", "daemon.listen = 'unix:daemon.sock'\ngpus.backend = 'cpu'\nsrs.cache_dri = 'a'");
    let alone = [("daemon", "ok: none is running at unix://daemon.sock"), ("wpost-2k", "it fits in memory")];
    assert_doctor(&rig, "--config a.toml", 1, &alone);

    let daemon = Served::start(&rig);
    daemon.shows(&["state    serving"]);
    let beside = [("daemon", "ok: it answers at unix://daemon.sock"), ("wpost-2k", "it was not loaded")];
    assert_doctor(&rig, "--config a.toml", 1, &beside);
    let said = String::from_utf8(rig.run("doctor --config a.toml").stdout).unwrap();
    for line in ["broken   daemon        there are no winning-2k", "did you mean srs.cache_dir?"] {
        assert!(said.contains(line), "{said}");
    }
    assert!(!said.contains("known-answer test"), "{said}");
}
