//! `precast bench`. Its figures are checked for presence and sense, never against a target.

use crate::rig::Rig;

#[test]
fn a_benchmark_reports_every_figure_and_has_its_proofs_judged() {
    let rig = Rig::window_post();
    let result = rig.succeeds("bench wpost-2k --count 2 --trace trace.json --no-lagrange");
    assert_eq!(result.get("lagrange_key"), Some(&serde_json::Value::Null));
    assert_eq!((&result["accepted_by_stock_verifier"], &result["pce_source"]), (&3.into(), &"loaded".into()));
    let figures = "first_proof_seconds steady_state_seconds latency_seconds pce_size_bytes device_busy_share";
    for figure in figures.split(' ') {
        assert!(result[figure].as_f64().is_some_and(|value| value > 0.0), "{figure} in {result}");
    }
    assert!(
        result["stages"]["prove.device.msm_h"].as_f64().unwrap()
            < result["latency_seconds"].as_f64().unwrap()
    );
    assert!(result["host_peak_bytes"].as_u64() > result["pce_size_bytes"].as_u64());
    assert!(String::from_utf8(rig.read("trace.json")).unwrap().contains("msm_h"));
}

#[test]
fn generated_parameters_need_no_folder() {
    let rig = Rig::window_post();
    let result = rig.succeeds("bench wpost-2k --generate --params absent --requests wpost.json");
    assert_eq!(
        (&result["accepted_by_stock_verifier"], &result["parameters"]),
        (&2.into(), &"generated".into())
    );
    assert_eq!(result["lagrange_key"], "the development Lagrange key");
    assert!(result["steady_state_seconds"].is_null() && !rig.path("absent").exists());
}

#[test]
fn a_benchmark_that_cannot_be_fair_is_refused() {
    let rig = Rig::window_post();
    rig.fails("bench winning-2k", "precast params fetch winning-2k");
    rig.fails("bench wpost-2k --requests wpost.json wpost.json", "hold the same request");
    rig.fails("bench winning-2k --generate --requests wpost.json", "for wpost-2k, not winning-2k");
}
