//! The list of jobs, and the history as a whole daemon keeps it.

use std::process::Command;
use std::time::Duration;

use precast_filecoin::Request;
use precast_rpc::{CallError, Client};
use serde_json::{Value, json};

use super::process::{Process, serve_if_started_for_that};
use super::rig::{
    Caller, Mode, PARAMS, Rig, assert_proved, damaged, get, request, run_with_limit, until, window,
};
use crate::protocol::pb;

/// These fields of each job in a list.
fn fields<const N: usize>(list: &Value, names: [&str; N]) -> Value {
    list.as_array().unwrap().iter().map(|job| json!(names.map(|name| &job[name]).to_vec())).collect()
}

fn named(id: &str, request: Request) -> Request {
    Request { request_id: id.into(), ..request }
}

fn last(last: u32) -> pb::ListJobsRequest {
    pb::ListJobsRequest { last, ..Default::default() }
}

/// The client blocks, and has a runtime of its own.
fn with_client<T: Send>(
    rig: &Rig,
    call: impl AsyncFnOnce(&Client) -> Result<T, CallError> + Send,
) -> Result<T, CallError> {
    let client = Client::new(&rig.address, &Default::default()).unwrap();
    let run = || client.block_on(call(&client));
    std::thread::scope(|scope| scope.spawn(run).join().unwrap())
}

#[tokio::test]
async fn the_queue_is_listed_in_the_order_of_service_with_estimates() {
    let rig = Rig::start(Mode::Work);
    let mut caller = rig.caller().await;
    assert_proved(&window(1), &caller.clone().prove(window(1)).await.unwrap());
    rig.set(Mode::Stall);
    caller.submit(named("running", window(2))).await.unwrap();
    caller.until_on_device("running").await;
    caller
        .submit(named("low", Request { priority: Some(precast_filecoin::Priority::Low), ..window(3) }))
        .await
        .unwrap();
    caller.submit(named("high", window(4))).await.unwrap();
    let expected = json!([["running", true], ["high", false], ["low", false]]);
    until("the witnesses were made", async || {
        fields(&rig.jobs()["queue"], ["job_id", "running"]) == expected
    })
    .await;

    let jobs = rig.jobs();
    let times: Vec<_> = (0..3).map(|index| jobs["queue"][index]["expected_ms"].as_u64().unwrap()).collect();
    assert!(
        times[0] > 0
            && times.is_sorted()
            && times[2] > jobs["other_results"][0]["device_ms"].as_u64().unwrap()
    );
    assert_eq!(jobs["backlog_ms"], times[2]);
    assert_eq!(jobs["queue"][0]["miner_id"], window(2).miner_id);
    assert_eq!(fields(&jobs["kinds"], ["running", "waiting", "proved"])[2], json!([1, 2, 1]));

    // No WinningPoSt has been proved, so nothing behind one can be estimated.
    caller.submit(named("block", request("winning-2k", 1))).await.unwrap();
    caller.until_on_device("block").await;
    let jobs = rig.jobs();
    let expected = json!([["block", "proving", null], ["running", "paused for other work", null]]);
    assert_eq!(
        fields(&jobs["queue"], ["job_id", "phase", "expected_ms"]).as_array().unwrap()[..2],
        expected.as_array().unwrap()[..]
    );
    assert!(jobs["backlog_ms"].is_null());
    assert!(rig.get("/jobs?last=all").0.contains(" 400 "));
}

