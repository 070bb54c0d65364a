//! WindowPoSt and WinningPoSt: one circuit, a row of sectors with some challenges each.
//!
//! A WinningPoSt has one sector with 66 challenges, which the circuit takes as 66 sectors with one.

use bellpepper_core::Circuit;
use blstrs::Scalar;
use filecoin_hashers::poseidon::PoseidonDomain;
use filecoin_proofs::parameters::{window_post_setup_params, winning_post_setup_params};
use precast_witness::Witness;
use rayon::prelude::*;
use serde::Deserialize;
use storage_proofs_post::fallback::{
    FallbackPoStCircuit, Proof, PublicParams, PublicSector, Sector, SectorProof, SetupParams,
    generate_leaf_challenge, get_challenge_index,
};

use super::wire::{Hash, List, Node, Opening, check_each, decode_all};
use super::{Claim, StockCircuit};
use crate::error::require;
use crate::registry::{POST, prover_id};
use crate::tree::Tree;
use crate::{CircuitId, Kind, Request, RequestError};

/// Up to this many sectors, Merkle paths are hashed on arrival: 25,600 hashes, about a core-second.
const HASHED_ON_ARRIVAL: usize = 256;

/// The stock `FallbackPoStSectorProof`.
#[derive(Deserialize)]
struct Wire {
    id: u64,
    comm_r: Node,
    sectors: List<Openings, 1>,
}

#[derive(Deserialize)]
pub(crate) struct Openings {
    pub(crate) paths: List<Opening, 66>,
    pub(crate) comm_c: Node,
    pub(crate) comm_r_last: Node,
}

/// One of the request's vanilla proofs.
pub(crate) struct Challenged {
    /// Its place in the request.
    received: usize,
    pub(crate) id: u64,
    pub(crate) comm_r: Node,
    pub(crate) openings: Openings,
}

impl std::fmt::Display for Challenged {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "vanilla proof {} (sector {})", self.received, self.id)
    }
}

pub(crate) struct Post {
    circuit: CircuitId,
    pub(crate) params: PublicParams,
    pub(crate) randomness: Node,
    pub(crate) prover_id: [u8; 32],
    pub(crate) partition_index: usize,
    /// In the order of their numbers, which is the order in which the chain verifies them.
    pub(crate) sectors: Vec<Challenged>,
}

/// The circuit's layout for a PoSt `registered_proof`.
pub(crate) fn public_params(registered_proof: u64) -> PublicParams {
    let config = POST[registered_proof as usize].as_v1_config();
    let SetupParams { sector_size, challenge_count, sector_count, api_version } = match config.typ {
        filecoin_proofs::PoStType::Window => window_post_setup_params(&config),
        filecoin_proofs::PoStType::Winning => winning_post_setup_params(&config).expect("one sector"),
    };
    PublicParams { sector_size, challenge_count, sector_count, api_version }
}

impl Post {
    pub(crate) fn decode(kind: Kind, request: &Request) -> Result<Self, RequestError> {
        let circuit = request.labelled_circuit(kind, request.registered_proof)?;
        let params = public_params(request.registered_proof);
        let (limit, partition_index) = match kind {
            Kind::WindowPost => (params.sector_count, request.partition_index as usize),
            _ => (1, 0),
        };
        let mut sectors = Vec::new();
        for (received, wire) in decode_all(&request.vanilla_proofs, limit, circuit)?.into_iter().enumerate() {
            let Wire { id, comm_r, sectors: List(mut openings) } = wire;
            let empty = || RequestError::new(format_args!("vanilla proof {received} (sector {id}) is empty"));
            sectors.push(Challenged { received, id, comm_r, openings: openings.pop().ok_or_else(empty)? });
        }
        sectors.sort_by_key(|sector| sector.id);
        if let Some([a, b]) = sectors.array_windows().find(|[a, b]| a.id == b.id) {
            let (first, second, id) = (a.received, b.received, a.id);
            require!(false, "vanilla proofs {first} and {second} are both for sector {id}");
        }
        let randomness = Node::named("randomness", &request.randomness)?;
        Ok(Self {
            circuit,
            params,
            randomness,
            prover_id: prover_id(request.miner_id),
            partition_index,
            sectors,
        })
    }

    /// The circuit's sector `slot`: its vanilla proof, and the paths that it takes from it. A short
    /// partition repeats its last sector.
    pub(crate) fn slot(&self, slot: usize) -> (&Challenged, &[Opening]) {
        let sector = &self.sectors[slot.min(self.sectors.len() - 1)];
        match self.circuit.kind() {
            Kind::WinningPost => (sector, &sector.openings.paths[slot..=slot]),
            _ => (sector, &sector.openings.paths),
        }
    }

