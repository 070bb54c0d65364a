//! WindowPoSt and WinningPoSt: one circuit, a row of sectors with some challenges each.
//!
//! A WinningPoSt has one sector with 66 challenges, which the circuit takes as 66 sectors with one.

mod check;

use std::borrow::Cow;

use bellpepper_core::Circuit;
use blstrs::Scalar;
use filecoin_hashers::poseidon::PoseidonDomain;
use filecoin_proofs::parameters::{window_post_setup_params, winning_post_setup_params};
use rayon::prelude::*;
use serde::Deserialize;
use storage_proofs_post::fallback::{
    FallbackPoStCircuit, Proof, PublicParams, PublicSector, Sector, SectorProof, SetupParams,
    generate_leaf_challenge, get_challenge_index,
};

pub(crate) use self::check::read_randomness;
use super::wire::{Node, Opening, decode_each};
use super::{Claim, Depth, StockCircuit};
use crate::list::List;
use crate::registry::{POST, prover_id};
use crate::tree::Tree;
use crate::vanilla::encode_each;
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
    /// Why it has no openings. Such a sector keeps its place while the others are checked, and
    /// [`Post::new`] then fails.
    unreadable: Option<RequestError>,
}

/// The sector number and `comm_r` with which a PoSt's vanilla proof starts, before a count of at most one.
pub(crate) fn named_sector(vanilla_proof: &[u8]) -> Option<(u64, [u8; 32])> {
    let (id, comm_r, count): (u64, [u8; 32], u64) = bincode::deserialize(vanilla_proof).ok()?;
    (count <= 1).then_some((id, comm_r))
}

/// Checks that a vanilla proof's two roots belong to its `comm_r`, which the stock call that makes it omits.
pub(crate) fn check_commitment(circuit: CircuitId, vanilla_proof: &[u8]) -> Result<(), RequestError> {
    let decoded = decode_each(&[vanilla_proof.into()], 1, circuit)?.remove(0)?;
    Challenged::new(0, vanilla_proof, Ok(decoded))?.check_roots()
}

impl Challenged {
    /// The request's vanilla proof `received`, as it was `decoded` from `bytes`. Fails only if it does not
    /// even name its sector.
    fn new(received: usize, bytes: &[u8], decoded: Result<Wire, RequestError>) -> Result<Self, RequestError> {
        let error = match decoded {
            Ok(Wire { id, comm_r, sectors: List(mut openings) }) => match openings.pop() {
                Some(openings) => return Ok(Self { received, id, comm_r, openings, unreadable: None }),
                None => RequestError::new(format_args!("vanilla proof {received} is empty")),
            },
            Err(error) => error,
        };
        let (id, _) = named_sector(bytes).ok_or_else(|| error.clone())?;
        let zero = Node([0; 32]);
        let openings = Openings { paths: List(Vec::new()), comm_c: zero, comm_r_last: zero };
        Ok(Self { received, id, comm_r: zero, openings, unreadable: Some(error) })
    }

    /// Takes in a later vanilla proof of the same sector. The stock prover too reads only the first, and the
    /// stock verifier counts the sector once.
    fn absorb(&mut self, repeat: &Self) {
        let conflict = (repeat.comm_r != self.comm_r).then(|| {
            let (first, second) = (self.received, repeat.received);
            RequestError::new(format_args!("vanilla proofs {first} and {second} differ in its comm_r"))
        });
        self.unreadable = self.unreadable.take().or(repeat.unreadable.clone()).or(conflict);
    }
}

impl std::fmt::Display for Challenged {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "vanilla proof {} (sector {})", self.received, self.id)
    }
}

pub(crate) struct Post {
    circuit: CircuitId,
    pub(crate) registered_proof: u64,
    pub(crate) params: PublicParams,
    pub(crate) randomness: Node,
    pub(crate) prover_id: [u8; 32],
    pub(crate) partition_index: usize,
    /// Each once, in the order of their numbers, which is the order in which the chain verifies them.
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
        Self::new(
            request.labelled_circuit(kind, request.registered_proof)?,
            request.registered_proof,
            &request.randomness,
            prover_id(request.miner_id),
            &encode_each(&request.vanilla_proofs),
            request.partition_index,
        )
    }

    /// `circuit` is that of `registered_proof`.
    pub(crate) fn new(
        circuit: CircuitId,
        registered_proof: u64,
        randomness: &[u8],
        prover_id: [u8; 32],
        vanilla_proofs: &[Cow<'_, [u8]>],
        partition_index: u32,
    ) -> Result<Self, RequestError> {
        let params = public_params(registered_proof);
        let (limit, partition_index) = match circuit.kind() {
            Kind::WindowPost => (params.sector_count, partition_index as usize),
            _ => (1, 0),
        };
        let mut sectors = Vec::new();
        for (received, decoded) in decode_each(vanilla_proofs, limit, circuit)?.into_iter().enumerate() {
            sectors.push(Challenged::new(received, &vanilla_proofs[received], decoded)?);
        }
        sectors.sort_by_key(|sector| sector.id);
        sectors.dedup_by(|later, first| {
            let is_repeat = later.id == first.id;
            if is_repeat {
                first.absorb(later);
            }
            is_repeat
        });
        let randomness = read_randomness(randomness)?;
        let prover_id = Node::named("prover_id", &prover_id)?.0;
        let post =
            Self { circuit, registered_proof, params, randomness, prover_id, partition_index, sectors };
        if post.sectors.iter().any(|sector| sector.unreadable.is_some()) {
            post.check_sectors(Depth::Hashes)?;
        }
        Ok(post)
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
}

impl Claim for Post {
    fn circuit_id(&self) -> CircuitId {
        self.circuit
    }

    fn check(&self, depth: Depth) -> Result<(), RequestError> {
        self.check_sectors(depth)
    }

    fn depth_on_arrival(&self) -> Depth {
        if self.sectors.len() <= HASHED_ON_ARRIVAL { Depth::Hashes } else { Depth::Layout }
    }

    fn partitions(&self) -> usize {
        1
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
