//! The walk of `EmptySectorUpdateCircuit`.

use blstrs::Scalar;
use ff::{Field, PrimeField};
use precast_witness::{Run, Witness, WitnessBuilder};
use storage_proofs_update::PublicParams;
use storage_proofs_update::constants::hs;

use super::merkle::{Path, Tree, select};
use super::poseidon::RANDOMNESS;
use super::{Result, open_commitment, push_all, push_public, require_count, scalars, sha256, within};
use crate::SectorSize;
use crate::claim::Claim;
use crate::claim::snap::{self, Snap};
use crate::claim::wire::Hash;
use crate::error::require;

/// The witness of partition `k`.
pub(crate) fn witness(snap: &Snap, k: usize) -> Result<Witness> {
    let size = snap.circuit_id().size();
    let challenges = &snap.partitions[k].challenges;
    let partition = Partition::read(snap, size, k)?;
    let mut builder = WitnessBuilder::default();
    let (phi, nodes) = builder.push_run(|run| partition.preamble(run, snap))?;
    builder.push_runs(challenges.len(), 0, &|i, run| {
        within(format_args!("challenge {i}"), || {
            partition.challenge(run, phi, nodes[i], &Challenge::read(&challenges[i], size)?)
        })
    })?;
    Ok(builder.finish())
}

/// The three openings of one challenge.
struct Challenge {
    old: Path,
    data: Path,
    new: Path,
}

impl Challenge {
    fn read(challenge: &snap::Challenge, size: SectorSize) -> Result<Self> {
        Ok(Self {
            old: Path::read(&challenge.r_old, Hash::Poseidon, size)?,
            data: Path::read(&challenge.d_new, Hash::Sha256, size)?,
            new: Path::read(&challenge.r_new, Hash::Poseidon, size)?,
        })
    }
}

/// What all challenges of a partition share.
///
/// The partition owns one subtree of the data tree. Its top, the apex, is hashed once, and the challenges'
/// paths end at the apex's leaves.
struct Partition<'a> {
    params: &'a PublicParams,
    k: u64,
    /// Which of the allowed numbers of high bits picks a node's encoding factor.
    h_index: usize,
    comm_c: Scalar,
    root_old: Scalar,
    root_new: Scalar,
    apex_leaves: Vec<Scalar>,
    /// The siblings from the apex's root up to the data tree's.
    above_apex: Vec<Scalar>,
}

impl<'a> Partition<'a> {
    fn read(snap: &'a Snap, size: SectorSize, k: usize) -> Result<Self> {
        let params = &snap.params;
        let h = snap.public(k).h;
        let snap::Partition { comm_c, apex_leaves, challenges } = &snap.partitions[k];
        require_count("challenges", challenges.len(), params.challenge_count)?;
        require_count("apex leaves", apex_leaves.len(), params.apex_leaf_count)?;
        let h_index = hs(params.sector_nodes).iter().position(|&allowed| allowed == h);
        let mut data = within("challenge 0", || Path::read(&challenges[0].d_new, Hash::Sha256, size))?;
        Ok(Self {
            params,
            k: k as u64,
            h_index: h_index.expect("h is that of a registered proof"),
            comm_c: comm_c.scalar(),
            root_old: challenges[0].r_old.root.scalar(),
            root_new: challenges[0].r_new.root.scalar(),
            apex_leaves: scalars(apex_leaves),
            above_apex: data.siblings.split_off(params.challenge_bit_len - params.partition_bit_len),
        })
    }

    /// The bits of a node's index within the partition's subtree.
    fn subtree_bits(&self) -> usize {
        self.params.challenge_bit_len - self.params.partition_bit_len
    }

