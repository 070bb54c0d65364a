//! The serde layout of the stock vanilla proofs, whose fields are private and whose types are generic.
//!
//! Names, order and integer widths all matter: PoRep travels as JSON, the other kinds as bincode.

use std::collections::BTreeMap;

use filecoin_proofs_api::RegisteredSealProof;
use serde::Serialize;

/// A little-endian field element.
pub(super) type Node = [u8; 32];

#[derive(Serialize)]
pub(super) struct MerkleProof {
    pub(super) data: ProofData,
}

#[derive(Serialize)]
pub(super) enum ProofData {
    Single { root: Node, leaf: Node, path: Path },
    Sub { base_proof: Path, sub_proof: Path, root: Node, leaf: Node },
    Top { base_proof: Path, sub_proof: Path, top_proof: Path, root: Node, leaf: Node },
}

#[derive(Serialize)]
pub(super) struct Path {
    pub(super) path: Vec<PathElement>,
}

#[derive(Serialize)]
pub(super) struct PathElement {
    pub(super) hashes: Vec<Node>,
    pub(super) index: u64,
}

/// `filecoin_proofs::FallbackPoStSectorProof`.
#[derive(Serialize)]
pub(super) struct PostSector {
    pub(super) sector_id: u64,
    pub(super) comm_r: Node,
    pub(super) sectors: Vec<PostOpenings>,
}

#[derive(Serialize)]
pub(super) struct PostOpenings {
    pub(super) inclusion_proofs: Vec<MerkleProof>,
    pub(super) comm_c: Node,
    pub(super) comm_r_last: Node,
}

/// `storage_proofs_update::PartitionProof`.
#[derive(Serialize)]
pub(super) struct SnapPartition {
    pub(super) comm_c: Node,
    pub(super) apex_leafs: Vec<Node>,
    /// For each challenge: the old replica, the new data and the new replica.
    pub(super) challenge_proofs: Vec<[MerkleProof; 3]>,
}

/// What Lotus and Curio wrap a PoRep's first phase in.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Commit1File {
    pub(super) sector_num: u64,
    pub(super) phase1_out: String,
    pub(super) sector_size: u64,
}

/// `filecoin_proofs_api::seal::SealCommitPhase1Output`.
#[derive(Serialize)]
pub(super) struct Commit1 {
    pub(super) registered_proof: RegisteredSealProof,
    /// One entry, under the name of the size's first registered proof.
    pub(super) vanilla_proofs: BTreeMap<String, Vec<Vec<PorepChallenge>>>,
    pub(super) comm_r: Node,
    pub(super) comm_d: Node,
    pub(super) replica_id: Node,
    pub(super) seed: [u8; 32],
    pub(super) ticket: [u8; 32],
}

#[derive(Serialize)]
pub(super) struct PorepChallenge {
    pub(super) comm_d_proofs: MerkleProof,
    pub(super) comm_r_last_proof: MerkleProof,
    pub(super) replica_column_proofs: ColumnProofs,
    pub(super) labeling_proofs: Vec<Labeling>,
    pub(super) encoding_proof: Labeling,
}

#[derive(Serialize)]
pub(super) struct ColumnProofs {
    pub(super) c_x: ColumnProof,
    pub(super) drg_parents: Vec<ColumnProof>,
    pub(super) exp_parents: Vec<ColumnProof>,
}

#[derive(Serialize)]
pub(super) struct ColumnProof {
    pub(super) column: Column,
    pub(super) inclusion_proof: MerkleProof,
}

#[derive(Serialize)]
pub(super) struct Column {
    pub(super) index: u32,
    pub(super) rows: Vec<Node>,
    pub(super) _h: (),
}

#[derive(Serialize)]
pub(super) struct Labeling {
    pub(super) parents: Vec<Node>,
    pub(super) layer_index: u32,
    pub(super) node: u64,
}
