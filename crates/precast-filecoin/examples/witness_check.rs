//! Times the fast witnesses of a sampled request, and holds them to the general path value for value.
//!
//! Exits with 1 if a value differs or something fails, and with 2 on a usage error.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use bellpepper_core::Index;
use clap::Parser;
use cpu_time::ProcessTime;
use filecoin_hashers::poseidon::PoseidonHasher;
use filecoin_proofs::{FallbackPoStSectorProof, SectorShapeBase, SectorShapeSub8, SectorShapeTop2};
use precast_filecoin::{CircuitId, Kind, Request, SectorSize, Statement, sample};
use precast_witness::Witness;
use rayon::prelude::*;
use storage_proofs_core::merkle::MerkleTreeTrait;
use storage_proofs_post::fallback::{PublicSector, Sector};

/// Times the fast witnesses of a sampled request and compares them with the general path's.
#[derive(Parser)]
struct Args {
    /// A circuit, such as porep-32g.
    circuit: CircuitId,
    /// Chooses the request.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Compares only the first K partitions; 0 only times.
    #[arg(long, value_name = "K")]
    partitions: Option<usize>,
}

fn main() -> Result<()> {
    let Args { circuit, seed, partitions } = Args::parse();
    let request = sample(circuit, seed)?;
    println!("{circuit}, seed {seed}, {} threads", rayon::current_num_threads());
    let statement = timed("parse and check", || Statement::new(&request))?;
    let all = statement.partitions();

    // The first witness of a process also pays for Poseidon's tables.
    timed("first witness", || statement.witness(0))?;
    let fast = || (0..all).into_par_iter().map(|k| statement.witness(k)).collect::<Result<Vec<_>, _>>();
    let witnesses = timed(&format!("fast path, {all} partitions"), fast)?;
    let aux = witnesses[0].aux_len();
    let wide = witnesses[0].wide().count();
    let bytes = witnesses[0].size_in_bytes();
    println!("one witness: {aux} auxiliary variables, {wide} of them wide, {bytes} bytes");

    let count = partitions.map_or(all, |count| count.min(all));
    if count > 0 {
        let compare = |k: usize| match circuit.kind() {
            Kind::WindowPost => compare_sectors(&witnesses[k], &request, circuit.size()),
            _ => compare_whole(&witnesses[k], &statement.general_witness(k)?),
        };
        let compare = |k: usize| compare(k).with_context(|| format!("partition {k}"));
        timed(&format!("general path, {count} partitions"), || first_error(count, compare))?;
        println!("every value is equal in {count} of {all} partitions");
    }
    Ok(())
}

fn timed<T>(name: &str, work: impl FnOnce() -> T) -> T {
    let wall = Instant::now();
    let cpu = ProcessTime::now();
    let result = work();
    println!(
        "{name}: {:.4} s, {:.4} core-seconds",
        wall.elapsed().as_secs_f64(),
        cpu.elapsed().as_secs_f64()
    );
    result
}

/// Runs `count` checks in parallel and returns the error of the earliest that fails.
fn first_error(count: usize, check: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    (0..count).into_par_iter().with_max_len(1).find_map_first(|i| check(i).err()).map_or(Ok(()), Err)
}

fn value(witness: &Witness, variable: Index) -> Option<blstrs::Scalar> {
    match variable {
        Index::Input(i) => witness.inputs().get(i).copied(),
        Index::Aux(i) => (i < witness.aux_len()).then(|| witness.aux(i)),
    }
}

/// Fails unless variable `at` of the fast witness equals variable `general_at` of the general one.
fn compare_value(fast: &Witness, at: Index, general: &Witness, general_at: Index) -> Result<()> {
    let found = value(fast, at);
    let expected = value(general, general_at);
    ensure!(found == expected, "{at:?} is {found:?} on the fast path and {expected:?} on the general path");
    Ok(())
}

fn compare_whole(fast: &Witness, general: &Witness) -> Result<()> {
    fast.first_difference(general).map_or(Ok(()), |at| compare_value(fast, at, general, at))
}

/// A WindowPoSt is one partition, so its general path goes sector by sector to use every core. A sampled
/// request fills the partition, in the order of the sectors' numbers.
fn compare_sectors(fast: &Witness, request: &Request, size: SectorSize) -> Result<()> {
    let general_sector = match size {
        SectorSize::GiB32 => general_sector::<SectorShapeSub8>,
        SectorSize::GiB64 => general_sector::<SectorShapeTop2>,
        _ => general_sector::<SectorShapeBase>,
    };
    let sectors = request.vanilla_proofs.len();
    first_error(sectors, |sector| {
        let general = general_sector(&request.vanilla_proofs[sector])?;
        let inputs = general.inputs().len() - 1;
        let aux = general.aux_len();
        if (fast.inputs().len() - 1, fast.aux_len()) != (sectors * inputs, sectors * aux) {
            bail!("{fast:?} is not {sectors} times {general:?}");
        }
        let inputs = (1..=inputs).map(|i| (Index::Input(sector * inputs + i), Index::Input(i)));
        let mut pairs = inputs.chain((0..aux).map(|i| (Index::Aux(sector * aux + i), Index::Aux(i))));
        pairs.try_for_each(|(at, general_at)| compare_value(fast, at, &general, general_at))
    })
}

fn general_sector<T: 'static + MerkleTreeTrait<Hasher = PoseidonHasher>>(bytes: &[u8]) -> Result<Witness> {
    let proof: FallbackPoStSectorProof<T> = bincode::deserialize(bytes)?;
    let public = PublicSector { id: proof.sector_id, comm_r: proof.comm_r };
    Ok(precast_witness::generate(&Sector::<T>::circuit(&public, &proof.vanilla_proof.sectors[0])?)?)
}
