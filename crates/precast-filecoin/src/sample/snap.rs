//! SnapDeals. Its challenges come from the new replica's root, so all three trees must open anywhere:
//! each has a region for each encoding factor, with a few classes of nodes in it.

use anyhow::Result;
use filecoin_hashers::poseidon::PoseidonDomain;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use storage_proofs_update::constants::h_default;
use storage_proofs_update::{Challenges, PublicParams, phi, rho};

use super::random_data;
use super::tree::{Classes, Shape, Tree, poseidon, random_node, scalar};
use super::wire::{Node, SnapPartition};
use crate::SectorSize;

/// With 2^5 classes in a region, a production partition has about 1% fewer distinct hashes than a real one.
const PRODUCTION_CLASS_BITS: u32 = 5;
/// The fewest classes that keep eight siblings distinct. Each further bit doubles the work.
const TEST_CLASS_BITS: u32 = 3;

/// An updated sector: its commitments and one vanilla proof for each partition.
pub(super) struct Update {
    pub(super) comm_r_old: Node,
    pub(super) comm_r_new: Node,
    pub(super) comm_d_new: Node,
    pub(super) vanilla_proofs: Vec<Vec<u8>>,
}

pub(super) fn update(size: SectorSize, rng: &mut ChaCha8Rng) -> Result<Update> {
    let params = PublicParams::from_sector_size(size.bytes());
    let leaves = params.sector_nodes as u64;
    let factor_bits = h_default(params.sector_nodes) as u32;
    let class_bits = if size.is_production() { PRODUCTION_CLASS_BITS } else { TEST_CLASS_BITS };
    let classes = Classes::new(leaves.ilog2() - factor_bits, class_bits);
    let data = random_data(classes.per_region() << factor_bits, rng);
    let old: Vec<Node> = data.iter().map(|_| random_node(rng)).collect();
    let comm_c = random_node(rng);

    let tree_d = Tree::of_classes(Shape::data(leaves), classes, &data);
    let tree_old = Tree::of_classes(Shape::replica(leaves), classes, &old);
    let comm_d_new = tree_d.root();
    let comm_r_old = poseidon(&[comm_c, tree_old.root()]);
    let factors = phi(&domain(&comm_d_new), &domain(&comm_r_old));
    let new = encode(&old, &data, &factors, classes);
    let tree_new = Tree::of_classes(Shape::replica(leaves), classes, &new);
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

/// `old + rho · data` for each class, where `rho` depends on the region.
fn encode(old: &[Node], data: &[Node], phi: &PoseidonDomain, classes: Classes) -> Vec<Node> {
    let regions = old.par_chunks(classes.per_region()).zip(data.par_chunks(classes.per_region()));
    let encoded = regions.enumerate().flat_map_iter(|(region, (old, data))| {
        let factor = rho(phi, region as u32);
        old.iter().zip(data).map(move |(old, data)| (scalar(old) + scalar(data) * factor).to_bytes_le())
    });
    encoded.collect()
}

fn domain(node: &Node) -> PoseidonDomain {
    scalar(node).into()
}
