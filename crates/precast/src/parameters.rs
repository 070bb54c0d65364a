//! A circuit's Groth16 parameters.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use precast_groth16::{CpuFixedBase, DevelopmentSrs, Verifier};
use precast_srs::{MemorySrs, ParamsFile, Srs};

use crate::{CompiledCircuit, Error, Proof, Scalar};

/// The proving and verifying keys of one circuit. Cheap to clone.
#[derive(Clone)]
pub struct Parameters {
    pub(crate) srs: Arc<dyn Srs>,
    verifier: Arc<Verifier>,
}

impl Parameters {
    /// Opens a file in bellman's and bellperson's format. Its points are read as proofs need them, and
    /// whatever follows them, such as a ceremony's transcript, is ignored.
    ///
    /// ```
    /// use precast::{Error, Parameters, SrsError};
    ///
    /// let error = Parameters::open("no-such-file.params").unwrap_err();
    /// assert!(matches!(error, Error::Parameters(SrsError::Read { .. })));
    /// ```
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self::of(ParamsFile::open(path)?))
    }

    /// Computes parameters in memory from a secret that is public, so **anybody can forge proofs** for
    /// them. For tests and examples.
    pub fn insecure(circuit: &CompiledCircuit) -> Result<Self, Error> {
        let computed = DevelopmentSrs::new(&circuit.0, [0; 32], Arc::new(CpuFixedBase::new()))?;
        Ok(Self::of(MemorySrs::copy_of(&computed)?))
    }

    /// Whether bellperson's verifier accepts `proof` for the public `inputs`, without the constant one.
    pub fn verify(&self, inputs: &[Scalar], proof: &Proof) -> bool {
        self.verifier.verify(inputs, &proof.to_bytes())
    }

    fn of(srs: impl Srs + 'static) -> Self {
        Self { verifier: Arc::new(Verifier::new(srs.verifying_key().clone())), srs: Arc::new(srs) }
    }
}

impl fmt::Debug for Parameters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Parameters").field("name", &self.srs.name()).finish_non_exhaustive()
    }
}
