//! Valid requests of every kind and size, made without sealing a sector.
//!
//! A vanilla proof shows a few openings of a few Merkle trees. Only those openings are made here, so a
//! 32 GiB request takes seconds where sealing takes hours.

mod porep;
mod post;
mod snap;
#[cfg(test)]
mod tests;
mod tree;
mod wire;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use self::tree::truncate;
use self::wire::Node;
use crate::error::require;
use crate::registry::{POST, SEAL, prover_id};
use crate::{CircuitId, Kind, Priority, Request, RequestError, SectorSize};

const MINER: u64 = 1000;

/// What a sample holds, where that changes the work of proving it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Contents {
    /// A sector full of data, or a full partition of sectors.
    #[default]
    Full,
    /// A PoRep of a sector without data, whose tree D is that of zeros.
    EmptySector,
    /// A WindowPoSt partition of so many sectors.
    Sectors(usize),
}

/// A valid request for `circuit`, formed as Curio forms it, from miner 1000.
///
/// The same seed gives the same request, and different seeds give different sectors. A WindowPoSt fills
/// its partition; a PoRep is interactive, since the other variants can only be had by sealing.
pub fn sample(circuit: CircuitId, seed: u64) -> Result<Request, RequestError> {
    sample_with(circuit, seed, Contents::Full)
}

/// Like [`sample`], with other contents. It fails if the circuit cannot have them.
pub fn sample_with(circuit: CircuitId, seed: u64, contents: Contents) -> Result<Request, RequestError> {
    check(circuit, contents)?;
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(circuit.kind() as u64 * 256 + circuit.size() as u64);
    let sector = seed % (1 << 32) + 1;
    let common = Request {
        proof_kind: Some(circuit.kind()),
        sector_size: circuit.size().bytes(),
        registered_proof: circuit.registered_proof(),
        miner_id: MINER,
        ..Request::default()
    };
    match circuit.kind() {
        Kind::PoRep => porep_request(common, sector, contents, &mut rng),
        Kind::Snap => snap_request(common, sector, circuit.size(), &mut rng),
        Kind::WindowPost | Kind::WinningPost => post_request(common, sector, contents, &mut rng),
    }
    .map_err(|error| RequestError::new(format_args!("cannot make a {circuit} request: {error:#}")))
}

fn check(circuit: CircuitId, contents: Contents) -> Result<(), RequestError> {
    match contents {
        Contents::Full => {}
        Contents::EmptySector => {
            require!(circuit.kind() == Kind::PoRep, "only a PoRep can be of an empty sector, not {circuit}");
        }
        Contents::Sectors(count) => {
            require!(
                circuit.kind() == Kind::WindowPost,
                "only a WindowPoSt has a choice of how many sectors it proves, not {circuit}"
            );
            let most = POST[circuit.registered_proof() as usize].sector_count();
            require!(
                (1..=most).contains(&count),
                "a {circuit} partition holds 1 to {most} sectors, not {count}"
            );
        }
    }
    Ok(())
}

fn porep_request(
    common: Request,
    sector: u64,
    contents: Contents,
    rng: &mut ChaCha8Rng,
) -> anyhow::Result<Request> {
    let proof = SEAL[common.registered_proof as usize];
    Ok(Request {
        request_id: format!("porep-{MINER}-{sector}"),
        priority: Some(Priority::Normal),
        vanilla_proof: porep::commit1_file(
            proof,
            &prover_id(MINER),
            sector,
            contents == Contents::EmptySector,
            rng,
        )?,
        sector_number: sector,
        ..common
    })
}

fn snap_request(
    common: Request,
    sector: u64,
    size: SectorSize,
    rng: &mut ChaCha8Rng,
) -> anyhow::Result<Request> {
    let update = snap::update(size, rng)?;
    Ok(Request {
        request_id: format!("snap-{MINER}-{sector}"),
        priority: Some(Priority::Normal),
        vanilla_proofs: update.vanilla_proofs,
        sector_number: sector,
        comm_r_old: update.comm_r_old.into(),
        comm_r_new: update.comm_r_new.into(),
        comm_d_new: update.comm_d_new.into(),
        ..common
    })
}

fn post_request(
    common: Request,
    first_sector: u64,
    contents: Contents,
    rng: &mut ChaCha8Rng,
) -> anyhow::Result<Request> {
    let config = POST[common.registered_proof as usize].as_v1_config();
    let sectors = if let Contents::Sectors(count) = contents { count } else { config.sector_count };
    let randomness = truncate(rng.r#gen());
    let prefix = randomness[..8].iter();
    let (request_id, priority) = if common.proof_kind == Some(Kind::WindowPost) {
        let list: Vec<String> = prefix.map(u8::to_string).collect();
        (format!("wdpost-{MINER}-0-[{}]", list.join(" ")), Priority::High)
    } else {
        let hex: String = prefix.map(|byte| format!("{byte:02x}")).collect();
        (format!("winpost-{MINER}-{hex}"), Priority::Critical)
    };
    Ok(Request {
        request_id,
        priority: Some(priority),
        vanilla_proofs: post::vanilla_proofs(&config, &randomness, first_sector, sectors, rng)?,
        randomness: randomness.into(),
        ..common
    })
}

/// So many nodes of a sector's data.
fn random_data(nodes: usize, rng: &mut ChaCha8Rng) -> Vec<Node> {
    (0..nodes).map(|_| truncate(rng.r#gen())).collect()
}
