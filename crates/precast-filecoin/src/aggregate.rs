//! SnarkPack aggregation, which turns the partitions of a non-interactive PoRep into its one proof.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use bellperson::groth16::aggregate::{
    AggregateVersion, GenericSRS, aggregate_proofs, verify_aggregate_proof,
};
use bellperson::groth16::{self, Proof, prepare_verifying_key};
use blstrs::{Bls12, Scalar};
use precast_srs::VerifyingKey;
use rand::rngs::OsRng;

use crate::{PROOF_BYTES, ParamsError};

/// Aggregates the proofs as the stock `seal_commit_phase2` does, and verifies the result. `srs_path` is the
/// inner-product SRS, and `inputs` has each proof's public inputs.
pub(crate) fn aggregate(
    srs_path: &Path,
    key: &VerifyingKey,
    proofs: &[[u8; PROOF_BYTES]],
    mut inputs: Vec<Vec<Scalar>>,
    transcript: &[u8],
) -> Result<Vec<u8>, ParamsError> {
    // Both lists are padded to a power of two with their last item.
    let count = proofs.len().next_power_of_two();
    let mut proofs = proofs.to_vec();
    proofs.resize(count, proofs[proofs.len() - 1]);
    inputs.resize(count, inputs[inputs.len() - 1].clone());
    let path = srs_path.to_owned();
    let srs =
        read_powers(srs_path, 2 * count).map_err(|cause| ParamsError::File { path: path.clone(), cause })?;
    aggregate_padded(&srs, key, &proofs, &inputs, transcript)
        .map_err(|error| ParamsError::Aggregation { path, reason: error.to_string() })
}

fn aggregate_padded(
    srs: &GenericSRS<Bls12>,
    key: &VerifyingKey,
    proofs: &[[u8; PROOF_BYTES]],
    inputs: &[Vec<Scalar>],
    transcript: &[u8],
) -> anyhow::Result<Vec<u8>> {
    let (prover_srs, verifier_srs) = srs.specialize(proofs.len());
    let proofs = Proof::read_many(proofs.as_flattened(), proofs.len())?;
    let aggregate = aggregate_proofs(&prover_srs, transcript, &proofs, AggregateVersion::V2)?;
    let key = prepare_verifying_key(&groth16::VerifyingKey::read(&key.to_bytes()[..])?);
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