    /// The stock public sectors and vanilla proof, one of each for every sector of the circuit.
    pub(crate) fn vanilla<T: Tree>(&self) -> (Vec<PublicSector<PoseidonDomain>>, Proof<T::Proof>) {
        let stock = |slot| {
            let (sector, paths) = self.slot(slot);
            let proof = SectorProof {
                inclusion_proofs: paths.iter().map(Opening::stock).collect(),
                comm_c: sector.openings.comm_c.domain(),
                comm_r_last: sector.openings.comm_r_last.domain(),
            };
            (PublicSector { id: sector.id.into(), comm_r: sector.comm_r.domain() }, proof)
        };
        let (public, sectors) = (0..self.params.sector_count).into_par_iter().map(stock).unzip();
        (public, Proof { sectors })
    }

    /// The leaf that path `n` of the request's `i`th sector must open.
    ///
    /// Before version 1.2 this depends on the sector's place in the whole proof. The stock
    /// `generate_public_inputs` learns that place only from a list of all earlier partitions' sectors.
    fn challenge(&self, i: usize, n: usize) -> u64 {
        let params = &self.params;
        let place = self.partition_index * params.sector_count + i;
        let index = get_challenge_index(params.api_version, place, params.challenge_count, n);
        generate_leaf_challenge(params, self.randomness.domain::<PoseidonDomain>(), self.sectors[i].id, index)
    }

    fn check_sector(&self, i: usize) -> Result<(), RequestError> {
        let Challenged { comm_r, openings, .. } = &self.sectors[i];
        let needed = match self.circuit.kind() {
            Kind::WinningPost => self.params.sector_count,
            _ => self.params.challenge_count,
        };
        let (found, title) = (openings.paths.len(), self.circuit.kind().title());
        require!(found == needed, "it answers {found} challenges where a {title} has {needed}");
        require!(
            Node::comm_r(openings.comm_c, openings.comm_r_last) == *comm_r,
            "it does not open to its comm_r; regenerate it from the sealed sector"
        );
        for (n, path) in openings.paths.iter().enumerate() {
            let position = path.position(Hash::Poseidon, self.circuit.size())? as u64;
            require!(
                position == self.challenge(i, n),
                "challenge {n} is node {}, but it opens node {position}; it was made for another \
                 randomness, registered_proof or place in the partition",
                self.challenge(i, n)
            );
            require!(path.root == openings.comm_r_last, "challenge {n} has the root of another tree");
        }
        Ok(())
    }

    fn hash_sector(&self, i: usize) -> Result<(), RequestError> {
        let paths = &self.sectors[i].openings.paths;
        check_each(paths.len(), &|n| {
            paths[n].check_hashes(Hash::Poseidon).map_err(|_| {
                RequestError::new(format_args!(
                    "the Merkle path of challenge {n} does not hash to its root; regenerate it from the \
                     sealed sector"
                ))
            })
        })
    }

    fn each_sector(&self, check: fn(&Self, usize) -> Result<(), RequestError>) -> Result<(), RequestError> {
        check_each(self.sectors.len(), &|i| check(self, i).map_err(|error| error.within(&self.sectors[i])))
    }
}

impl Claim for Post {
    fn circuit_id(&self) -> CircuitId {
        self.circuit
    }

    fn check(&self) -> Result<(), RequestError> {
        self.each_sector(Self::check_sector)?;
        if self.sectors.len() <= HASHED_ON_ARRIVAL { self.each_sector(Self::hash_sector) } else { Ok(()) }
    }

    fn diagnose(&self) -> Result<(), RequestError> {
        if self.sectors.len() > HASHED_ON_ARRIVAL { self.each_sector(Self::hash_sector) } else { Ok(()) }
    }

    fn partitions(&self) -> usize {
        1
    }

    fn witness(&self, _: usize) -> Result<Witness, RequestError> {
        crate::fast::post::witness(self)
    }

    fn public_inputs(&self, _: usize) -> Vec<Scalar> {
        let mut inputs = Vec::new();
        for slot in 0..self.params.sector_count {
            let i = slot.min(self.sectors.len() - 1);
            let first = if self.circuit.kind() == Kind::WinningPost { slot } else { 0 };
            inputs.push(self.sectors[i].comm_r.scalar());
            inputs
                .extend((0..self.params.challenge_count).map(|n| Scalar::from(self.challenge(i, first + n))));
        }
        inputs
    }
}

impl StockCircuit for Post {
    fn circuit<T: Tree>(&self, _: usize) -> impl Circuit<Scalar> + Send {
        let (public, proof) = self.vanilla::<T>();
        let sector = |(public, proof)| Sector::circuit(public, proof).expect("it cannot fail");
        FallbackPoStCircuit::<T> {
            prover_id: Some(Node(self.prover_id).scalar()),
            sectors: public.iter().zip(&proof.sectors).map(sector).collect(),
        }
    }
}
