//! What the worker tells the miner's scheduler about itself.

use serde_json::{Map, Value, json};
use sysinfo::System;

use crate::Role;
use crate::wire::task_type;

/// The numbers of Lotus's seal proofs. They key the table of every task, PoSt included.
const SEAL_PROOFS: std::ops::Range<u64> = 0..20;

/// Lotus's `WorkerInfo`: this host's memory and cores, and the daemon's GPUs.
///
/// The daemon budgets its own memory and devices, so a task claims none of them, and a count is the only limit.
/// For a proof that the table leaves out, the miner would assume the stock prover's 182 GiB and a whole GPU.
pub(crate) fn info(role: Role, max_concurrent: u32, gpus: &[String]) -> Result<Value, sysinfo::Error> {
    let needs = json!({
        "MinMemory": 0,
        "MaxMemory": 0,
        "BaseMinMemory": 0,
        "GPUUtilization": 0,
        "MaxParallelism": 0,
        "MaxParallelismGPU": 0,
        // A WinningPoSt fails at once if no worker has room.
        "MaxConcurrent": if role == Role::Sealing { max_concurrent } else { 0 },
    });
    let by_proof: Map<_, _> = SEAL_PROOFS.map(|proof| (proof.to_string(), needs.clone())).collect();
    let by_task: Value = role.kinds().iter().map(|&kind| (task_type(kind), by_proof.clone())).collect();
    let mut system = System::new()?;
    system.refresh_memory();
    Ok(json!({
        "Hostname": System::host_name()?,
        "IgnoreResources": false,
        "Resources": {
            // The miner divides by the memory and by the cores.
            "MemPhysical": system.total_memory().max(1),
            "MemUsed": system.used_memory(),
            "MemSwap": system.total_swap(),
            "MemSwapUsed": system.used_swap(),
            "CPUs": std::thread::available_parallelism().map_or(1, usize::from),
            "GPUs": gpus,
            "Resources": by_task,
        },
    }))
}
