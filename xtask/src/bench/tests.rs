use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use super::results::Results;
use super::{chart, limit, table};

fn verdicts(results: &Value, label: &str) -> Vec<&'static str> {
    table::rows(results).iter().filter(|row| row.label.contains(label)).map(|row| row.verdict()).collect()
}

#[test]
fn no_target_is_met_without_a_checked_figure_of_its_size() {
    let rows = table::rows(&json!({}));
    assert_eq!(rows.len(), 27);
    assert!(rows.iter().all(|row| row.verdict() == "not measured"));

    let snap = |circuit: &str, seconds: f64, accepted: Option<u32>| {
        let bench = json!({ "circuit": circuit, "steady_state_seconds": seconds, "accepted_by_stock_verifier": accepted });
        verdicts(&json!({ "snap": bench }), "snap")
    };
    assert_eq!(snap("snap-32g", 4.5, Some(4)), ["met"]);
    assert_eq!(snap("snap-32g", 4.7, Some(4)), ["missed"]);
    assert_eq!(snap("snap-32g", 4.5, None), ["not measured"]);
    assert_eq!(snap("snap-2k", 0.1, Some(4)), [""]);
}

#[test]
fn an_earlier_release_stands_beside_the_rows_that_it_proved() {
    let bench = |seconds: f64| json!({ "steady_state_seconds": seconds, "accepted_by_stock_verifier": 4 });
    let results = json!({
        "snap": bench(4.0),
        "earlier_snap": bench(5.0),
        "porep_small": bench(10.0),
        "earlier_porep_small": { "error": "it ended with exit status: 1" },
    });
    let rows = table::rows(&results);
    let beside = |label: &str| {
        let row = rows.iter().find(|row| row.label == label).unwrap();
        (row.peer, row.speedup(), row.verdict())
    };
    assert_eq!(beside("snap-32g, steady state"), ("the earlier release", Some(1.25), "met"));
    assert_eq!(beside("porep-32g, in 7 GiB"), ("", None, "met"));
}

#[test]
fn one_porep_is_held_to_the_steady_state_of_its_own_run() {
    let one_request = |steady: f64, latency: f64| {
        let bench = json!({ "steady_state_seconds": steady, "latency_seconds": latency, "accepted_by_stock_verifier": 4 });
        verdicts(&json!({ "porep": bench }), "porep-32g, one request")
    };
    assert_eq!(one_request(3.5, 3.75), ["met"]);
    assert_eq!(one_request(3.5, 3.85), ["missed"]);
}

#[test]
fn a_fast_proof_misses_by_its_host_memory() {
    let results = |mib: u64| {
        let bench = json!({ "steady_state_seconds": 10.0, "host_peak_bytes": mib << 20, "accepted_by_stock_verifier": 4 });
        json!({ "porep_small": bench, "snap_small": bench })
    };
    assert_eq!(verdicts(&results(4095), "in 7 GiB"), ["met", ""]);
    assert_eq!(verdicts(&results(4096), "in 7 GiB"), ["too much host memory"; 2]);
    let text = table::markdown(&table::rows(&results(4608)));
    assert!(text.contains("| porep-32g, in 7 GiB | 10.0 s | 4.50 GiB |"), "{text}");
}

#[test]
fn a_kernel_is_judged_by_its_size_and_only_on_equal_results() {
    let at = |equal: bool| json!({ "seconds": 1.0, "sppark_seconds": 1.2, "equal": equal });
    let results =
        json!({ "msm": { "23": at(true), "24": at(true), "25": at(false), "26": { "seconds": 1.0 } } });
    let none = "not measured";
    assert_eq!(verdicts(&results, "MSM"), [none, "met", "missed", "results differ", none, none]);
    assert_eq!(chart::svg(&table::rows(&results)).matches(">1.20×<").count(), 2);
}

#[test]
fn a_partition_is_held_to_the_peers_better_time() {
    let with_batch = |seconds: f64| {
        let results = json!({
            "porep_partition": { "partitions": 10 },
            "porep": { "circuit": "porep-32g", "stages": { "prove.device": 6.0 }, "accepted_by_stock_verifier": 4 },
            "porep_supraseal": { "seconds": 4.0, "batch": 10, "batch_seconds": seconds },
        });
        verdicts(&results, "partition, device")
    };
    assert_eq!(with_batch(19.0), ["met"]);
    assert_eq!(with_batch(17.0), ["missed"]);
}

#[test]
fn shares_are_of_the_rate_of_their_own_field() {
    let results = json!({
        "rates": { "fp": 2e10, "fr": 4e10 },
        "msm": { "xyzz": { "additions": 9e8, "accumulation_seconds": 0.5 } },
        "ntt": { "20": { "seconds": 1.0 }, "24": { "seconds": 0.01 } },
    });
    assert_eq!(limit::accumulation_share(&results), Some(0.9));
    assert!(limit::markdown(&results).ends_with("| NTT, 2^24 | 10.0 ms | 0.20 | 50.3% |\n"));
}

#[test]
fn a_program_that_fails_or_hangs_keeps_its_figures_and_the_others() {
    let folder = tempfile::tempdir().unwrap();
    let mut results = Results::open(folder.path()).unwrap();
    let mut record = |step, script, limit| {
        results.record(step, Command::new("sh").args(["-c", script]), Duration::from_millis(limit)).unwrap()
    };
    assert!(record("good", r#"echo '{"22":{"a":1}}'; echo chatter; echo '{"22":{"equal":false}}'"#, 60_000));
    assert!(!record("bad", r#"echo '{"b":2}'; exit 3"#, 60_000));
    assert!(!record("earlier_bad", "exit 3", 60_000));
    assert!(!record("hung", "exec sleep 600", 50));

    let saved = Results::open(folder.path()).unwrap();
    assert_eq!(saved.json()["good"]["22"], json!({ "a": 1, "equal": false }));
    assert_eq!(saved.json()["bad"]["b"], 2);
    let failures = [
        "bad: it ended with exit status: 3",
        "good: the results differ at 2^22",
        "hung: it ran past --limit",
    ];
    assert_eq!(saved.failures(), failures);
}
