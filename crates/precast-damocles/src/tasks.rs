//! Each stage's task, as Damocles spells it, and the requests that it becomes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::{io, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use filecoin_proofs_api::{PrivateReplicaInfo, RegisteredPoStProof, RegisteredUpdateProof};
use precast_filecoin::{Kind, PostRound, ProofForm, Request, RequestError, prover_id};
use precast_server::ProveError;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::Stage;

/// Why a task has no output.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TaskError {
    #[error("the task cannot be read: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error("the task is over the limit of {} GiB", .0 >> 30)]
    TooLong(u64),
    #[error("prover_id is not that of miner {0}")]
    OtherProver(u64),
    #[error("{0}")]
    BadInput(RequestError),
    /// Some sectors of a PoSt are at fault, and these are all of them.
    #[error("{reason}")]
    Faults { sectors: BTreeSet<u64>, reason: String },
    #[error(transparent)]
    Daemon(#[from] ProveError),
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    #[error("the processor panicked; its standard error says where")]
    Panicked,
}

impl From<RequestError> for TaskError {
    fn from(error: RequestError) -> Self {
        match error.bad_sectors() {
            [] => Self::BadInput(error),
            sectors => Self::Faults { sectors: sectors.iter().copied().collect(), reason: error.to_string() },
        }
    }
}

#[derive(Deserialize)]
struct Line<Task> {
    task: Task,
}

#[derive(Deserialize)]
struct C2<'a> {
    #[serde(borrow)]
    c1out: &'a RawValue,
    prover_id: [u8; 32],
    sector_id: u64,
    miner_id: u64,
}

#[derive(Deserialize)]
struct SnapProve {
    registered_proof: RegisteredUpdateProof,
    #[serde(rename = "vannilla_proofs")]
    vanilla_proofs: Vec<Vec<u8>>,
    comm_r_old: [u8; 32],
    comm_r_new: [u8; 32],
    comm_d_new: [u8; 32],
}

#[derive(Deserialize)]
struct Post {
    miner_id: u64,
    proof_type: RegisteredPoStProof,
    replicas: Vec<Replica>,
    seed: [u8; 32],
}

#[derive(Deserialize)]
struct Replica {
    sector_id: u64,
    comm_r: [u8; 32],
    cache_dir: PathBuf,
    sealed_file: PathBuf,
}

fn parse<'a, Task: Deserialize<'a>>(line: &'a [u8]) -> Result<Task, TaskError> {
    Ok(serde_json::from_slice::<Line<Task>>(line)?.task)
}

/// Has the daemon prove a request.
pub(crate) type Prove = dyn Fn(&Request) -> Result<Vec<u8>, ProveError> + Send + Sync;

/// Does the tasks of one stage.
pub(crate) struct Worker {
    pub(crate) stage: Stage,
    pub(crate) ni_porep: ProofForm,
    pub(crate) prove: Box<Prove>,
}

impl Worker {
    /// The output of the task on `line`.
    pub(crate) fn work(&self, line: Vec<u8>) -> Result<Value, TaskError> {
        Ok(match self.stage {
            Stage::C2 => json!({"proof": (self.prove)(&c2_request(line, self.ni_porep)?)?}),
            Stage::SnapProve => json!((self.prove)(&snap_request(line)?)?),
            Stage::WindowPost => match self.post(Kind::WindowPost, parse(&line)?) {
                Ok(proof) => json!({"proofs": [proof], "faults": []}),
                Err(TaskError::Faults { sectors, reason }) => {
                    tracing::warn!(?reason, "a WindowPoSt has faulty sectors");
                    json!({"proofs": [], "faults": sectors})
                }
                Err(error) => return Err(error),
            },
            Stage::WinningPost => json!({"proofs": [self.post(Kind::WinningPost, parse(&line)?)?]}),
        })
    }

    /// The proof of a whole PoSt, in base64.
    fn post(&self, kind: Kind, task: Post) -> Result<String, TaskError> {
        let round = PostRound::new(kind, task.proof_type, &task.seed, prover_id(task.miner_id))?;
        // As in Damocles's own processor, the last entry of a repeated sector counts.
        let mut replicas = BTreeMap::new();
        for Replica { sector_id, comm_r, cache_dir, sealed_file } in task.replicas {
            replicas.insert(
                sector_id.into(),
                PrivateReplicaInfo::new(task.proof_type, comm_r, cache_dir, sealed_file),
            );
        }
        let vanilla_proofs = round.read_replicas(&replicas).map_err(|error| error.cause)?;
        let proof = self.prove_side_by_side(&round.requests(vanilla_proofs)?)?;
        Ok(BASE64_STANDARD.encode(proof))
    }

    /// Joins the partitions' proofs in order, or lists the bad sectors of all.
    fn prove_side_by_side(&self, partitions: &[Request]) -> Result<Vec<u8>, TaskError> {
        let results = thread::scope(|scope| {
            let start = |request| thread::Builder::new().spawn_scoped(scope, move || (self.prove)(request));
            let calls: io::Result<Vec<_>> = partitions.iter().map(start).collect();
            let calls = calls.map_err(TaskError::Thread)?;
            calls
                .into_iter()
                .map(|call| call.join().map_err(|_| TaskError::Panicked))
                .collect::<Result<Vec<_>, _>>()
        })?;
        let mut proofs = Vec::new();
        let mut sectors = BTreeSet::new();
        let mut reasons = Vec::new();
        for result in results {
            match result {
                Ok(proof) => proofs.extend(proof),
                Err(ProveError::BadInput { message, bad_sectors }) if !bad_sectors.is_empty() => {
                    sectors.extend(bad_sectors);
                    reasons.push(message);
                }
                Err(error) => return Err(error.into()),
            }
        }
        if sectors.is_empty() {
            Ok(proofs)
        } else {
            Err(TaskError::Faults { sectors, reason: reasons.join(" | ") })
        }
    }
}

/// It takes the line so as to free it before the proof, which may wait for long.
fn c2_request(line: Vec<u8>, ni_porep: ProofForm) -> Result<Request, TaskError> {
    let task: C2<'_> = parse(&line)?;
    // The daemon knows a prover only by its miner.
    if task.prover_id != prover_id(task.miner_id) {
        return Err(TaskError::OtherProver(task.miner_id));
    }
    Ok(Request::porep(task.c1out.get(), task.miner_id, task.sector_id, ni_porep)?)
}

fn snap_request(line: Vec<u8>) -> Result<Request, TaskError> {
    let task: SnapProve = parse(&line)?;
    Ok(Request {
        proof_kind: Some(Kind::Snap),
        sector_size: task.registered_proof.sector_size().0,
        registered_proof: task.registered_proof as u64,
        vanilla_proofs: task.vanilla_proofs,
        comm_r_old: task.comm_r_old.into(),
        comm_r_new: task.comm_r_new.into(),
        comm_d_new: task.comm_d_new.into(),
        ..Request::default()
    })
}
