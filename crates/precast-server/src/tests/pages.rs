use std::io::{ErrorKind, Write};
use std::net::TcpStream;
use std::process::Command;

use precast_filecoin::Request;
use serde_json::{Value, json};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use super::rig::{Mode, Rig, assert_proved, until, window};
use crate::protocol::pb;

const AWKWARD_ID: &str = "<b id=\"bold\">a & \\ \"b\"</b>";

/// A daemon that has proved one job, refused one, and is stuck on one named [`AWKWARD_ID`].
async fn busy_rig() -> Rig {
    let rig = Rig::start(Mode::Work);
    let mut caller = rig.caller().await;
    assert_proved(&window(1), &caller.clone().prove(window(1)).await.unwrap());
    caller.submit(Request { randomness: Vec::new(), ..window(1) }).await.unwrap_err();
    rig.set(Mode::Stall);
    caller.submit(Request { request_id: AWKWARD_ID.into(), ..window(2) }).await.unwrap();
    caller.until_on_device(AWKWARD_ID).await;
    rig
}

#[tokio::test]
async fn status_has_every_field_of_cuzks() {
    let rig = busy_rig().await;
    let (head, body) = rig.get("/status");
    assert!(head.contains("access-control-allow-origin: *"), "{head}");
    let status: Value = serde_json::from_str(&body).unwrap();
    for (object, fields) in [
        ("", "uptime_secs"),
        ("/memory", "total_bytes used_bytes available_bytes"),
        ("/synthesis", "max_concurrent active"),
        ("/pipelines/0", "job_id proof_kind started_secs_ago total_partitions partitions_done"),
        ("/pipelines/0/partitions/0", "index state synth_ms gpu_ms"),
        ("/gpu_workers/0", "worker_id gpu_ordinal state current_job current_partition busy_secs"),
        ("/allocations/srs/0", "circuit_id bytes last_used_secs_ago evictable"),
        ("/allocations/pce/0", "circuit_id bytes last_used_secs_ago evictable"),
        ("/counters", "total_completed total_failed completed_by_kind failed_by_kind queue_depth"),
        ("/buffers", "synth_in_flight provers_in_flight aux_in_flight shells_in_flight pending_handles"),
    ] {
        for field in fields.split(' ') {
            assert!(status.pointer(&format!("{object}/{field}")).is_some(), "{object}/{field}");
        }
    }
    assert_eq!(status["gpu_workers"][0]["current_job"], AWKWARD_ID);
    assert_eq!(status["pipelines"][0]["partitions"][0]["state"], "gpu");
    assert_eq!(status["counters"]["completed_by_kind"]["window-post"], 1);
    assert_eq!(status["unofficial_params"], json!(["wpost-2k", "winning-2k"]));
    let circuit = |id, loaded| json!({"circuit_id": id, "loaded": loaded, "provable": true, "parameters": "development", "lagrange_key": false});
    assert_eq!(status["circuits"], json!([circuit("wpost-2k", true), circuit("winning-2k", false)]));
    assert_eq!(status["version"], env!("CARGO_PKG_VERSION"));
    assert!(status["oldest_job_secs"].as_f64().unwrap() > 0.0);
    assert_eq!(status["oldest_job_secs"], status["pipelines"][0]["started_secs_ago"]);
    assert!(rig.get("/other").0.contains(" 404 "));
}

#[tokio::test]
async fn metrics_have_cuzks_names_by_both_ways() {
    let rig = busy_rig().await;
    let reply = rig.caller().await.0.get_metrics(pb::GetMetricsRequest {}).await.unwrap();
    for text in [reply.into_inner().prometheus_text, rig.get("/metrics").1] {
        for line in [
            "cuzk_proofs_completed_total 1\n",
            "cuzk_proofs_failed_total 1\n",
            "cuzk_uptime_seconds ",
            "cuzk_queue_depth 0\n",
            "cuzk_running_jobs 1\n",
            "cuzk_gpu_workers 1\n",
            "cuzk_proofs_completed{proof_kind=\"window_post\"} 1\n",
            "cuzk_proofs_failed{proof_kind=\"porep_c2\"} 0\n",
            "cuzk_proof_duration_seconds_count{proof_kind=\"window_post\"} 1\n",
            "cuzk_proof_duration_seconds_sum{proof_kind=\"window_post\"} ",
            "precast_stage_duration_seconds_count{proof_kind=\"window_post\",stage=\"msm_h\"} 1\n",
            "precast_requests_refused_total{proof_kind=\"window_post\",reason=\"bad_input\"} 1\n",
            "precast_log_lines_dropped_total ",
            "precast_problems 0\n",
            "precast_circuit_provable{circuit=\"winning-2k\"} 1\n",
            "precast_circuit_loaded{circuit=\"winning-2k\"} 0\n",
            "precast_circuit_unofficial{circuit=\"winning-2k\"} 1\n",
            "precast_circuit_lagrange_key{circuit=\"wpost-2k\"} 0\n",
            "precast_oldest_job_age_seconds{proof_kind=\"window_post\"} ",
            concat!("precast_build_info{version=\"", env!("CARGO_PKG_VERSION"), "\",backend=\"cpu\"} 1\n"),
            "precast_device_busy_seconds_total{worker=\"0\"} ",
        ] {
            assert!(text.contains(&format!("\n{line}")), "{line} is not in {text}");
        }
    }
}

