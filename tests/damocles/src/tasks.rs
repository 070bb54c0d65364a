//! The tasks of `vc_processors::builtin::tasks`, with plain types in place of the Filecoin crates'.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use vc_processors::core::Task;

#[derive(Debug, Deserialize, Serialize)]
pub struct C2 {
    pub c1out: Value,
    pub prover_id: [u8; 32],
    pub sector_id: u64,
    pub miner_id: u64,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct C2Output {
    pub proof: Vec<u8>,
}

impl Task for C2 {
    const STAGE: &'static str = "c2";
    type Output = C2Output;
}

#[derive(Debug, Deserialize, Serialize)]
pub struct SnapProve {
    pub registered_proof: String,
    pub vannilla_proofs: Vec<Vec<u8>>,
    pub comm_r_old: [u8; 32],
    pub comm_r_new: [u8; 32],
    pub comm_d_new: [u8; 32],
}

impl Task for SnapProve {
    const STAGE: &'static str = "snap_prove";
    type Output = Vec<u8>;
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Replica {
    pub sector_id: u64,
    pub comm_r: [u8; 32],
    pub cache_dir: PathBuf,
    pub sealed_file: PathBuf,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Post {
    pub miner_id: u64,
    pub proof_type: String,
    pub replicas: Vec<Replica>,
    pub seed: [u8; 32],
}

#[derive(Debug, Deserialize, Serialize)]
pub struct WindowPost(pub Post);

#[derive(Debug, Deserialize, Serialize)]
pub struct WindowPostOutput {
    pub proofs: Vec<String>,
    pub faults: Vec<u64>,
}

impl Task for WindowPost {
    const STAGE: &'static str = "window_post";
    type Output = WindowPostOutput;
}

#[derive(Debug, Deserialize, Serialize)]
pub struct WinningPost(pub Post);

#[derive(Debug, Deserialize, Serialize)]
pub struct WinningPostOutput {
    pub proofs: Vec<String>,
}

impl Task for WinningPost {
    const STAGE: &'static str = "winning_post";
    type Output = WinningPostOutput;
}