#[tokio::test]
async fn every_way_to_end_is_recorded_once() {
    let rig = Rig::with(Mode::Stall, |config| {
        config.max_message_bytes = 1 << 20;
        config.engine.max_queue_jobs = 1;
    });
    let mut caller = rig.caller().await;
    caller.submit(damaged("damaged")).await.unwrap_err();
    caller.submit(Request { proof_kind: None, ..damaged("no kind") }).await.unwrap_err();
    caller.submit(Request { vanilla_proof: vec![0; 2 << 20], ..damaged("large") }).await.unwrap_err();
    caller.submit(named("unwanted", window(1))).await.unwrap();
    caller.submit(named("shares it", window(1))).await.unwrap();
    caller.submit(named("one too many", window(2))).await.unwrap_err();
    caller.until_on_device("unwanted").await;
    assert!(with_client(&rig, async |client| client.cancel("unwanted").await).unwrap());
    caller.until_on_device("").await;
    rig.set(Mode::Work);
    until("there was room", async || caller.submit(named("wanted", window(1))).await.is_ok()).await;
    assert_proved(&window(1), &caller.wait("wanted", 0).await);
    let too_late = with_client(&rig, async |client| client.cancel("wanted").await).unwrap_err();
    assert_eq!(too_late.to_string(), "it has already been proved");

    let jobs = with_client(&rig, async |client| client.jobs(&last(1000)).await).unwrap().to_json();
    let miner = window(1).miner_id;
    assert_eq!(
        fields(&jobs["failures"], ["job_id", "outcome", "cause", "proof_kind", "miner_id"]),
        json!([
            ["large", "refused", "too_large", "window-post", null],
            ["no kind", "refused", "bad_input", "", miner],
            ["damaged", "refused", "bad_input", "window-post", miner],
        ])
    );
    let mut others = fields(&jobs["other_results"], ["job_id", "outcome", "cause"]);
    others.as_array_mut().unwrap().retain(|job| *job != json!(["wanted", "refused", "busy"]));
    assert_eq!(
        others,
        json!([
            ["wanted", "proved", ""],
            ["unwanted", "cancelled", "cancelled"],
            ["one too many", "refused", "busy"]
        ])
    );
    assert_eq!(jobs["failures_in_last_hour"], 3);
    assert_eq!(fields(&jobs["failures"], ["caller"]), json!([["127.0.0.1"]; 3].to_vec()));
    assert_eq!(jobs["other_results"][0]["caller"], "127.0.0.1");
}

#[tokio::test]
async fn a_record_names_the_client_behind_a_proxy_and_takes_nothing_but_an_address_from_it() {
    let rig = Rig::start(Mode::Work);
    for (header, recorded) in [("192.0.2.1, 192.0.2.7", "192.0.2.7 via 127.0.0.1"), ("<b>", "127.0.0.1")] {
        let mut call = tonic::Request::new(pb::SubmitProofRequest::from(damaged("damaged")));
        call.metadata_mut().insert("x-forwarded-for", header.parse().unwrap());
        rig.caller().await.0.submit_proof(call).await.unwrap_err();
        assert_eq!(rig.jobs()["failures"][0]["caller"], recorded);
    }
}

#[tokio::test]
async fn results_are_filtered_and_grouped_before_they_are_cut_short() {
    let rig = Rig::start(Mode::Work);
    let mut caller = rig.caller().await;
    caller.submit(Request { miner_id: 7, ..damaged("rare") }).await.unwrap_err();
    for attempt in 0..120 {
        caller.submit(damaged(&format!("try-{attempt}"))).await.unwrap_err();
    }
    let failures = |query: &str| {
        let jobs: Value = serde_json::from_str(&rig.get(&format!("/jobs?{query}")).1).unwrap();
        json!([fields(&jobs["failures"], ["job_id", "repeats"]), jobs["more_failures"]])
    };
    assert_eq!(failures("last=1"), json!([[["try-119", 0]], 120]));
    assert_eq!(failures("last=1&group=true"), json!([[["try-119", 119]], 1]));
    assert_eq!(failures("last=1&miner=7&kind=window-post&since=3600"), json!([[["rare", 0]], 0]));
    assert_eq!(failures("kind=porep-c2"), json!([[], 0]));
    assert_eq!(failures("since=0"), json!([[], 0]));
    for query in ["kind=porep", "miner=f07", "since", "colour=red"] {
        assert!(rig.get(&format!("/jobs?{query}")).0.contains(" 400 "), "{query}");
    }
}

