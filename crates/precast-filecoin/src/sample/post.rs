//! WindowPoSt and WinningPoSt: any replica will do, as long as it opens where it is challenged.

use anyhow::Result;
use filecoin_hashers::poseidon::PoseidonDomain;
use filecoin_proofs::PoStConfig;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use storage_proofs_post::fallback::{PublicParams, generate_leaf_challenges};

use super::tree::{Shape, Tree, poseidon, random_node, scalar};
use super::wire::{Node, PostOpenings, PostSector};

/// The vanilla proofs of so many `sectors`, numbered upwards from `first_sector`.
///
/// Challenges are numbered from zero in each sector, as for WinningPoSt and for today's WindowPoSt.
pub(super) fn vanilla_proofs(
    config: &PoStConfig,
    randomness: &Node,
    first_sector: u64,
    sectors: usize,
    rng: &mut ChaCha8Rng,
) -> Result<Vec<Vec<u8>>> {
    let params = PublicParams {
        sector_size: config.sector_size.0,
        challenge_count: config.challenge_count,
        sector_count: config.sector_count,
        api_version: config.api_version,
    };
    let randomness = PoseidonDomain::from(scalar(randomness));
    let sectors: Vec<(u64, [u8; 32])> = (first_sector..).take(sectors).map(|id| (id, rng.r#gen())).collect();
    let prove = |&(sector_id, seed): &(u64, [u8; 32])| {
        let challenges = generate_leaf_challenges(&params, randomness, sector_id, params.challenge_count);
        let shape = Shape::replica(params.sector_size / 32);
        Ok(bincode::serialize(&sector(sector_id, shape, &challenges, &mut ChaCha8Rng::from_seed(seed)))?)
    };
    sectors.par_iter().map(prove).collect()
}

fn sector(sector_id: u64, shape: Shape, challenges: &[u64], rng: &mut ChaCha8Rng) -> PostSector {
    let leaves = challenges.iter().map(|&leaf| (leaf, random_node(rng))).collect();
    let tree = Tree::through(shape, leaves, rng);
    let comm_c = random_node(rng);
    let comm_r_last = tree.root();
    let inclusion_proofs = challenges.iter().map(|&leaf| tree.open(leaf)).collect();
    PostSector {
        sector_id,
        comm_r: poseidon(&[comm_c, comm_r_last]),
        sectors: vec![PostOpenings { inclusion_proofs, comm_c, comm_r_last }],
    }
}