#[tokio::test]
async fn every_view_shows_a_daemon_that_can_prove_nothing_and_one_that_can_prove_something() {
    for (failing, state, agent) in [(2, "unable", "drain #unable\n"), (1, "serving", "ready 100%\n")] {
        let rig = Rig::with(Mode::Work, |config| {
            config.agent_listen = "127.0.0.1:0".parse().ok();
            config.engine.host_budget = Some(1 << 20);
            config.engine.preload =
                ["wpost-2k", "winning-2k"].map(|id| id.parse().unwrap())[..failing].into();
        });
        let mut caller = rig.caller().await;
        until("it had started", async || caller.status().await.state == state).await;
        let problems = caller.status().await.problems;
        assert!(
            problems.len() == failing && problems[0].starts_with("cannot preload wpost-2k"),
            "{problems:?}"
        );

        let status: Value = serde_json::from_str(&rig.get("/status").1).unwrap();
        assert_eq!((&status["state"], &status["problems"]), (&json!(state), &json!(problems)));
        let is_serving = state == "serving";
        let metrics = rig.get("/metrics").1;
        assert!(metrics.contains(&format!("\nprecast_problems {failing}\n")), "{metrics}");
        assert!(metrics.contains(&format!("\nprecast_serving {}\n", u8::from(is_serving))), "{metrics}");
        let line =
            TcpStream::connect(rig.agent.as_ref().unwrap().to_string()).and_then(std::io::read_to_string);
        assert_eq!(line.unwrap(), agent);
        let mut health = HealthClient::new(rig.channel().await);
        let wanted = if is_serving { ServingStatus::Serving } else { ServingStatus::NotServing };
        let mut check =
            async || health.check(HealthCheckRequest::default()).await.unwrap().into_inner().status();
        until("gRPC health agreed", async || check().await == wanted).await;
    }
}

#[tokio::test]
async fn the_timeline_is_a_chrome_trace() {
    let rig = busy_rig().await;
    let stages = |path| -> Vec<String> {
        let trace: Value = serde_json::from_str(&rig.get(path).1).unwrap();
        let spans = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
        let of_first = spans.filter(|span| span["args"]["subject"] == window(1).request_id);
        of_first.map(|span| span["name"].as_str().unwrap().to_owned()).collect()
    };
    let all = stages("/timeline");
    assert!(
        ["parse", "witness", "msm_h", "verify"].iter().all(|&stage| all.contains(&stage.into())),
        "{all:?}"
    );
    assert!(stages("/timeline?last=0").is_empty());
    assert!(rig.get("/timeline?last=soon").0.contains(" 400 "));
}

#[tokio::test]
async fn the_live_page_shows_the_daemon_in_a_real_browser() {
    let rig = busy_rig().await;
    let profile = tempfile::tempdir().unwrap();
    let browser = Command::new("chromium")
        .args(["--headless", "--dump-dom", "--virtual-time-budget=1500", "--timeout=120000", "--disable-gpu"])
        // Its sandbox cannot start as root, and it is kept from every host but the daemon.
        .args([
            "--no-sandbox",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ])
        .args(["--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage"])
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .arg(format!("http://{}/", rig.pages))
        .output();
    if browser.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        // Written past the test harness, which would swallow `eprintln!`.
        return writeln!(std::io::stderr(), "skipped: the live page's test needs `chromium`").unwrap();
    }
    let dom = String::from_utf8(browser.unwrap().stdout).unwrap();
    let (page, _script) = dom.split_once("<script>").expect("the browser prints the page");
    for shown in [
        ">serving</span>",
        "1 in the queue, 1 proved, 1 failed",
        "The parameters of wpost-2k, winning-2k are not official",
        "title=\"partition 0: being proved\"",
        ">device-0</span>",
        "title=\"msm_h, ",
        ">&lt;b id=\"bold\"&gt;a &amp; \\ \"b\"&lt;/b&gt;</span>",
    ] {
        assert!(page.contains(shown), "{shown} is not in {page}");
    }
    assert!(!page.contains("<b id=\"bold\">"));
}
