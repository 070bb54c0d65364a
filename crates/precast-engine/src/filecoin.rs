//! Filecoin's requests, circuits and parameter folder as the engine's [`Source`].

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use blstrs::Scalar;
use precast_filecoin::{
    CircuitId, Kind, ParamsDir, Provenance, Request, Statement, Verifier, development_setup, sample,
};
use precast_groth16::{Assignment, Backend, FixedBase, ProvingKey};
use precast_pce::{Cache, Pce, Shape};
use precast_srs::Srs;
use storage_proofs_core::parameter_cache::get_parameter_data;

use crate::lagrange::LagrangeKeys;
use crate::scheduler::Footprint;
use crate::source::{Key, ProofBytes, Source, Stored, Task};
use crate::stamp::Stamp;
use crate::{Config, EngineError, PceLoad, Refusal};

pub(crate) struct Filecoin {
    params: ParamsDir,
    cache: Option<Cache>,
    use_pce: bool,
    use_lagrange: bool,
    /// Whether every device completes outlines.
    use_outlines: bool,
    lagrange_keys: Option<LagrangeKeys>,
    /// Makes development parameters in place of the folder's.
    generator: Option<Arc<dyn FixedBase>>,
}

/// The PoSt circuits that are not among `present` although another circuit of their sector size is, each with
/// a sentence for the operator.
pub fn missing_posts(present: &[CircuitId]) -> Vec<(CircuitId, String)> {
    let is_missing = |circuit: &CircuitId| {
        !present.contains(circuit) && present.iter().any(|other| other.size() == circuit.size())
    };
    let problem = |circuit: CircuitId| {
        let cost = match circuit.kind() {
            Kind::WindowPost => "deadline",
            Kind::WinningPost => "block",
            _ => return None,
        };
        let remedy = format!("run `precast params fetch {circuit}`");
        Some((circuit, format!("there are no {circuit} parameters, which would cost a {cost}; {remedy}")))
    };
    CircuitId::all().filter(is_missing).filter_map(problem).collect()
}

fn bad_parameters(error: impl ToString) -> EngineError {
    EngineError::Parameters(error.to_string())
}

fn internal(error: impl ToString) -> EngineError {
    EngineError::Internal(error.to_string())
}

impl Filecoin {
    pub(crate) fn new(
        config: &Config,
        params: ParamsDir,
        generator: Option<Arc<dyn FixedBase>>,
        backends: &[Box<dyn Backend>],
    ) -> Self {
        let (use_pce, use_lagrange) = (config.use_pce, config.use_pce && config.use_lagrange);
        let lagrange_keys = config.cache_dir.clone().filter(|_| use_lagrange).map(LagrangeKeys::new);
        Self {
            params,
            cache: config.cache_dir.as_ref().map(Cache::new),
            use_pce,
            use_lagrange,
            use_outlines: use_pce && backends.iter().all(|backend| backend.completes_outlines()),
            lagrange_keys,
            generator,
        }
    }

    fn pce(&self, circuit: CircuitId) -> Result<(Arc<Pce>, PceLoad), EngineError> {
        let (start, mut recorded) = (Instant::now(), false);
        let mut record = || {
            tracing::info!(%circuit, "recording the circuit");
            recorded = true;
            circuit.record().map_err(internal)
        };
        let pce = match &self.cache {
            Some(cache) => cache.get_or_record(&circuit.identifier(), record)?,
            None => record()?,
        };
        let load = PceLoad { recorded, elapsed: start.elapsed(), bytes: pce.size_in_bytes() as u64 };
        Ok((Arc::new(pce), load))
    }

    /// The circuit's shape without its PCE, from the synthesis of a sample.
    fn shape(&self, circuit: CircuitId) -> Result<Arc<Shape>, EngineError> {
        let statement = Statement::new(&self.sample(circuit)?).map_err(internal)?;
        Ok(Arc::new(statement.synthesize(0).map_err(internal)?.0))
    }