    /// Returns the seed of the encoding factors, and the challenged nodes.
    fn preamble(&self, run: &mut Run, snap: &Snap) -> Result<(Scalar, Vec<u64>)> {
        let k_bits = self.params.partition_bit_len;
        let k_and_h_select = self.k | 1 << (k_bits + self.h_index);
        push_public(run, k_and_h_select.into());
        run.push_bits(k_and_h_select, (k_bits + hs(self.params.sector_nodes).len()) as u32);
        run.push_wide(self.k.into());
        let comm_r_old = push_public(run, snap.comm_r_old.scalar());
        let comm_d_new = push_public(run, snap.comm_d_new.scalar());
        let comm_r_new = push_public(run, snap.comm_r_new.scalar());
        let phi = RANDOMNESS.hash(run, &[comm_d_new, comm_r_old]);

        push_all(run, &[self.comm_c, self.root_old, self.root_new]);
        push_all(run, &self.apex_leaves);
        push_all(run, &self.above_apex);
        open_commitment(run, "comm_r_old", comm_r_old, [self.comm_c, self.root_old])?;
        open_commitment(run, "comm_r_new", comm_r_new, [self.comm_c, self.root_new])?;
        require!(self.data_root(run) == comm_d_new, "it does not open to comm_d_new");
        Ok((phi, self.challenged_nodes(run, comm_r_new)))
    }

    fn data_root(&self, run: &mut Run) -> Scalar {
        let mut row = self.apex_leaves.clone();
        while row.len() > 1 {
            row = row.as_chunks().0.iter().map(|&pair| sha256::hash_pair(run, pair)).collect();
        }
        Tree::Data(self.params.partition_bit_len as u32).climb(run, row[0], self.k, &self.above_apex)
    }

    /// Cuts the challenges from as many digests as it takes.
    fn challenged_nodes(&self, run: &mut Run, comm_r_new: Scalar) -> Vec<u64> {
        let bits = self.subtree_bits();
        let per_digest = Scalar::CAPACITY as usize / bits;
        let digests = self.params.challenge_count.div_ceil(per_digest) as u64;
        let mut nodes = Vec::new();
        for i in 0..digests {
            let index = run.push_wide((self.k * digests + i).into());
            let digest = RANDOMNESS.hash(run, &[comm_r_new, index]);
            let bytes = sha256::push_bits_of(run, digest);
            let append_bit = |node: u64, bit: usize| node << 1 | u64::from(bytes[bit / 8] >> (bit % 8) & 1);
            nodes.extend((0..per_digest).map(|n| (n * bits..(n + 1) * bits).rev().fold(self.k, append_bit)));
        }
        nodes
    }

    fn challenge(&self, run: &mut Run, phi: Scalar, node: u64, challenge: &Challenge) -> Result<()> {
        let Challenge { old, data, new } = challenge;
        let high = self.high_bits(run, node);
        let rho = RANDOMNESS.hash(run, &[phi, high]);
        push_all(run, &[old.leaf, data.leaf]);
        let scaled = run.push_wide(data.leaf * rho);
        require!(run.push_wide(old.leaf + scaled) == new.leaf, "its new replica does not encode its data");

        let tree = Tree::Replica(self.params.challenge_bit_len as u32);
        for (path, root, name) in [(old, self.root_old, "comm_r_old"), (new, self.root_new, "comm_r_new")] {
            push_all(run, &path.siblings);
            require!(tree.climb(run, path.leaf, node, &path.siblings) == root, "it does not open to {name}");
        }

        let height = self.subtree_bits() - self.params.apex_leaf_bit_len;
        let apex_leaf = select(run, &self.apex_leaves, (node >> height) as usize);
        push_all(run, &data.siblings[..height]);
        let reached = Tree::Data(height as u32).climb(run, data.leaf, node, &data.siblings);
        let same_subtree = data.siblings[self.subtree_bits()..] == self.above_apex;
        require!(reached == apex_leaf && same_subtree, "it does not open to comm_d_new");
        Ok(())
    }

    /// The top `h` bits of `node`, picked from those for every allowed `h`.
    fn high_bits(&self, run: &mut Run, node: u64) -> Scalar {
        let choices =
            hs(self.params.sector_nodes).map(|h| (node >> (self.params.challenge_bit_len - h)).into());
        for (i, choice) in choices.into_iter().enumerate() {
            push_all(run, &[choice, if i == self.h_index { choice } else { Scalar::ZERO }]);
        }
        run.push_wide(choices[self.h_index])
    }
}
