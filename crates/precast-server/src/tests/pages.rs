use std::io::{ErrorKind, Write};
use std::process::Command;

use precast_filecoin::Request;
use serde_json::{Value, json};

use super::rig::{Mode, Rig, assert_proved, window};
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
    assert_eq!(status["unofficial_params"], json!(["wpost-2k"]));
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
            "precast_device_busy_seconds_total{worker=\"0\"} ",
        ] {
            assert!(text.contains(&format!("\n{line}")), "{line} is not in {text}");
        }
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
    let (rig, profile) = (busy_rig().await, tempfile::tempdir().unwrap());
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
        "The parameters of wpost-2k are not official",
        "title=\"partition 0: being proved\"",
        ">device-0</span>",
        "title=\"msm_h, ",
        ">&lt;b id=\"bold\"&gt;a &amp; \\ \"b\"&lt;/b&gt;</span>",
    ] {
        assert!(page.contains(shown), "{shown} is not in {page}");
    }
    assert!(!page.contains("<b id=\"bold\">"));
}
