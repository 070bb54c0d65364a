//! A daemon's status, for people and for scripts.

use std::fmt;
use std::time::Duration;

use indicatif::HumanBytes;
use serde_json::{Value, json};

use crate::protocol::pb;
use crate::protocol::pb::srs_status::Tier;

/// What [`Client::status`](crate::Client::status) found. It displays as a short text.
#[derive(Clone, Debug)]
pub struct Report(pub(crate) pb::GetStatusResponse);

impl Report {
    /// The fields of the protocol's `GetStatusResponse`, under their names there.
    pub fn to_json(&self) -> Value {
        let mut report = json!(self.0);
        for (index, circuit) in self.0.loaded_srs.iter().enumerate() {
            report["loaded_srs"][index]["tier"] = circuit.tier().as_str_name().into();
        }
        report
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = &self.0;
        // cuzk reports no state.
        let state = if status.state.is_empty() { "running" } else { &status.state };
        let uptime = humantime::format_duration(Duration::from_secs(status.uptime_seconds));
        let (proved, failed) = (status.total_proofs_completed, status.total_proofs_failed);
        writeln!(f, "state    {state}, up {uptime}, {proved} proved, {failed} failed")?;
        for problem in &status.problems {
            writeln!(f, "problem  {}", problem.replace(char::is_control, " "))?;
        }
        let (used, budget) =
            (HumanBytes(status.pinned_memory_bytes), HumanBytes(status.pinned_memory_limit_bytes));
        writeln!(f, "memory   {used} of {budget} on the host")?;
        status.gpus.iter().try_for_each(|gpu| device(f, gpu))?;
        status.loaded_srs.iter().try_for_each(|srs| circuit(f, srs))?;
        for queue in &status.queues {
            writeln!(
                f,
                "queue    {:<13}{} waiting, {} running",
                queue.proof_kind, queue.pending, queue.in_progress
            )?;
        }
        Ok(())
    }
}

fn device(f: &mut fmt::Formatter<'_>, gpu: &pb::GpuStatus) -> fmt::Result {
    write!(f, "device   {}: {}", gpu.ordinal, gpu.name)?;
    if gpu.vram_total_bytes > 0 {
        write!(f, ", {} free of {}", HumanBytes(gpu.vram_free_bytes), HumanBytes(gpu.vram_total_bytes))?;
    }
    match &*gpu.current_job_id {
        "" => writeln!(f, ", idle"),
        // Quoted, because a job's id is any client's text and this may be a terminal.
        job => writeln!(f, ", proving {job:?}"),
    }
}

fn circuit(f: &mut fmt::Formatter<'_>, srs: &pb::SrsStatus) -> fmt::Result {
    let place = if srs.tier() == Tier::Hot { "on a device" } else { "on the host" };
    let caveat = if srs.unofficial { "; unofficial parameters: the network rejects its proofs" } else { "" };
    writeln!(f, "circuit  {:<13}{}, {place}{caveat}", srs.circuit_id, HumanBytes(srs.size_bytes))
}
