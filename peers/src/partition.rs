//! One real partition, as `precast peers partition` leaves it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use bellperson::groth16::{self, Proof, prepare_verifying_key, verify_proof};
use blstrs::{Bls12, Scalar};
use precast_pce::{Cache, Pce};
use precast_srs::{ParamsFile, Srs};
use precast_witness::{Witness, WitnessBuilder};

const VERSION: u64 = 1;

/// A circuit, its parameters and one witness.
pub struct Partition {
    /// Where the stock parameter file is.
    pub params_path: PathBuf,
    /// That file.
    pub params: ParamsFile,
    /// The circuit.
    pub pce: Pce,
    /// The witness. Its inputs are those that the chain derives.
    pub witness: Witness,
}

impl Partition {
    /// Reads a partition file, and opens the files that it names.
    pub fn open(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).with_context(|| format!("cannot read {path:?}"))?;
        let end = bytes.iter().position(|&byte| byte == b'\n').context("the partition file has no header")?;
        let header: serde_json::Value = serde_json::from_slice(&bytes[..end])?;
        ensure!(header["version"] == VERSION, "{path:?} is not of version {VERSION}");
        let text = |name: &str| header[name].as_str().with_context(|| format!("{path:?} names no {name}"));

        let cache = Cache::new(text("cache")?);
        let pce = cache.get_or_record(text("identifier")?, || Err(anyhow!("the cache lacks the circuit")))?;
        let witness = witness(&pce, &bytes[end + 1..]).with_context(|| format!("{path:?} is damaged"))?;
        let params_path = PathBuf::from(text("params")?);
        Ok(Self { params: ParamsFile::open(&params_path)?, params_path, pce, witness })
    }

    /// The verifying key, in bellperson's type.
    pub fn verifying_key(&self) -> Result<groth16::VerifyingKey<Bls12>> {
        Ok(groth16::VerifyingKey::read(&self.params.verifying_key().to_bytes()[..])?)
    }

    /// Fails unless bellperson's verifier accepts every proof.
    pub fn check(&self, proofs: &[Proof<Bls12>]) -> Result<()> {
        let key = prepare_verifying_key(&self.verifying_key()?);
        for proof in proofs {
            ensure!(verify_proof(&key, proof, &self.witness.inputs()[1..])?, "its proof does not verify");
        }
        Ok(())
    }
}

/// The public inputs; then for every 64 variables a word of bits, a word that marks the wide ones, and those.
fn witness(pce: &Pce, mut bytes: &[u8]) -> Option<Witness> {
    fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
        bytes.split_off(..N)?.try_into().ok()
    }
    let scalar = |bytes: &mut &[u8]| Scalar::from_bytes_le(&take(bytes)?).into_option();
    let (shape, mut builder) = (pce.shape(), WitnessBuilder::default());
    for _ in 1..shape.inputs() {
        builder.push_input(scalar(&mut bytes)?);
    }
    for first in (0..shape.aux()).step_by(64) {
        let (bits, wide) = (u64::from_le_bytes(take(&mut bytes)?), u64::from_le_bytes(take(&mut bytes)?));
        for i in 0..(shape.aux() - first).min(64) {
            match wide >> i & 1 {
                0 => builder.push_bits(bits >> i & 1, 1),
                _ => builder.push_wide(scalar(&mut bytes)?),
            }
        }
    }
    bytes.is_empty().then(|| builder.finish())
}
