//! The walk of `FallbackPoStCircuit`, for WindowPoSt and WinningPoSt.

use precast_witness::{Run, Witness, WitnessBuilder};

use super::merkle::Path;
use super::{Result, open_commitment, push_all, push_public, require_count, within};
use crate::claim::Claim;
use crate::claim::post::{Challenged, Post};
use crate::claim::wire::{Hash, Opening};
use crate::error::require;
use crate::{Kind, SectorSize};

/// The witness of the one partition. The sectors that pad a short WindowPoSt are copied, not computed.
pub(crate) fn witness(post: &Post) -> Result<Witness> {
    let circuit = post.circuit_id();
    let slots = post.params.sector_count;
    let distinct = if circuit.kind() == Kind::WinningPost {
        require_count("challenges", post.sectors[0].openings.paths.len(), slots)?;
        slots
    } else {
        post.sectors.len()
    };
    let mut builder = WitnessBuilder::default();
    builder.push_runs(distinct, slots - distinct, &|slot, run| {
        let (sector, paths) = post.slot(slot);
        within(sector, || {
            require_count("challenges", paths.len(), post.params.challenge_count)?;
            push_sector(run, sector, paths, circuit.size())
        })
    })?;
    Ok(builder.finish())
}

fn push_sector(run: &mut Run, sector: &Challenged, paths: &[Opening], size: SectorSize) -> Result<()> {
    let comm_c = sector.openings.comm_c.scalar();
    let comm_r_last = sector.openings.comm_r_last.scalar();
    push_all(run, &[comm_r_last, comm_c]);
    let comm_r = push_public(run, sector.comm_r.scalar());
    open_commitment(run, "comm_r", comm_r, [comm_c, comm_r_last])?;
    for opening in paths {
        let path = Path::read(opening, Hash::Poseidon, size)?;
        run.push_wide(path.leaf);
        require!(
            path.open(run, path.leaf) == comm_r_last,
            "the Merkle path of node {} does not hash to its root; regenerate it from the sealed sector",
            path.index
        );
    }
    Ok(())
}
