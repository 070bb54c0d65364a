//! Interactive PoRep. Its challenges are known before any label is, and a proof shows only that each
//! challenged label follows from its parents', so every other label may be anything.

use std::collections::BTreeMap;

use anyhow::Result;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use filecoin_hashers::poseidon::{PoseidonDomain, PoseidonHasher};
use filecoin_proofs::parameters::setup_params;
use filecoin_proofs_api::RegisteredSealProof;
use rand::Rng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use storage_proofs_core::drgraph::{BASE_DEGREE, Graph};
use storage_proofs_porep::stacked::{
    EXP_DEGREE, PublicInputs, SetupParams, StackedBucketGraph, TOTAL_PARENTS, generate_replica_id,
};

use super::random_data;
use super::tree::{Classes, Shape, Tree, poseidon, scalar, sha256, truncate};
use super::wire::{Column, ColumnProof, ColumnProofs, Commit1, Commit1File, Labeling, Node, PorepChallenge};

/// A sector's data takes 2^12 values, so two paths seldom meet in a hash below the levels that they share.
const DATA_CLASS_BITS: u32 = 12;

/// The JSON that Curio sends for a sector of `prover_id` sealed with `proof`.
pub(super) fn commit1_file(
    proof: RegisteredSealProof,
    prover_id: &[u8; 32],
    sector_number: u64,
    is_empty: bool,
    rng: &mut ChaCha8Rng,
) -> Result<Vec<u8>> {
    let setup = setup_params(&proof.as_v1_config())?;
    let leaves = setup.nodes as u64;
    let ticket = truncate(rng.r#gen());
    let seed = truncate(rng.r#gen());
    let tree_d = if is_empty {
        Tree::of_zeros(leaves)
    } else {
        let classes = Classes::new(leaves.ilog2(), DATA_CLASS_BITS);
        Tree::of_classes(Shape::data(leaves), classes, &random_data(classes.per_region(), rng))
    };
    let comm_d = tree_d.root();
    let replica_id =
        generate_replica_id::<PoseidonHasher, _>(prover_id, sector_number, &ticket, comm_d, &setup.porep_id);

    let inputs = PublicInputs::<_, PoseidonDomain> { replica_id, seed: Some(seed), tau: None, k: None };
    let challenges: Vec<Vec<usize>> = (0..proof.partitions().into())
        .map(|k| inputs.challenges(&setup.challenges, setup.nodes, Some(k)))
        .collect();
    let replica_id = blstrs::Scalar::from(replica_id).to_bytes_le();
    let labels = Labels::new(&setup, &replica_id, &challenges.concat(), rng)?;
    let sector = Sector::new(labels, tree_d, Shape::replica(leaves), rng);

    let open = |nodes: &Vec<usize>| nodes.iter().map(|&node| sector.open(node as u64)).collect();
    let first_of_size = format!("{proof:?}").trim_end_matches("_1").to_owned();
    let commit1 = Commit1 {
        registered_proof: proof,
        vanilla_proofs: BTreeMap::from([(first_of_size, challenges.par_iter().map(open).collect())]),
        comm_r: poseidon(&[sector.tree_c.root(), sector.tree_r.root()]),
        comm_d,
        replica_id,
        seed,
        ticket,
    };
    let phase1_out = STANDARD.encode(serde_json::to_vec(&commit1)?);
    Ok(serde_json::to_vec(&Commit1File { sector_num: sector_number, phase1_out, sector_size: leaves * 32 })?)
}

/// The labels of the challenged nodes and of their parents.
struct Labels {
    layers: usize,
    /// For each challenged node, its parents in its own layer and then those in the layer before.
    parents: BTreeMap<u64, Vec<u64>>,
    columns: BTreeMap<u64, Vec<Node>>,
}

impl Labels {
    fn new(
        setup: &SetupParams,
        replica_id: &Node,
        challenges: &[usize],
        rng: &mut ChaCha8Rng,
    ) -> Result<Self> {
        let graph = StackedBucketGraph::<PoseidonHasher>::new_stacked(
            setup.nodes,
            setup.degree,
            setup.expansion_degree,
            setup.porep_id,
            setup.api_version,
        )?;
        let mut labels =
            Self { layers: setup.num_layers, parents: BTreeMap::new(), columns: BTreeMap::new() };
        for &node in challenges {
            let mut parents = [0; BASE_DEGREE + EXP_DEGREE];
            graph.parents(node, &mut parents)?;
            let parents = parents.map(u64::from);
            for member in parents.into_iter().chain([node as u64]) {
                labels.columns.insert(member, (0..labels.layers).map(|_| truncate(rng.r#gen())).collect());
            }
            labels.parents.insert(node as u64, parents.to_vec());
        }
        labels.settle(replica_id);
        Ok(labels)
    }

    /// Computes the challenged labels in sealing order, since one may be the parent of another.
    fn settle(&mut self, replica_id: &Node) {
        for layer in 0..self.layers {
            for &node in self.parents.keys() {
                let labeling = self.labeling(node, layer);
                let mut position = [0; 32];
                position[..4].copy_from_slice(&labeling.layer_index.to_be_bytes());
                position[4..12].copy_from_slice(&node.to_be_bytes());
                let label = sha256(&[&[*replica_id, position], &labeling.parents[..]].concat());
                self.columns.entry(node).and_modify(|column| column[layer] = label);
            }
        }
    }

    /// What is hashed into the label of `node` in `layer`, counted from zero.
    fn labeling(&self, node: u64, layer: usize) -> Labeling {
        let (same_layer, layer_before) = self.parents[&node].split_at(BASE_DEGREE);
        let mut parents: Vec<Node> = same_layer.iter().map(|parent| self.columns[parent][layer]).collect();
        if layer > 0 {
            parents.extend(layer_before.iter().map(|parent| self.columns[parent][layer - 1]));
        }
        let parents = parents.into_iter().cycle().take(TOTAL_PARENTS).collect();
        Labeling { parents, layer_index: layer as u32 + 1, node }
    }
}

/// As much of a sealed sector as its challenges show.
struct Sector {
    labels: Labels,
    tree_d: Tree,
    tree_c: Tree,
    tree_r: Tree,
}

impl Sector {
    fn new(labels: Labels, tree_d: Tree, shape: Shape, rng: &mut ChaCha8Rng) -> Self {
        let column_hashes =
            labels.columns.par_iter().map(|(&node, column)| (node, poseidon(column))).collect();
        let encode = |&node: &u64| {
            let key = &labels.columns[&node][labels.layers - 1];
            (node, (scalar(key) + scalar(&tree_d.node(0, node))).to_bytes_le())
        };
        let replica = labels.parents.keys().map(encode).collect();
        let tree_c = Tree::through(shape, column_hashes, rng);
        let tree_r = Tree::through(shape, replica, rng);
        Self { labels, tree_d, tree_c, tree_r }
    }

    fn open(&self, node: u64) -> PorepChallenge {
        let column = |&node: &u64| ColumnProof {
            column: Column { index: node as u32, rows: self.labels.columns[&node].clone(), _h: () },
            inclusion_proof: self.tree_c.open(node),
        };
        let (drg, expander) = self.labels.parents[&node].split_at(BASE_DEGREE);
        PorepChallenge {
            comm_d_proofs: self.tree_d.open(node),
            comm_r_last_proof: self.tree_r.open(node),
            replica_column_proofs: ColumnProofs {
                c_x: column(&node),
                drg_parents: drg.iter().map(column).collect(),
                exp_parents: expander.iter().map(column).collect(),
            },
            labeling_proofs: (0..self.labels.layers).map(|layer| self.labels.labeling(node, layer)).collect(),
            encoding_proof: self.labels.labeling(node, self.labels.layers - 1),
        }
    }
}