    fn generate(&self, circuit: CircuitId, fixed_base: Arc<dyn FixedBase>) -> Result<Key, EngineError> {
        let pce = self.pce(circuit)?;
        let srs = Arc::new(development_setup(circuit, &pce.0, fixed_base).map_err(bad_parameters)?);
        self.params.write_vk(circuit, srs.verifying_key()).map_err(bad_parameters)?;
        let mut key = self.key(
            circuit,
            Some(pce),
            (srs.clone(), Verifier::new(srs.verifying_key().clone())),
            Provenance::Development,
        )?;
        if self.use_lagrange {
            let lagrange =
                srs.lagrange_key_with(&circuit.lagrange_hints(key.proving.shape())).map_err(internal)?;
            key.proving = key.proving.with_lagrange(lagrange).map_err(internal)?;
        }
        Ok(key)
    }

    fn key(
        &self,
        circuit: CircuitId,
        pce: Option<(Arc<Pce>, PceLoad)>,
        (srs, verifier): (Arc<dyn Srs>, Verifier),
        provenance: Provenance,
    ) -> Result<Key, EngineError> {
        let (pce, load) = pce.filter(|_| self.use_pce).unzip();
        let proving = match pce {
            Some(pce) => ProvingKey::new(pce, srs),
            None => ProvingKey::without_pce(self.shape(circuit)?, srs),
        };
        let verify = Box::new(move |inputs: &[Scalar], proof: &ProofBytes| verifier.verify(inputs, proof));
        Ok(Key {
            proving: proving.map_err(bad_parameters)?,
            verify,
            pce: load,
            provenance,
            lagrange_fault: None,
        })
    }
}

impl Source for Filecoin {
    fn parse(&self, request: &Request) -> Result<Arc<dyn Task>, Refusal> {
        self.adopt(Statement::parse(request)?)
    }

    fn adopt(&self, statement: Statement) -> Result<Arc<dyn Task>, Refusal> {
        statement.check_finish(&self.params).map_err(bad_parameters)?;
        Ok(Arc::new(Claim {
            statement,
            params: self.params.clone(),
            use_pce: self.use_pce,
            use_outlines: self.use_outlines,
        }))
    }

    fn check(&self, circuit: CircuitId) -> Result<(), EngineError> {
        match self.generator {
            Some(_) => self.params.check_generate(circuit),
            None => self.params.check(circuit).map(drop),
        }
        .map_err(bad_parameters)
    }

    fn folder(&self) -> &Path {
        self.params.path()
    }

    fn stamp(&self, circuit: CircuitId) -> Stamp {
        if self.generator.is_some() {
            return Stamp::default();
        }
        let lagrange_keys = self.lagrange_keys.iter().flat_map(|keys| keys.files(circuit));
        Stamp::of(
            [self.params.params_path(circuit), self.params.vk_path(circuit)].into_iter().chain(lagrange_keys),
        )
    }

    fn inspect(&self, circuit: CircuitId) -> Result<Option<Stored>, EngineError> {
        if self.generator.is_some() {
            return Ok(Some(Stored {
                provenance: Provenance::Development,
                has_lagrange_key: self.use_lagrange,
            }));
        }
        // A `.vk` alone is no fault: Lotus fetches those of every size.
        if self.params.params_path(circuit).symlink_metadata().is_err() {
            return Ok(None);
        }
        let (_, verifier) = self.params.open(circuit).map_err(bad_parameters)?;
        Ok(Some(Stored {
            provenance: self.params.check(circuit).map_err(bad_parameters)?,
            has_lagrange_key: self
                .lagrange_keys
                .as_ref()
                .is_some_and(|keys| keys.opens(circuit, verifier.key())),
        }))
    }

