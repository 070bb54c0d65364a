//! The known-answer test that each device passes before it gets work.

use std::sync::Arc;

use bellpepper_core::boolean::AllocatedBit;
use bellpepper_core::num::AllocatedNum;
use bellpepper_core::{Circuit, ConstraintSystem, SynthesisError};
use blstrs::Scalar;
use precast_groth16::{
    Assignment, Backend, CpuBackend, CpuFixedBase, DevelopmentSrs, KeyClass, ProverError, ProvingKey, Sums,
};
use precast_srs::MemorySrs;

use crate::EngineError;

/// Exposes a number and a high power of it, and holds its low bits: both kinds of value, in every matrix.
pub(crate) struct Powers(pub(crate) u64);

impl Circuit<Scalar> for Powers {
    fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        for bit in 0..16 {
            AllocatedBit::alloc(&mut *cs, Some(self.0 >> bit & 1 == 1))?;
        }
        let mut power = AllocatedNum::alloc(&mut *cs, || Ok(Scalar::from(self.0)))?;
        power.inputize(&mut *cs)?;
        for _ in 0..12 {
            power = power.square(&mut *cs)?;
        }
        power.inputize(cs)
    }
}

/// Development parameters for [`Powers`].
pub(crate) fn powers_key(seed: u8) -> Result<ProvingKey, EngineError> {
    let pce = Arc::new(precast_pce::record(Powers(0)).map_err(internal)?);
    let srs = DevelopmentSrs::new(&pce, [seed; 32], Arc::new(CpuFixedBase::new())).map_err(internal)?;
    ProvingKey::new(pce, Arc::new(MemorySrs::copy_of(&srs).map_err(internal)?)).map_err(internal)
}

fn internal(error: impl std::fmt::Display) -> EngineError {
    EngineError::Internal(format!("cannot prepare the devices' known-answer test: {error}"))
}

/// A small batch with the CPU backend's sums for it.
pub(crate) struct SelfTest {
    key: ProvingKey,
    batch: Vec<Assignment>,
    expected: Vec<Sums>,
}

impl SelfTest {
    pub(crate) fn new() -> Result<Self, EngineError> {
        let witnesses = [0xA5C3, 0x1F0E].map(|x| precast_witness::generate(Powers(x)).map(Assignment::new));
        let batch = witnesses.into_iter().collect::<Result<_, _>>().map_err(internal)?;
        let mut test = Self { key: powers_key(1)?, batch, expected: Vec::new() };
        test.expected = test.sums(&mut CpuBackend::new()).map_err(internal)?;
        Ok(test)
    }

    fn sums(&self, backend: &mut dyn Backend) -> Result<Vec<Sums>, ProverError> {
        let key = backend.load(&self.key, KeyClass::Shared)?;
        let outcome = precast_groth16::run(backend, key, self.batch.clone());
        backend.unload(key);
        Ok(outcome?.sums)
    }

    /// Says why the backend fails, if it does.
    pub(crate) fn run(&self, backend: &mut dyn Backend) -> Result<(), String> {
        match self.sums(backend) {
            Ok(sums) if sums == self.expected => Ok(()),
            Ok(_) => Err("it gave a wrong result in the known-answer test".into()),
            Err(error) => Err(format!("it failed the known-answer test: {error}")),
        }
    }
}
