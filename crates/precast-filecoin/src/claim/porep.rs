//! PoRep: interactive, synthetic and non-interactive. They differ only in how challenges are drawn.

pub(crate) mod c1;

use bellpepper_core::Circuit;
use blstrs::Scalar;
use filecoin_hashers::poseidon::{PoseidonDomain, PoseidonHasher};
use filecoin_hashers::sha256::{Sha256Domain, Sha256Hasher};
use filecoin_proofs::SectorShapeBase;
use filecoin_proofs_api::RegisteredSealProof;
use sha2::{Digest, Sha256};
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_core::drgraph::{BASE_DEGREE, Graph};
use storage_proofs_porep::stacked::{
    Column, ColumnProof, EXP_DEGREE, EncodingProof, LabelingProof, Proof, PublicInputs, PublicParams,
    ReplicaColumnProof, StackedCompound, TOTAL_PARENTS, Tau, generate_replica_id,
};

use self::c1::{Challenge, ColumnOpening, Columns, Labeling};
use super::wire::{Hash, Node, check_each};
use super::{Claim, Depth, StockCircuit};
use crate::error::require;
use crate::registry::miner_id;
use crate::tree::{Tree, with_tree};
use crate::{CircuitId, RequestError};

/// The graph and the challenges do not depend on the tree's shape, so one shape stands for all.
type Params = PublicParams<SectorShapeBase>;

pub(crate) struct PoRep {
    circuit: CircuitId,
    pub(crate) proof: RegisteredSealProof,
    /// Whether the answer is the aggregate of the partitions' proofs.
    is_aggregated: bool,
    /// Without one, `replica_id` is taken on trust.
    pub(crate) prover_id: Option<[u8; 32]>,
    pub(crate) sector_number: u64,
    pub(crate) comm_r: Node,
    pub(crate) comm_d: Node,
    /// The payload's own. [`Claim::check`] holds it to the one that the chain derives.
    pub(crate) replica_id: Node,
    pub(crate) seed: [u8; 32],
    pub(crate) ticket: [u8; 32],
    pub(crate) partitions: Vec<Vec<Challenge>>,
}

/// The graph, layers and challenges of a seal proof.
pub(crate) fn public_params<T: Tree>(proof: RegisteredSealProof) -> PublicParams<T> {
    filecoin_proofs::parameters::public_params(&proof.as_v1_config()).expect("the proof is registered")
}

impl PoRep {
    /// The stock public inputs, which all partitions share.
    pub(crate) fn public(&self) -> PublicInputs<PoseidonDomain, Sha256Domain> {
        PublicInputs {
            replica_id: self.replica_id.domain(),
            seed: Some(self.seed),
            tau: Some(Tau { comm_d: self.comm_d.domain(), comm_r: self.comm_r.domain() }),
            k: None,
        }
    }

    /// The stock vanilla proof of partition `k`.
    pub(crate) fn vanilla<T: Tree>(&self, k: usize) -> Vec<Proof<T, Sha256Hasher>> {
        let column = |ColumnOpening { column, opening }: &ColumnOpening| {
            ColumnProof::new(column.index, column.rows.domains(), opening.stock())
        };
        let stock = |Challenge { data, replica, columns, labelings, encoding }: &Challenge| Proof {
            comm_d_proofs: data.stock(),
            comm_r_last_proof: replica.stock(),
            replica_column_proofs: ReplicaColumnProof {
                c_x: column(&columns.c_x),
                drg_parents: columns.drg_parents.iter().map(column).collect(),
                exp_parents: columns.exp_parents.iter().map(column).collect(),
            },
            labeling_proofs: labelings.iter().map(Labeling::stock).collect(),
            encoding_proof: EncodingProof::new(
                encoding.layer_index,
                encoding.node,
                encoding.parents.domains(),
            ),
        };
        self.partitions[k].iter().map(stock).collect()
    }

    fn check_public(&self) -> Result<(), RequestError> {
        for (name, value) in [("comm_r", self.comm_r.0), ("comm_d", self.comm_d.0), ("seed", self.seed)] {
            require!(value != [0; 32], "{name} is all zeros");
        }
        let Self { prover_id: Some(prover_id), sector_number, ticket, comm_d, .. } = self else {
            return Ok(());
        };
        let prover = miner_id(prover_id).map_or("this prover_id".into(), |miner| format!("miner {miner}"));
        let porep_id = self.proof.as_v1_config().porep_id;
        let derived =
            generate_replica_id::<PoseidonHasher, _>(prover_id, *sector_number, ticket, comm_d.0, &porep_id);
        require!(
            derived == self.replica_id.domain(),
            "the C1 output was not sealed by {prover} as sector {sector_number} with its ticket and \
             comm_d: its replica_id differs"
        );
        Ok(())
    }

    fn check_partition(&self, params: &Params, k: usize, depth: Depth) -> Result<(), RequestError> {
        let challenges = &self.partitions[k];
        let nodes = self.public().challenges(&params.challenges, self.circuit.size().nodes(), Some(k));
        let found = challenges.len();
        let needed = nodes.len();
        require!(found == needed, "it answers {found} challenges where {} has {needed}", self.circuit);
        let roots = (challenges[0].columns.c_x.opening.root, challenges[0].replica.root);
        require!(Node::comm_r(roots.0, roots.1) == self.comm_r, "it does not open to comm_r");
        check_each(found, &|n| {
            self.check_challenge(params, &challenges[n], nodes[n], roots, depth)
                .map_err(|error| error.within(format_args!("challenge {n}")))
        })
    }

