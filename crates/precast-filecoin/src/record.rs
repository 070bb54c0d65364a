//! What is known of a circuit before any request: its matrices, and the size of its witness.

use filecoin_hashers::sha256::Sha256Hasher;
use filecoin_proofs::SectorShapeBase;
use precast_pce::{Pce, PceError, record, record_repeated};
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_porep::stacked::StackedCompound;
use storage_proofs_post::fallback::Sector;
use storage_proofs_update::{EmptySectorUpdateCircuit, PublicParams};

use crate::claim::{porep, post};
use crate::registry::SEAL;
use crate::tree::{Tree, with_tree};
use crate::{CircuitId, Kind};

// Upper bounds on the variables of the stock gadgets. A gadget has about as many constraints.
/// A level of a Poseidon tree, or any other Poseidon hash with what surrounds it.
const POSEIDON: u64 = 560;
/// A level of the SHA-256 tree.
const SHA_LEVEL: u64 = 47_000;
/// A PoRep label: twenty SHA-256 blocks, and the bits of its parents.
const LABEL: u64 = 535_000;

impl CircuitId {
    /// Records the blank stock circuit. This takes minutes for PoRep and SnapDeals at production sizes.
    pub fn record(self) -> Result<Pce, PceError> {
        with_tree!(self.size(), T => self.record_with::<T>())
    }

    fn record_with<T: Tree>(self) -> Result<Pce, PceError> {
        match self.kind() {
            Kind::PoRep => {
                let params = porep::public_params(SEAL[self.registered_proof() as usize]);
                record(StackedCompound::<T, Sha256Hasher>::blank_circuit(&params))
            }
            Kind::Snap => record(EmptySectorUpdateCircuit::<T>::blank(PublicParams::from_sector_size(
                self.size().bytes(),
            ))),
            Kind::WindowPost | Kind::WinningPost => {
                let params = post::public_params(self.registered_proof());
                record_repeated(&Sector::<T>::blank_circuit(&params), params.sector_count)
            }
        }
    }

    /// An upper estimate of the memory that one partition's packed witness takes.
    pub fn witness_bytes(self) -> u64 {
        let (bits, wide) = self.variables();
        // Two bitmaps and a rank index come to less than three bits a variable.
        (bits + wide) * 3 / 8 + wide * 32
    }

    /// The same for its [outline](crate::Statement::outline), if it has one.
    pub fn outline_bytes(self) -> Option<u64> {
        let (bits, wide) = self.variables();
        // Fewer than one wide value in 32 is a seed.
        (self.kind() == Kind::WindowPost).then_some((bits + wide) * 3 / 8 + wide)
    }

    /// An upper estimate of what one partition takes without a PCE: its witness and its three rows.
    pub fn synthesis_bytes(self) -> u64 {
        let (bits, wide) = self.variables();
        self.witness_bytes() + (bits + wide) * 3 * 32
    }

    /// Upper bounds on the variables that are bits, and on the others.
    fn variables(self) -> (u64, u64) {
        let height = u64::from(self.size().nodes().ilog2());
        let path = height.div_ceil(3) * POSEIDON;
        match self.kind() {
            Kind::PoRep => {
                let params = porep::public_params::<SectorShapeBase>(SEAL[self.registered_proof() as usize]);
                let challenges = params.challenges.num_challenges_per_partition() as u64;
                let bits = height * SHA_LEVEL + params.num_layers as u64 * LABEL;
                (challenges * bits, challenges * 16 * (path + 2 * POSEIDON))
            }
            Kind::Snap => {
                let params = PublicParams::from_sector_size(self.size().bytes());
                let challenges = params.challenge_count as u64;
                let apex = params.apex_leaf_count as u64;
                let below = height - (params.partition_bit_len + params.apex_leaf_bit_len) as u64;
                let hashes = challenges * below + apex + params.partition_bit_len as u64;
                (hashes * SHA_LEVEL, challenges * (2 * path + 4 * POSEIDON))
            }
            Kind::WindowPost | Kind::WinningPost => {
                let params = post::public_params(self.registered_proof());
                (0, params.sector_count as u64 * (POSEIDON + params.challenge_count as u64 * path))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use storage_proofs_post::fallback::FallbackPoStCompound;

    use super::*;

    #[test]
    fn one_sector_repeated_is_the_whole_stock_circuit() {
        for name in ["wpost-2k", "wpost-8m", "winning-2k"] {
            let circuit: CircuitId = name.parse().unwrap();
            let params = post::public_params(circuit.registered_proof());
            let whole = record(FallbackPoStCompound::<SectorShapeBase>::blank_circuit(&params)).unwrap();
            let repeated = circuit.record().unwrap();
            assert_eq!(repeated.shape(), whole.shape(), "{name}");

            // Matrices that agree on a random vector are equal, however they are compressed.
            let mut builder = precast_witness::WitnessBuilder::default();
            let mut random = {
                let mut rng = <rand_chacha::ChaCha8Rng as rand::SeedableRng>::seed_from_u64(1);
                move || <blstrs::Scalar as ff::Field>::random(&mut rng)
            };
            (1..whole.shape().inputs()).for_each(|_| _ = builder.push_input(random()));
            (0..whole.shape().aux()).for_each(|_| builder.push_wide(random()));
            let witness = builder.finish();
            assert!(repeated.rows(&witness) == whole.rows(&witness), "{name}");
        }
    }

    #[test]
    fn estimates_bound_the_production_circuits_closely() {
        // The larger of each circuit's constraints and variables, as counted with the stock gadgets.
        for (name, count) in [
            ("porep-32g", 130_278_869),
            ("snap-32g", 81_049_504),
            ("wpost-32g", 126_902_376),
            ("wpost-64g", 129_887_900),
            ("winning-32g", 370_590),
            ("porep-2k", 2_687_921),
        ] {
            let (bits, wide) = name.parse::<CircuitId>().unwrap().variables();
            assert!((count..count * 5 / 4).contains(&(bits + wide)), "{name}: {}", bits + wide);
        }
    }
}
