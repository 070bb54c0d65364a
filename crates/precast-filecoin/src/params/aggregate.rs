//! SnarkPack aggregation, which turns the partitions of a non-interactive PoRep into its one proof.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use bellperson::groth16::aggregate::{
    AggregateVersion, GenericSRS, aggregate_proofs, setup_fake_srs, verify_aggregate_proof,
};
use bellperson::groth16::{Proof, prepare_verifying_key};
use blstrs::{Bls12, Scalar};
use rand::SeedableRng;
use rand::rngs::OsRng;
use rand_chacha::ChaCha20Rng;
use storage_proofs_core::parameter_cache::get_srs_parameter_data_from_id;

use super::{ParamsDir, ParamsError, Provenance, at};
use crate::{CircuitId, PROOF_BYTES, Verifier};

/// One file serves every sector size.
const NAME: &str = "v28-fil-inner-product-v1.srs";
/// The 126 partitions of a production sector, padded.
const MAX_PROOFS: usize = 128;

impl ParamsDir {
    /// The inner-product SRS, which aggregation needs.
    pub fn aggregation_path(&self) -> PathBuf {
        self.path.join(NAME)
    }

    /// Applies the folder's rule to the inner-product SRS. The official one is 300 MB, and is digested.
    pub fn check_aggregation(&self, circuit: CircuitId) -> Result<Provenance, ParamsError> {
        self.provenance(circuit, &self.aggregation_path(), get_srs_parameter_data_from_id(NAME))
    }

    /// Aggregates the proofs as the stock `seal_commit_phase2` does, and verifies the result.
    pub(crate) fn aggregate(
        &self,
        circuit: CircuitId,
        proofs: &[[u8; PROOF_BYTES]],
        mut inputs: Vec<Vec<Scalar>>,
        transcript: &[u8],
    ) -> Result<Vec<u8>, ParamsError> {
        self.check_aggregation(circuit)?;
        let (path, verifier) = (self.aggregation_path(), self.verifier(circuit)?);
        // Both lists are padded to a power of two with their last item.
        let (mut proofs, count) = (proofs.to_vec(), proofs.len().next_power_of_two());
        proofs.resize(count, proofs[proofs.len() - 1]);
        inputs.resize(count, inputs[inputs.len() - 1].clone());
        let srs = read_powers(&path, 2 * count).map_err(at(&path))?;
        aggregate(&srs, &verifier, &proofs, &inputs, transcript)
            .map_err(|error| ParamsError::Aggregation { path, reason: error.to_string() })
    }
}

fn aggregate(
    srs: &GenericSRS<Bls12>,
    verifier: &Verifier,
    proofs: &[[u8; PROOF_BYTES]],
    inputs: &[Vec<Scalar>],
    transcript: &[u8],
) -> anyhow::Result<Vec<u8>> {
    let (prover_srs, verifier_srs) = srs.specialize(proofs.len());
    let proofs = Proof::read_many(proofs.as_flattened(), proofs.len())?;
    let aggregate = aggregate_proofs(&prover_srs, transcript, &proofs, AggregateVersion::V2)?;
    let key = prepare_verifying_key(&verifier.stock_key(verifier.key().ic.clone()));
    let valid = verify_aggregate_proof(
        &verifier_srs,
        &key,
        OsRng,
        inputs,
        &aggregate,
        transcript,
        AggregateVersion::V2,
    )?;
    anyhow::ensure!(valid, "the aggregate does not verify");
    let mut bytes = Vec::new();
    aggregate.write(&mut bytes)?;
    Ok(bytes)
}

/// Reads the first `count` points of each of the file's four lists, of a million each in the official one.
fn read_powers(path: &Path, count: usize) -> io::Result<GenericSRS<Bls12>> {
    let mut file = File::open(path)?;
    let mut short = Vec::new();
    for point_bytes in [48, 48, 96, 96] {
        let mut length = [0; 4];
        file.read_exact(&mut length)?;
        let rest = (u32::from_be_bytes(length) as usize).checked_sub(count);
        let rest = rest.ok_or_else(|| io::Error::other(format!("it has fewer than {count} powers")))?;
        let mut points = vec![0; count * point_bytes];
        file.read_exact(&mut points)?;
        file.seek_relative((rest * point_bytes) as i64)?;
        short.extend((count as u32).to_be_bytes());
        short.extend(points);
    }
    GenericSRS::read(&mut &short[..])
}

/// An inner-product SRS from a public trapdoor, in the stock file's format.
pub(super) fn development_srs() -> Vec<u8> {
    let mut rng = ChaCha20Rng::from_seed(super::develop::seed(NAME));
    let mut bytes = Vec::new();
    setup_fake_srs::<Bls12, _>(&mut rng, MAX_PROOFS).write(&mut bytes).expect("memory takes every write");
    bytes
}
