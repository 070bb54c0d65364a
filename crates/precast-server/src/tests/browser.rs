//! The live page in a real browser. `cargo xtask page` installs what these need, and runs them.
//!
//! Each test brings a daemon into some state, and then runs the function of tests/page/checks.js that expects it.

use std::process::{Child, Command};
use std::time::Duration;

use precast_filecoin::Request;

use super::pages::{AWKWARD_ID, make_busy};
use super::process::{Process, serve_if_started_for_that};
use super::rig::{
    Caller, Mode, PARAMS, Rig, assert_proved, damaged, parameters_with_porep, request, run_with_limit, window,
};
use crate::Address;

fn start_check(name: &str, pages: &Address, argument: &str) -> Child {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/page/check.js");
    Command::new("node").args([script, name, &format!("http://{pages}/"), argument]).spawn().unwrap()
}

#[track_caller]
fn check(name: &str, pages: &Address, argument: &str) {
    assert!(start_check(name, pages, argument).wait().unwrap().success());
}

#[tokio::test]
#[ignore = "needs a browser: cargo xtask page"]
async fn the_page_shows_results_with_their_causes_and_the_stage_that_is_running() {
    let folder = tempfile::tempdir().unwrap();
    let rig =
        make_busy(Rig::with(Mode::Work, |config| config.history.dir = Some(folder.path().into()))).await;
    check("overview", &rig.pages, AWKWARD_ID);
}

#[tokio::test]
#[ignore = "needs a browser: cargo xtask page"]
async fn a_long_queue_with_long_ids_fits_every_screen_and_shows_what_runs() {
    let params = parameters_with_porep();
    let rig = Rig::with(Mode::Work, |config| {
        config.params = Some(params.path().into());
        config.allow_unofficial_params = true;
    });
    let mut caller = rig.caller().await;
    caller.submit(damaged(&"y".repeat(5000))).await.unwrap_err();
    caller.submit(Request { proof_kind: None, ..damaged("") }).await.unwrap_err();

    // Requests that differ in any field are different jobs, and a PoRep ignores its partition.
    let sector = request("porep-2k", 1);
    caller.submit(Request { request_id: "first-sector".into(), ..sector.clone() }).await.unwrap();
    caller.until_on_device("first-sector").await;
    for partition_index in 1..=200 {
        caller.submit(Request { partition_index, ..sector.clone() }).await.unwrap();
    }
    rig.set(Mode::Stall);
    let long_id = "x".repeat(1000);
    caller.submit(Request { request_id: long_id.clone(), ..window(1) }).await.unwrap();
    caller.until_on_device(&long_id).await;
    check("crowded", &rig.pages, "");
}

#[tokio::test]
#[ignore = "needs a browser: cargo xtask page"]
async fn a_selection_outlasts_a_refresh() {
    let rig = Rig::start(Mode::Stall);
    let mut caller = rig.caller().await;
    caller.submit(window(1)).await.unwrap();
    let mut browser = start_check("selection", &rig.pages, "");
    while browser.try_wait().unwrap().is_none() {
        caller.submit(damaged("again")).await.unwrap_err();
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    assert!(browser.wait().unwrap().success());
}

#[tokio::test]
#[ignore = "needs a browser: cargo xtask page"]
async fn a_failed_verification_is_red() {
    let rig = Rig::start(Mode::LieOnce);
    assert_proved(&window(1), &rig.caller().await.prove(window(1)).await.unwrap());
    check("invalidProof", &rig.pages, "");
}

#[test]
#[ignore = "needs a browser: cargo xtask page"]
fn every_problem_is_listed() {
    let rig = Rig::with(Mode::Work, |config| {
        config.engine.host_budget = Some(1 << 20);
        config.engine.preload = ["wpost-2k", "winning-2k"].map(|id| id.parse().unwrap()).into();
        config.history.dir = Some("/dev/null/history".into());
    });
    check("problems", &rig.pages, "");
}

#[test]
#[ignore = "needs a browser: cargo xtask page"]
fn a_failure_is_shown_after_a_restart_and_a_frozen_daemon_is_noticed() {
    serve_if_started_for_that();
    run_with_limit(Duration::from_secs(600), async {
        let test = "tests::browser::a_failure_is_shown_after_a_restart_and_a_frozen_daemon_is_noticed";
        let folder = tempfile::tempdir().unwrap();
        let settings = format!(
            "daemon.listen = '127.0.0.1:0'\ndaemon.status_listen = '127.0.0.1:0'\nhistory.dir = {:?}",
            folder.path()
        );
        let mut first = Process::start(test, PARAMS.path(), &settings);
        Caller::connect(&first.address("gRPC").await).await.prove(damaged("last-night")).await.unwrap_err();
        first.signal("TERM");
        assert_eq!(first.exit_status().await, Some(0));

        let second = Process::start(test, PARAMS.path(), &settings);
        check("restartedAndFrozen", &second.address("HTTP").await, &second.id().to_string());
    });
}
