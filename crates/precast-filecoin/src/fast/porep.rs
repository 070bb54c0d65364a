//! The walk of `StackedCircuit`.

use blstrs::Scalar;
use precast_witness::{Run, Witness, WitnessBuilder};
use storage_proofs_core::drgraph::BASE_DEGREE;
use storage_proofs_porep::stacked::{EXP_DEGREE, TOTAL_PARENTS};

use super::merkle::Path;
use super::poseidon::{ARITY_2, ARITY_11, Poseidon};
use super::word::Word;
use super::{Result, open_commitment, push_all, push_public, require_count, scalars, sha256, within};
use crate::SectorSize;
use crate::claim::Claim;
use crate::claim::porep::{PoRep, c1};
use crate::claim::wire::Hash;
use crate::error::require;

/// The witness of partition `k`, however many challenges it has.
pub(crate) fn witness(porep: &PoRep, k: usize) -> Result<Witness> {
    let size = porep.circuit_id().size();
    let challenges = &porep.partitions[k];
    require!(!challenges.is_empty(), "it answers no challenge");
    let (layers, column_hash) = if size.is_production() { (11, &*ARITY_11) } else { (2, &*ARITY_2) };
    let mut builder = WitnessBuilder::default();
    let shared = builder.push_run(|run| Shared::push(run, porep, &challenges[0], column_hash))?;
    builder.push_runs(challenges.len(), 0, &|i, run| {
        within(format_args!("challenge {i}"), || {
            shared.challenge(run, &Challenge::read(&challenges[i], size, layers)?)
        })
    })?;
    Ok(builder.finish())
}

/// The labels of one node in every layer, and their place in the column tree.
struct Column {
    labels: Vec<Scalar>,
    path: Path,
}

/// What the circuit takes from the vanilla proof of one challenge.
struct Challenge {
    node: u64,
    data: Path,
    replica: Path,
    column: Path,
    /// Those in the node's own layer, then those in the layer before.
    parents: Vec<Column>,
}

impl Challenge {
    fn read(challenge: &c1::Challenge, size: SectorSize, layers: usize) -> Result<Self> {
        let c1::Challenge { data, replica, columns, labelings, .. } = challenge;
        require_count("DRG parents", columns.drg_parents.len(), BASE_DEGREE)?;
        require_count("expander parents", columns.exp_parents.len(), EXP_DEGREE)?;
        require_count("labeling proofs", labelings.len(), layers)?;
        let parent = |c1::ColumnOpening { column, opening }: &c1::ColumnOpening| {
            require_count("layers", column.rows.len(), layers)?;
            Ok(Column { labels: scalars(&column.rows), path: Path::read(opening, Hash::Poseidon, size)? })
        };
        let parents = columns.drg_parents.iter().chain(&*columns.exp_parents);
        Ok(Self {
            node: labelings[0].node,
            data: Path::read(data, Hash::Sha256, size)?,
            replica: Path::read(replica, Hash::Poseidon, size)?,
            column: Path::read(&columns.c_x.opening, Hash::Poseidon, size)?,
            parents: parents.map(parent).collect::<Result<_>>()?,
        })
    }
}

/// The variables that every challenge refers back to.
struct Shared {
    replica_id: [Word; 8],
    comm_d: Scalar,
    comm_c: Scalar,
    comm_r_last: Scalar,
    column_hash: &'static Poseidon,
}

impl Shared {
    fn push(
        run: &mut Run,
        porep: &PoRep,
        first: &c1::Challenge,
        column_hash: &'static Poseidon,
    ) -> Result<Self> {
        let replica_id = push_public(run, porep.replica_id.scalar());
        let replica_id = sha256::decompose(run, replica_id);
        let comm_d = push_public(run, porep.comm_d.scalar());
        let comm_r = push_public(run, porep.comm_r.scalar());
        let comm_c = first.columns.c_x.opening.root.scalar();
        let comm_r_last = first.replica.root.scalar();
        push_all(run, &[comm_r_last, comm_c]);
        open_commitment(run, "comm_r", comm_r, [comm_c, comm_r_last])?;
        Ok(Self { replica_id, comm_d, comm_c, comm_r_last, column_hash })
    }

    fn challenge(&self, run: &mut Run, challenge: &Challenge) -> Result<()> {
        let Challenge { node, data, replica, column, parents } = challenge;
        run.push_wide(data.leaf);
        require!(data.open(run, data.leaf) == self.comm_d, "its data does not open to comm_d");
        for (i, parent) in parents.iter().enumerate() {
            push_all(run, &parent.labels);
            let hash = self.column_hash.hash(run, &parent.labels);
            require!(parent.path.open(run, hash) == self.comm_c, "parent {i} does not open to comm_c");
        }

        run.push_bits(*node, 64);
        run.push_input((*node).into());
        let layers = parents[0].labels.len();
        let labels: Vec<_> = (0..layers).map(|layer| self.label(run, challenge, layer)).collect();

        let encoded = run.push_wide(labels[layers - 1] + data.leaf);
        require!(
            replica.open(run, encoded) == self.comm_r_last,
            "its encoded data does not open to comm_r_last"
        );
        let hash = self.column_hash.hash(run, &labels);
        require!(column.open(run, hash) == self.comm_c, "its labels do not open to comm_c");
        Ok(())
    }

    /// The challenged node's label in `layer`, counted from zero.
    fn label(&self, run: &mut Run, challenge: &Challenge, layer: usize) -> Scalar {
        let (drg, expander) = challenge.parents.split_at(BASE_DEGREE);
        let same_layer = drg.iter().map(|parent| parent.labels[layer]);
        let layer_before = expander.iter().filter_map(|parent| Some(parent.labels[layer.checked_sub(1)?]));
        let parents: Vec<_> =
            same_layer.chain(layer_before).map(|label| sha256::decompose(run, label)).collect();

        let mut position = [Word::constant(0); 8];
        position[0] = Word::constant(layer as u32 + 1);
        position[1] = Word::new((challenge.node >> 32) as u32, u32::MAX);
        position[2] = Word::new(challenge.node as u32, u32::MAX);
        let mut message = vec![self.replica_id, position];
        message.extend(parents.iter().cycle().take(TOTAL_PARENTS));
        sha256::hash(run, message.as_flattened())
    }
}