#[tokio::test]
async fn a_clients_text_cannot_add_a_line_or_a_control_character_to_the_list() {
    let rig = Rig::start(Mode::Work);
    rig.caller().await.submit(damaged("a\tb\n\x1b[2J\u{202e}")).await.unwrap_err();
    until("the request was kept", async || rig.jobs()["failures"][0]["replay_command"].as_str() > Some(""))
        .await;
    let text =
        with_client(&rig, async |client| client.jobs(&last(10)).await).unwrap().only_failures().to_string();
    let lines: Vec<_> = text.lines().collect();
    assert_eq!(lines.len(), 5, "{text}");
    assert!(lines[2].ends_with(r#"  "a\tb\n\u{1b}[2J\u{202e}""#), "{text}");
}

#[tokio::test]
async fn the_job_that_a_daemon_dies_on_is_kept_for_the_next() {
    let folder = tempfile::tempdir().unwrap();
    let start = |mode| Rig::with(mode, |config| config.history.dir = Some(folder.path().into()));
    let mut first = start(Mode::Die);
    first.caller().await.prove(window(1)).await.unwrap();
    first.ended().await.unwrap_err();

    let second = start(Mode::Work);
    let failure = &second.jobs()["failures"][0];
    assert_eq!((&failure["outcome"], &failure["circuit_id"]), (&json!("failed"), &json!("wpost-2k")));
    assert!(failure["error_message"].as_str().unwrap().contains("the card fell off the bus"));
    let kept =
        Request::from_json(&std::fs::read(failure["request_file"].as_str().unwrap()).unwrap()).unwrap();
    assert_eq!(kept, window(1));
    assert_proved(&window(1), &second.caller().await.prove(kept).await.unwrap());
}

#[tokio::test]
async fn a_disk_that_hangs_holds_up_no_proof_and_no_exit() {
    // Reading a pipe that nobody writes to never ends.
    let folder = tempfile::tempdir().unwrap();
    assert!(Command::new("mkfifo").arg(folder.path().join("history.jsonl")).status().unwrap().success());
    let mut rig = Rig::with(Mode::Work, |config| config.history.dir = Some(folder.path().into()));
    let mut caller = rig.caller().await;
    for _ in 0..20 {
        caller.submit(damaged("damaged")).await.unwrap_err();
    }
    assert_proved(&window(1), &caller.prove(window(1)).await.unwrap());
    assert_eq!(rig.jobs()["failures_in_last_hour"], 20);
    rig.stopper.stop();
    rig.ended().await.unwrap();
}

#[tokio::test]
async fn a_folder_that_cannot_be_written_is_shown_and_costs_no_proof() {
    let rig = Rig::with(Mode::Work, |config| config.history.dir = Some("/dev/null/history".into()));
    assert_proved(&window(1), &rig.caller().await.prove(window(1)).await.unwrap());
    until("it was shown", async || rig.get("/metrics").1.contains("\nprecast_history_failing 1\n")).await;
    let text = with_client(&rig, async |client| client.jobs(&last(10)).await).unwrap().to_string();
    assert!(text.contains("The history is not being saved: /dev/null/history: Not a directory"), "{text}");
    assert!(text.contains(" proved "), "{text}");
    assert!(rig.get("/health").1.starts_with("serving\nthe history is not being saved: /dev/null/history"));
}

#[tokio::test]
async fn proofs_are_counted_by_miner_and_the_markets_apart() {
    let rig = Rig::start(Mode::Work);
    assert!(
        rig.get("/metrics").1.contains("cuzk_proof_duration_seconds_count{proof_kind=\"winning_post\"} 0\n")
    );
    for id in ["ours", "ps-wdpost-7"] {
        let request = Request { request_id: id.into(), ..window(1) };
        assert_proved(&request, &rig.caller().await.prove(request.clone()).await.unwrap());
    }
    until("it named the card", async || rig.jobs()["other_results"][0]["workers"] == json!([0])).await;
    let metrics = rig.get("/metrics").1;
    for miner in ["f01000", "market"] {
        let line = format!("precast_miner_proofs_total{{miner=\"{miner}\",proof_kind=\"window_post\"}} 1\n");
        assert!(metrics.contains(&line), "{metrics}");
    }
}

#[test]
fn after_a_kill_the_next_daemon_records_the_jobs_that_were_lost() {
    serve_if_started_for_that();
    run_with_limit(Duration::from_secs(300), async {
        let test = "tests::jobs::after_a_kill_the_next_daemon_records_the_jobs_that_were_lost";
        let folder = tempfile::tempdir().unwrap();
        let settings = format!(
            "daemon.listen = '127.0.0.1:0'\ndaemon.status_listen = '127.0.0.1:0'\nhistory.dir = {:?}",
            folder.path()
        );
        let mut first = Process::start(test, PARAMS.path(), &settings);
        let mut caller = Caller::connect(&first.address("gRPC").await).await;
        first.set(Mode::Stall).await;
        caller.submit(Request { request_id: "in-flight".into(), ..window(1) }).await.unwrap();
        let running = || std::fs::read_to_string(folder.path().join("running.json")).unwrap_or_default();
        until("the job was on the disk", async || running().contains("in-flight")).await;
        first.signal("KILL");
        first.exit_status().await;

        let second = Process::start(test, PARAMS.path(), &settings);
        let pages = second.address("HTTP").await;
        let lost = "precast_jobs_interrupted{proof_kind=\"window_post\"} 1\n";
        until("it was counted", async || get(&pages, "/metrics").1.contains(lost)).await;
        let jobs: serde_json::Value = serde_json::from_str(&get(&pages, "/jobs").1).unwrap();
        assert!(
            jobs["failures"][0]["job_id"] == "in-flight" && jobs["failures"][0]["cause"] == "interrupted"
        );
        until("it was logged", async || !second.said("killed or crashed").is_empty()).await;
    });
}