    fn check_challenge(
        &self,
        params: &Params,
        challenge: &Challenge,
        node: usize,
        (comm_c, comm_r_last): (Node, Node),
        depth: Depth,
    ) -> Result<(), RequestError> {
        let Challenge { data, replica, columns, .. } = challenge;
        let size = self.circuit.size();
        let opened = data.position(Hash::Sha256, size).map_err(|error| error.within("data"))?;
        require!(opened == node, "it opens node {opened}, not node {node}; it was made for another seed");
        data.check(Hash::Sha256, size, node, self.comm_d, depth).map_err(|error| error.within("data"))?;
        replica
            .check(Hash::Poseidon, size, node, comm_r_last, depth)
            .map_err(|error| error.within("replica"))?;

        let found = (columns.drg_parents.len(), columns.exp_parents.len());
        require!(
            found == (BASE_DEGREE, EXP_DEGREE),
            "it has {} and {} parents, not 6 and 8",
            found.0,
            found.1
        );
        let mut nodes = [node as u32; 1 + BASE_DEGREE + EXP_DEGREE];
        params.graph.parents(node, &mut nodes[1..]).map_err(RequestError::new)?;
        let all = [&columns.c_x].into_iter().chain(&*columns.drg_parents).chain(&*columns.exp_parents);
        for (column, node) in all.zip(nodes) {
            self.check_column(column, params.num_layers, node, comm_c, depth)
                .map_err(|error| error.within(format_args!("column {node}")))?;
        }
        self.check_labels(challenge, node as u64, depth)
    }

    fn check_column(
        &self,
        opened: &ColumnOpening,
        layers: usize,
        node: u32,
        comm_c: Node,
        depth: Depth,
    ) -> Result<(), RequestError> {
        let ColumnOpening { column, opening } = opened;
        require!(column.rows.len() == layers, "it has {} layers, not {layers}", column.rows.len());
        if depth == Depth::Hashes {
            let stock =
                Column::<PoseidonHasher>::new(node, column.rows.domains()).map_err(RequestError::new)?;
            require!(stock.hash() == opening.leaf.scalar(), "its labels do not hash to its leaf");
        }
        opening.check(Hash::Poseidon, self.circuit.size(), node as usize, comm_c, depth)
    }

    /// The circuit derives each label from the opened columns, so the labeling proofs must repeat them.
    fn check_labels(&self, challenge: &Challenge, node: u64, depth: Depth) -> Result<(), RequestError> {
        let Challenge { data, replica, columns, labelings, encoding } = challenge;
        let labels = &columns.c_x.column.rows;
        require!(
            labelings.len() == labels.len(),
            "it has {} labeling proofs, not {}",
            labelings.len(),
            labels.len()
        );
        let last = labels.len() - 1;
        for (row, labeling) in labelings.iter().enumerate().chain([(last, encoding)]) {
            let layer = row as u32 + 1;
            let hashes_to_label =
                || labeling.stock().verify(&self.replica_id.domain(), &labels[row].domain());
            require!(
                (labeling.layer_index, labeling.node) == (layer, node)
                    && *labeling.parents == columns.parent_labels(row)
                    && (depth == Depth::Layout || hashes_to_label()),
                "the label of layer {layer} does not follow from its parents"
            );
        }
        require!(
            replica.leaf.scalar() == labels[last].scalar() + data.leaf.scalar(),
            "the replica does not encode the data"
        );
        Ok(())
    }
}

impl Columns {
    /// The labels that are hashed into the challenged node's, in layer `row + 1`.
    fn parent_labels(&self, row: usize) -> Vec<Node> {
        let same_layer = self.drg_parents.iter().map(|parent| parent.column.rows[row]);
        let previous = self.exp_parents.iter().filter(|_| row > 0).map(|parent| parent.column.rows[row - 1]);
        same_layer.chain(previous).cycle().take(TOTAL_PARENTS).collect()
    }
}

impl Labeling {
    fn stock(&self) -> LabelingProof<PoseidonHasher> {
        LabelingProof::new(self.layer_index, self.node, self.parents.domains())
    }
}

impl Claim for PoRep {
    fn circuit_id(&self) -> CircuitId {
        self.circuit
    }

    fn check(&self, depth: Depth) -> Result<(), RequestError> {
        self.check_public()?;
        let found = self.partitions.len();
        let needed = usize::from(self.proof.partitions());
        require!(found == needed, "the C1 output has {found} partitions where {:?} has {needed}", self.proof);
        let params = public_params(self.proof);
        check_each(found, &|k| {
            let place = format_args!("sector {}: partition {k}", self.sector_number);
            self.check_partition(&params, k, depth).map_err(|error| error.within(place))
        })
    }

    fn partitions(&self) -> usize {
        self.partitions.len()
    }

    fn public_inputs(&self, k: usize) -> Vec<Scalar> {
        with_tree!(self.circuit.size(), T => {
            let params = public_params::<T>(self.proof);
            StackedCompound::<T, Sha256Hasher>::generate_public_inputs(&self.public(), &params, Some(k))
        })
        .expect("the challenges are inside the sector")
    }

    fn aggregate_transcript(&self) -> Option<[u8; 32]> {
        self.is_aggregated.then(|| Sha256::digest(self.comm_r.0).into())
    }
}

impl StockCircuit for PoRep {
    fn circuit<T: Tree>(&self, k: usize) -> impl Circuit<Scalar> + Send {
        let params = public_params::<T>(self.proof);
        StackedCompound::<T, Sha256Hasher>::circuit(&self.public(), (), &self.vanilla(k), &params, Some(k))
            .expect("the challenges share their roots")
    }
}
