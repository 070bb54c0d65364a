//! SnapDeals: each challenge opens the old replica, the new data and the new replica.

use std::borrow::Cow;

use bellpepper_core::Circuit;
use blstrs::Scalar;
use filecoin_hashers::HashFunction;
use filecoin_hashers::sha256::{Sha256Domain, Sha256Function};
use filecoin_proofs::{SectorShapeBase, SectorUpdateConfig};
use serde::Deserialize;
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_update::{
    ChallengeProof, Challenges, EmptySectorUpdateCompound, PartitionProof, PublicInputs, PublicParams, phi,
    rho,
};

use super::wire::{Hash, Node, Opening, check_each, decode_each};
use super::{Claim, Depth, StockCircuit};
use crate::error::require;
use crate::list::List;
use crate::registry::UPDATE;
use crate::tree::Tree;
use crate::vanilla::encode_each;
use crate::{CircuitId, Kind, Request, RequestError};

/// The stock `PartitionProof`.
#[derive(Deserialize)]
pub(crate) struct Partition {
    pub(crate) comm_c: Node,
    pub(crate) apex_leaves: List<Node, 128>,
    pub(crate) challenges: List<Challenge, 86>,
}

#[derive(Deserialize)]
pub(crate) struct Challenge {
    pub(crate) r_old: Opening,
    pub(crate) d_new: Opening,
    pub(crate) r_new: Opening,
}

pub(crate) struct Snap {
    circuit: CircuitId,
    pub(crate) params: PublicParams,
    /// The high bits of a node's index that choose its encoding factor.
    h: usize,
    pub(crate) comm_r_old: Node,
    pub(crate) comm_r_new: Node,
    pub(crate) comm_d_new: Node,
    pub(crate) partitions: Vec<Partition>,
}

impl Snap {
    pub(crate) fn decode(request: &Request) -> Result<Self, RequestError> {
        let circuit = request.labelled_circuit(Kind::Snap, request.registered_proof)?;
        let Request { vanilla_proofs, comm_r_old, comm_r_new, comm_d_new, .. } = request;
        Self::new(circuit, &encode_each(vanilla_proofs), comm_r_old, comm_r_new, comm_d_new)
    }

