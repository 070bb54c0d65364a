//! The results beside the targets.

use std::fmt::Write;

use precast_io::Size;
use serde_json::Value;

use super::figures::{percent, time};
use super::limit;
use super::results::EARLIER;

/// The target for a PoRep in the steady state.
const POREP_SECONDS: f64 = 3.9;
/// The bytes of host memory that every proof must stay under.
const HOST_LIMIT: u64 = 4 << 30;

const MISSED: &str = "missed";
const OVER_HOST_LIMIT: &str = "too much host memory";

/// What a figure must reach.
#[derive(Clone, Copy)]
pub(super) enum Target {
    /// At most these seconds.
    Seconds(f64),
    /// At least this many times the peer's speed.
    Speedup(f64),
    /// At least this share of the card's product rate.
    Share(f64),
}

#[derive(Default)]
pub(super) struct Row {
    pub(super) label: String,
    /// Seconds, unless the target is a share.
    ours: Option<f64>,
    pub(super) peer: &'static str,
    theirs: Option<f64>,
    pub(super) target: Option<Target>,
    host_bytes: Option<u64>,
    /// The two results were not equal, so the times mean nothing.
    differs: bool,
}

impl Row {
    fn new(label: impl Into<String>, ours: Option<f64>) -> Self {
        Self { label: label.into(), ours, ..Self::default() }
    }

    fn beside(self, peer: &'static str, theirs: Option<f64>) -> Self {
        Self { peer, theirs, ..self }
    }

    fn needs(self, target: Target, applies: bool) -> Self {
        Self { target: applies.then_some(target), ..self }
    }

    pub(super) fn speedup(&self) -> Option<f64> {
        Some(self.theirs? / self.ours?).filter(|_| !self.differs)
    }

    pub(super) fn falls_short(&self) -> bool {
        [MISSED, OVER_HOST_LIMIT].contains(&self.verdict())
    }

    pub(super) fn verdict(&self) -> &'static str {
        let met = match self.target {
            _ if self.differs => return "results differ",
            _ if self.host_bytes.is_some_and(|bytes| bytes >= HOST_LIMIT) => return OVER_HOST_LIMIT,
            None => return "",
            Some(Target::Seconds(most)) => self.ours.map(|seconds| seconds <= most),
            Some(Target::Speedup(least)) => self.speedup().map(|speedup| speedup >= least),
            Some(Target::Share(least)) => self.ours.map(|share| share >= least),
        };
        met.map_or("not measured", |met| if met { "met" } else { MISSED })
    }
}

/// A row for every target, measured or not, and for every other figure that there is.
pub(super) fn rows(results: &Value) -> Vec<Row> {
    let [porep, snap, wpost] =
        ["porep-32g", "snap-32g", "wpost-32g"].map(|circuit| Proofs { results, circuit });
    let steady_porep = steady_state(&results["porep"]).unwrap_or(POREP_SECONDS);
    let mut rows = vec![
        porep.row("porep", "steady state", steady_state, Some(POREP_SECONDS)),
        porep.row("porep", "one request", one_request, Some(steady_porep + 0.3)),
        porep.row("porep_empty", "an empty sector", steady_state, Some(3.45)),
        porep.row("porep_xyzz", "in 17.3 GiB, with XYZZ additions", steady_state, Some(5.3)),
        porep.row("porep_small", "in 7 GiB", steady_state, Some(11.0)),
        porep.row("porep_plain", "from stock parameters alone", steady_state, Some(9.0)),
    ];
    rows.extend(partition(results));
    rows.extend(kernel(&results["msm"], "G1 MSM", |size| if size >= 24 { 1.4 } else { 1.0 }));
    rows.extend(kernel(&results["ntt"], "NTT", |_| 1.0));
    let size = results["msm"]["xyzz"]["size"].as_u64().unwrap_or(27);
    let accumulation = Row::new(format!("XYZZ accumulation, 2^{size}"), limit::accumulation_share(results));
    rows.push(accumulation.needs(Target::Share(0.85), true));
    rows.extend([
        snap.row("snap", "steady state", steady_state, Some(4.6)),
        snap.row("snap_small", "in 7 GiB", steady_state, None),
        wpost.row("wpost_full", "steady state", steady_state, Some(1.5)),
        wpost.row("wpost_full", "one request", one_request, Some(1.7)),
        wpost.row("wpost", "from stock parameters alone", steady_state, Some(2.6)),
        wpost.row("wpost_short", "10 sectors", steady_state, Some(0.6)),
    ]);
    rows.extend(small(results));
    rows.retain(|row| {
        row.target.is_some() || row.theirs.is_some() || row.peer.is_empty() && row.ours.is_some()
    });
    rows
}

/// The runs of `precast bench` for one kind of proof.
struct Proofs<'a> {
    results: &'a Value,
    /// The circuit that the targets are for.
    circuit: &'a str,
}

