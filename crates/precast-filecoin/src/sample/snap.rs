//! SnapDeals. Its challenges come from the new replica's root, so all three trees must open anywhere:
//! each is constant over runs short enough that one encoding factor covers a run.

use anyhow::Result;
use filecoin_hashers::poseidon::PoseidonDomain;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use storage_proofs_update::constants::h_default;
use storage_proofs_update::{Challenges, PublicParams, phi, rho};

use super::data_runs;
use super::tree::{Shape, Tree, poseidon, random_node, scalar};
use super::wire::{Node, SnapPartition};

/// An updated sector: its commitments and one vanilla proof for each partition.
pub(super) struct Update {
    pub(super) comm_r_old: Node,
    pub(super) comm_r_new: Node,
    pub(super) comm_d_new: Node,
    pub(super) vanilla_proofs: Vec<Vec<u8>>,
}

pub(super) fn update(sector_bytes: u64, rng: &mut ChaCha8Rng) -> Result<Update> {
    let params = PublicParams::from_sector_size(sector_bytes);
    let leaves = params.sector_nodes as u64;
    let data = data_runs(leaves, rng);
    let old: Vec<Node> = data.iter().map(|_| random_node(rng)).collect();
    let comm_c = random_node(rng);

    let tree_d = Tree::of_runs(Shape::data(leaves), &data);
    let tree_old = Tree::of_runs(Shape::replica(leaves), &old);
    let (comm_d_new, comm_r_old) = (tree_d.root(), poseidon(&[comm_c, tree_old.root()]));
    let factors = phi(&domain(&comm_d_new), &domain(&comm_r_old));
    let new = encode(&old, &data, &factors, h_default(params.sector_nodes));
    let tree_new = Tree::of_runs(Shape::replica(leaves), &new);
    let comm_r_new = poseidon(&[comm_c, tree_new.root()]);

    let apex_height = params.challenge_bit_len - params.partition_bit_len - params.apex_leaf_bit_len;
    let partition = |k: usize| {
        let apex = k * params.apex_leaf_count..(k + 1) * params.apex_leaf_count;
        let proof = SnapPartition {
            comm_c,
            apex_leafs: apex.map(|i| tree_d.node(apex_height, i as u64)).collect(),
            challenge_proofs: Challenges::new(params.sector_nodes, domain(&comm_r_new), k)
                .map(|leaf| [&tree_old, &tree_d, &tree_new].map(|tree| tree.open(leaf.into())))
                .collect(),
        };
        Ok(bincode::serialize(&proof)?)
    };
    let vanilla_proofs = (0..params.partition_count).map(partition).collect::<Result<_>>()?;
    Ok(Update { comm_r_old, comm_r_new, comm_d_new, vanilla_proofs })
}

/// `old + rho · data` for each run, where `rho` depends on the top `h` bits of the position.
fn encode(old: &[Node], data: &[Node], phi: &PoseidonDomain, h: usize) -> Vec<Node> {
    let low_bits = old.len().ilog2() as usize - h;
    let encode = |run: usize| scalar(&old[run]) + scalar(&data[run]) * rho(phi, (run >> low_bits) as u32);
    (0..old.len()).into_par_iter().map(|run| encode(run).to_bytes_le()).collect()
}

fn domain(node: &Node) -> PoseidonDomain {
    scalar(node).into()
}