    pub(crate) fn new(
        circuit: CircuitId,
        vanilla_proofs: &[Cow<'_, [u8]>],
        comm_r_old: &[u8],
        comm_r_new: &[u8],
        comm_d_new: &[u8],
    ) -> Result<Self, RequestError> {
        // The stock `RegisteredUpdateProof::partitions` gives PoRep's count; these parameters have ours.
        let params = PublicParams::from_sector_size(circuit.size().bytes());
        Ok(Self {
            circuit,
            h: SectorUpdateConfig::from_porep_config(&UPDATE[circuit.size() as usize].as_v1_config()).h,
            comm_r_old: Node::named("comm_r_old", comm_r_old)?,
            comm_r_new: Node::named("comm_r_new", comm_r_new)?,
            comm_d_new: Node::named("comm_d_new", comm_d_new)?,
            partitions: decode_each(vanilla_proofs, params.partition_count, circuit)?
                .into_iter()
                .collect::<Result<_, _>>()?,
            params,
        })
    }

    /// The stock public inputs of partition `k`.
    pub(crate) fn public(&self, k: usize) -> PublicInputs {
        PublicInputs {
            k,
            comm_r_old: self.comm_r_old.domain(),
            comm_d_new: self.comm_d_new.domain(),
            comm_r_new: self.comm_r_new.domain(),
            h: self.h,
        }
    }

    /// The stock vanilla proof of partition `k`.
    pub(crate) fn vanilla<T: Tree>(&self, k: usize) -> PartitionProof<T> {
        let Partition { comm_c, apex_leaves, challenges } = &self.partitions[k];
        let stock = |challenge: &Challenge| ChallengeProof {
            proof_r_old: challenge.r_old.stock(),
            proof_d_new: challenge.d_new.stock(),
            proof_r_new: challenge.r_new.stock(),
        };
        PartitionProof {
            comm_c: comm_c.domain(),
            apex_leafs: apex_leaves.domains(),
            challenge_proofs: challenges.iter().map(stock).collect(),
        }
    }

    fn check_partition(&self, k: usize, depth: Depth) -> Result<(), RequestError> {
        let Partition { comm_c, apex_leaves, challenges } = &self.partitions[k];
        let found = (challenges.len(), apex_leaves.len());
        let needed = (self.params.challenge_count, self.params.apex_leaf_count);
        require!(
            found == needed,
            "it has (challenges, apex leaves) = {found:?} where {} has {needed:?}",
            self.circuit
        );
        let Challenge { r_old, d_new, r_new } = &challenges[0];
        require!(Node::comm_r(*comm_c, r_old.root) == self.comm_r_old, "it does not open to comm_r_old");
        require!(Node::comm_r(*comm_c, r_new.root) == self.comm_r_new, "it does not open to comm_r_new");
        require!(d_new.root == self.comm_d_new, "it does not open to comm_d_new");

        let nodes: Vec<u32> =
            Challenges::new(self.params.sector_nodes, self.comm_r_new.domain(), k).collect();
        check_each(nodes.len(), &|n| {
            self.check_challenge(&challenges[n], &challenges[0], nodes[n], depth)
                .map_err(|error| error.within(format_args!("challenge {n}")))
        })?;
        if depth == Depth::Hashes { self.check_apex(apex_leaves, d_new) } else { Ok(()) }
    }

    fn check_challenge(
        &self,
        challenge: &Challenge,
        first: &Challenge,
        node: u32,
        depth: Depth,
    ) -> Result<(), RequestError> {
        let Challenge { r_old, d_new, r_new } = challenge;
        for (tree, opening, hash, root) in [
            ("old replica", r_old, Hash::Poseidon, first.r_old.root),
            ("new data", d_new, Hash::Sha256, self.comm_d_new),
            ("new replica", r_new, Hash::Poseidon, first.r_new.root),
        ] {
            opening
                .check(hash, self.circuit.size(), node as usize, root, depth)
                .map_err(|error| error.within(tree))?;
        }
        if depth == Depth::Layout {
            return Ok(());
        }
        let phi = phi(&self.comm_d_new.domain::<Sha256Domain>(), &self.comm_r_old.domain());
        let rho = rho(&phi, node >> (self.params.challenge_bit_len - self.h));
        require!(
            r_new.leaf.scalar() == r_old.leaf.scalar() + d_new.leaf.scalar() * rho,
            "the new replica does not encode the new data"
        );
        Ok(())
    }

    /// The apex leaves are a row of the data tree: their root must lie on a checked path of the partition.
    fn check_apex(&self, leaves: &List<Node, 128>, path: &Opening) -> Result<(), RequestError> {
        let mut row: Vec<Sha256Domain> = leaves.domains();
        while row.len() > 1 {
            row = row.chunks(2).map(|pair| Sha256Function::hash2(&pair[0], &pair[1])).collect();
        }
        let levels = path.levels[path.levels.len() - self.params.partition_bit_len..].to_vec();
        let above = Opening { root: self.comm_d_new, leaf: Node(row[0].into()), levels };
        require!(above.check_hashes(Hash::Sha256).is_ok(), "its apex leaves do not hash to comm_d_new");
        Ok(())
    }
}

impl Claim for Snap {
    fn circuit_id(&self) -> CircuitId {
        self.circuit
    }

    fn check(&self, depth: Depth) -> Result<(), RequestError> {
        let found = self.partitions.len();
        let needed = self.params.partition_count;
        require!(
            found == needed,
            "there are {found} vanilla proofs, but {} has {needed} partitions",
            self.circuit
        );
        check_each(found, &|k| {
            self.check_partition(k, depth).map_err(|error| error.within(format_args!("partition {k}")))
        })
    }

    fn partitions(&self) -> usize {
        self.partitions.len()
    }

    fn public_inputs(&self, k: usize) -> Vec<Scalar> {
        // The inputs do not depend on the tree's shape.
        EmptySectorUpdateCompound::<SectorShapeBase>::generate_public_inputs(
            &self.public(k),
            &self.params,
            None,
        )
        .expect("it cannot fail")
    }
}

impl StockCircuit for Snap {
    fn circuit<T: Tree>(&self, k: usize) -> impl Circuit<Scalar> + Send {
        EmptySectorUpdateCompound::<T>::circuit(&self.public(k), (), &self.vanilla(k), &self.params, None)
            .expect("it cannot fail")
    }
}