impl Proofs<'_> {
    /// One `figure` of a step, which may take `most` seconds.
    fn row(&self, step: &str, what: &str, figure: fn(&Value) -> Option<f64>, most: Option<f64>) -> Row {
        let bench = &self.results[step];
        let measured = bench["circuit"].as_str().unwrap_or(self.circuit);
        let earlier = figure(&self.results[format!("{EARLIER}{step}")]);
        let row = Row {
            target: most.filter(|_| measured == self.circuit).map(Target::Seconds),
            host_bytes: accepted(bench, "/host_peak_bytes").map(|bytes| bytes as u64),
            ..Row::new(format!("{measured}, {what}"), figure(bench))
        };
        row.beside(earlier.map_or("", |_| "the earlier release"), earlier)
    }
}

/// A figure of `precast bench`, if the stock verifier accepted its proofs.
fn accepted(bench: &Value, pointer: &str) -> Option<f64> {
    bench["accepted_by_stock_verifier"].as_u64().and(bench.pointer(pointer)?.as_f64())
}

fn steady_state(bench: &Value) -> Option<f64> {
    accepted(bench, "/steady_state_seconds")
}

fn one_request(bench: &Value) -> Option<f64> {
    accepted(bench, "/latency_seconds")
}

fn device_seconds(bench: &Value) -> Option<f64> {
    accepted(bench, "/stages/prove.device")
}

fn partition(results: &Value) -> [Row; 5] {
    let circuit = results["porep_request"]["circuit"].as_str().unwrap_or("porep-32g");
    let partitions = results["porep_partition"]["partitions"].as_f64();
    let ours = |step: &str, what: &str| {
        let same = results[step]["circuit"] == circuit;
        let seconds = device_seconds(&results[step]).filter(|_| same).zip(partitions);
        Row::new(format!("{circuit} partition, {what}"), seconds.map(|(all, partitions)| all / partitions))
    };
    let peer = &results["porep_supraseal"];
    let batched = peer["batch_seconds"].as_f64().zip(peer["batch"].as_f64()).map(|(all, batch)| all / batch);
    let best = [batched, peer["seconds"].as_f64()].into_iter().flatten().reduce(f64::min);
    let kernels = batched.zip(peer["batch_kernel_share"].as_f64()).map(|(seconds, share)| seconds * share);
    let with_key = || ours("porep", "device time");
    [
        with_key().beside("supraseal-c2", best).needs(Target::Speedup(3.0), circuit == "porep-32g"),
        with_key().beside("supraseal-c2's kernels alone", kernels),
        ours("porep_plain", "without the key").beside("supraseal-c2", best),
        with_key().beside("bellperson, cuda", results["porep_cuda"]["seconds"].as_f64()),
        with_key().beside("bellperson, CPU", results["porep_bellperson"]["seconds"].as_f64()),
    ]
}

fn kernel(step: &Value, name: &str, least: impl Fn(u32) -> f64) -> Vec<Row> {
    let row = |size: u32| {
        let at = &step[size.to_string()];
        let row = Row::new(format!("{name}, 2^{size}"), at["seconds"].as_f64());
        let row =
            Row { differs: at["equal"] == false, ..row.beside("sppark", at["sppark_seconds"].as_f64()) };
        row.needs(Target::Speedup(least(size)), (22..=27).contains(&size))
    };
    (0..32).map(row).collect()
}

fn small(results: &Value) -> [Row; 5] {
    let whole = |what: &str, figure: &str| {
        Row::new(
            format!("porep-2k on the CPU, {what}"),
            accepted(&results["small_cpu"], &format!("/{figure}")),
        )
        .beside("the stock prover", results["small_stock"][figure].as_f64())
        .needs(Target::Speedup(2.0), true)
    };
    let arithmetic = |on: &str, step: &str, peer: &'static str, peers_step: &str| {
        Row::new(format!("porep-2k on the {on}, after synthesis"), device_seconds(&results[step]))
            .beside(peer, results[peers_step]["seconds"].as_f64())
    };
    [
        whole("first proof", "first_proof_seconds"),
        whole("warm", "latency_seconds"),
        arithmetic("CPU", "small_cpu", "bellperson, CPU", "small_bellperson"),
        arithmetic("GPU", "small_gpu", "supraseal-c2", "small_supraseal"),
        arithmetic("GPU", "small_gpu", "bellperson, cuda", "small_cuda"),
    ]
}

pub(super) fn markdown(rows: &[Row]) -> String {
    let mut text =
        "| | precast | Host memory | Peer | Peer's time | Speed-up | Target | Verdict |\n".to_owned();
    text += "|---|---|---|---|---|---|---|---|\n";
    for row in rows {
        let ours = row.ours.map(if matches!(row.target, Some(Target::Share(_))) { percent } else { time });
        let target = row.target.map(|target| match target {
            Target::Seconds(most) => format!("at most {}", time(most)),
            Target::Speedup(least) => format!("at least {least}×"),
            Target::Share(least) => format!("at least {:.0}% of the product rate", 100.0 * least),
        });
        let speedup = row.speedup().map(|times| format!("{times:.2}×"));
        let host = row.host_bytes.map(|bytes| Size(bytes).to_string());
        let [ours, host, theirs, speedup, target] =
            [ours, host, row.theirs.map(time), speedup, target].map(Option::unwrap_or_default);
        let (label, peer, verdict) = (&row.label, row.peer, row.verdict());
        let _ = writeln!(
            text,
            "| {label} | {ours} | {host} | {peer} | {theirs} | {speedup} | {target} | {verdict} |"
        );
    }
    text
}