    fn footprint(&self, circuit: CircuitId) -> Footprint {
        let large = circuit.kind() != Kind::WinningPost && circuit.size().is_production();
        if !self.use_pce {
            // The key is then only the densities, at under a byte for each variable.
            let witness = circuit.synthesis_bytes();
            return Footprint { load: witness, key: witness / 96, witness };
        }
        let (load, key) = if large { (2 << 30, 256 << 20) } else { (64 << 20, 8 << 20) };
        let witness = circuit.outline_bytes().filter(|_| self.use_outlines);
        Footprint { load, key, witness: witness.unwrap_or_else(|| circuit.witness_bytes()) }
    }

    fn load(&self, circuit: CircuitId) -> Result<Key, EngineError> {
        if let Some(fixed_base) = &self.generator {
            return self.generate(circuit, fixed_base.clone());
        }
        // Bad parameters are found before minutes go into recording.
        let (file, verifier) = self.params.open(circuit).map_err(bad_parameters)?;
        let provenance = self.params.check(circuit).map_err(bad_parameters)?;
        if provenance != Provenance::Official {
            tracing::warn!(%circuit, "using {provenance} parameters: the network rejects their proofs");
        }
        let pce = self.use_pce.then(|| self.pce(circuit)).transpose()?;
        let mut key = self.key(circuit, pce, (Arc::new(file), verifier), provenance)?;
        if let Some(keys) = &self.lagrange_keys {
            match keys.attach(circuit, &key.proving) {
                Ok(Some(with_lagrange)) => key.proving = with_lagrange,
                Ok(None) => {}
                Err(fault) => {
                    tracing::warn!(%circuit, "proving without the Lagrange key: {fault}");
                    key.lagrange_fault = Some(fault);
                }
            }
        }
        Ok(key)
    }

    fn audit(&self, circuit: CircuitId) -> Result<bool, EngineError> {
        self.lagrange_keys.iter().try_for_each(|keys| keys.audit(circuit)).map_err(bad_parameters)?;
        if self.params.check_vk(circuit).map_err(bad_parameters)? != Provenance::Official {
            return Ok(false);
        }
        let identifier = circuit.identifier();
        let Some(official) = get_parameter_data(&identifier) else { return Ok(false) };
        let path = self.params.params_path(circuit);
        let digest = precast_srs::digest(&path, &|_, _| {}).map_err(bad_parameters)?;
        if digest == official.digest {
            return Ok(true);
        }
        Err(EngineError::Parameters(format!(
            "{path:?} is damaged: its digest is {digest}, not {}; run `precast params fetch --replace {circuit}`",
            official.digest
        )))
    }

    fn sample(&self, circuit: CircuitId) -> Result<Request, EngineError> {
        sample(circuit, 0).map_err(internal)
    }
}

struct Claim {
    statement: Statement,
    params: ParamsDir,
    use_pce: bool,
    use_outlines: bool,
}

impl Task for Claim {
    fn circuit(&self) -> CircuitId {
        self.statement.circuit()
    }

    fn partitions(&self) -> usize {
        self.statement.partitions()
    }

    fn assignment(&self, partition: usize) -> Result<Assignment, String> {
        if self.use_outlines
            && let Some(outline) = self.statement.outline(partition).map_err(|error| error.to_string())?
        {
            return Ok(Assignment::outlined(outline));
        }
        let assignment = if self.use_pce {
            self.statement.witness(partition).map(Assignment::new)
        } else {
            self.statement
                .synthesize(partition)
                .map(|(_, witness, rows)| Assignment::with_rows(witness, rows))
        };
        assignment.map_err(|error| error.to_string())
    }

    fn public_inputs(&self, partition: usize) -> Vec<Scalar> {
        self.statement.public_inputs(partition)
    }

    /// What parsing leaves out of a PoSt costs as much as its witness, which finds the same faults.
    fn needs_check(&self) -> bool {
        matches!(self.circuit().kind(), Kind::PoRep | Kind::Snap)
    }

    fn diagnose(&self) -> Result<(), Refusal> {
        Ok(self.statement.diagnose()?)
    }

    fn finish(&self, proofs: &[ProofBytes]) -> Result<Vec<u8>, EngineError> {
        self.statement.finish(proofs, &self.params).map_err(bad_parameters)
    }
}
