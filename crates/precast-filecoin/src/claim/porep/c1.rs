//! The output of the first commit phase: typed, or as JSON, in base64, in a JSON wrapper.

mod output;
mod read;
mod skeleton;
mod wrapper;

use serde::{Deserialize, Serialize};

pub(crate) use self::read::encode_partitions;
pub use self::wrapper::ProofForm;
use crate::claim::wire::{Node, Opening};
use crate::list::List;

/// Those of a non-interactive PoRep of a production sector.
const MAX_PARTITIONS: usize = 126;
/// Those of one partition.
const MAX_CHALLENGES: usize = 18;

type Partition<T> = List<T, MAX_CHALLENGES>;

/// The stock `stacked::Proof`: the answer to one challenge.
#[derive(Deserialize, Serialize)]
pub(crate) struct Challenge {
    #[serde(rename = "comm_d_proofs")]
    pub(crate) data: Opening,
    #[serde(rename = "comm_r_last_proof")]
    pub(crate) replica: Opening,
    #[serde(rename = "replica_column_proofs")]
    pub(crate) columns: Columns,
    #[serde(rename = "labeling_proofs")]
    pub(crate) labelings: List<Labeling, 11>,
    #[serde(rename = "encoding_proof")]
    pub(crate) encoding: Labeling,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Columns {
    pub(crate) c_x: ColumnOpening,
    pub(crate) drg_parents: List<ColumnOpening, 6>,
    pub(crate) exp_parents: List<ColumnOpening, 8>,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct ColumnOpening {
    pub(crate) column: Column,
    #[serde(rename = "inclusion_proof")]
    pub(crate) opening: Opening,
}

/// A node's label in each layer.
#[derive(Deserialize, Serialize)]
pub(crate) struct Column {
    pub(crate) index: u32,
    pub(crate) rows: List<Node, 11>,
}

/// What is hashed into one label.
#[derive(Deserialize, Serialize)]
pub(crate) struct Labeling {
    pub(crate) parents: List<Node, 37>,
    pub(crate) layer_index: u32,
    pub(crate) node: u64,
}
