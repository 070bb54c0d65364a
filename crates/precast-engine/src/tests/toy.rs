//! A source whose every circuit is [`Powers`], and whose requests can misbehave.

use std::sync::{Arc, LazyLock, Mutex};

use blstrs::Scalar;
use ff::Field;
use precast_filecoin::{CircuitId, Kind, Request, SectorSize, Verifier};
use precast_groth16::{Assignment, ProvingKey};
use precast_srs::{MemorySrs, Query};
use precast_witness::WitnessBuilder;

use super::Gate;
use crate::scheduler::Footprint;
use crate::self_test::{Powers, powers_key};
use crate::source::{Key, ProofBytes, Source, Task};
use crate::{EngineError, Refusal};

static KEY: LazyLock<(ProvingKey, Verifier)> = LazyLock::new(|| {
    let key = powers_key(7).unwrap();
    let verifier = Verifier::new(key.srs().verifying_key().clone());
    (key, verifier)
});

pub(super) fn circuit(kind: Kind) -> CircuitId {
    CircuitId::new(kind, SectorSize::KiB2)
}

/// Partition `k` proves the powers of `100 * sector + k`.
pub(super) fn request(kind: Kind, sector: u64, partitions: u32) -> Request {
    Request {
        request_id: format!("{}-{sector}", kind.name()),
        proof_kind: Some(kind),
        sector_number: sector,
        partition_index: partitions,
        ..Request::default()
    }
}

/// A request whose last partition misbehaves in the named way.
pub(super) fn tricky(trick: &str, request: Request) -> Request {
    Request { vanilla_proof: trick.into(), ..request }
}

pub(super) fn proves(request: &Request, answer: &[u8]) -> bool {
    let (proofs, rest) = answer.as_chunks();
    let mut proofs = proofs.iter().enumerate();
    (proofs.len(), rest.len()) == (request.partition_index as usize, 0)
        && proofs.all(|(k, proof)| KEY.1.verify(&inputs(request, k), proof))
}

fn inputs(request: &Request, partition: usize) -> Vec<Scalar> {
    let base = Scalar::from(100 * request.sector_number + partition as u64);
    vec![base, base.pow_vartime([1 << 12])]
}

#[derive(Default)]
pub(super) struct Toy {
    pub(super) missing: Mutex<Option<Kind>>,
    pub(super) damaged: Mutex<bool>,
    pub(super) has_digest: Mutex<bool>,
    pub(super) load_panics: Mutex<bool>,
    /// The loading of this kind, and requests with the trick `slow` or `slow STAGE`, wait at the gate.
    pub(super) slow_load: Mutex<Option<Kind>>,
    pub(super) gate: Gate,
}

impl Source for Arc<Toy> {
    fn parse(&self, request: &Request) -> Result<Arc<dyn Task>, Refusal> {
        match &request.vanilla_proof[..] {
            b"malformed" => return Err(EngineError::BadInput("malformed".into()).into()),
            b"panic in parse" => panic!("scripted"),
            b"slow parse" => self.gate.pass(),
            _ => {}
        }
        Ok(Arc::new(ToyTask(request.clone(), self.gate.clone())))
    }

    fn check(&self, circuit: CircuitId) -> Result<(), EngineError> {
        match *self.missing.lock().unwrap() == Some(circuit.kind()) || circuit.size() != SectorSize::KiB2 {
            true => Err(EngineError::Parameters(format!("{circuit} is missing"))),
            false => Ok(()),
        }
    }

    fn footprint(&self, _: CircuitId) -> Footprint {
        Footprint { load: 1 << 20, key: 1 << 16, witness: 1 << 12 }
    }

    fn load(&self, circuit: CircuitId) -> Result<Key, EngineError> {
        let (slow, panics) = (*self.slow_load.lock().unwrap(), *self.load_panics.lock().unwrap());
        assert!(!panics, "scripted");
        if slow == Some(circuit.kind()) {
            self.gate.pass();
        }
        let mut srs = MemorySrs::copy_of(&**KEY.0.srs()).unwrap();
        if *self.damaged.lock().unwrap() {
            srs.bytes_mut(Query::H).copy_within(96..192, 0);
        }
        let proving = ProvingKey::new(KEY.0.pce().unwrap().clone(), Arc::new(srs)).unwrap();
        Ok(Key { proving, verify: Box::new(|inputs, proof| KEY.1.verify(inputs, proof)), pce: None })
    }

    fn audit(&self, _: CircuitId) -> Result<bool, EngineError> {
        match (*self.has_digest.lock().unwrap(), *self.damaged.lock().unwrap()) {
            (true, true) => Err(EngineError::Parameters("toy.params has another digest".into())),
            (known, _) => Ok(known),
        }
    }

    fn sample(&self, circuit: CircuitId) -> Result<Request, EngineError> {
        Ok(request(circuit.kind(), 1, 1))
    }
}

struct ToyTask(Request, Gate);

impl ToyTask {
    fn trick(&self, partition: usize) -> &[u8] {
        if partition + 1 == self.partitions() { &self.0.vanilla_proof } else { b"" }
    }
}

impl Task for ToyTask {
    fn circuit(&self) -> CircuitId {
        circuit(self.0.proof_kind.unwrap())
    }

    fn partitions(&self) -> usize {
        self.0.partition_index as usize
    }

    fn assignment(&self, partition: usize) -> Result<Assignment, EngineError> {
        let trick = self.trick(partition);
        let base = 100 * self.0.sector_number + partition as u64 + u64::from(trick == b"other inputs");
        let witness = precast_witness::generate(Powers(base)).unwrap();
        let mut forged = WitnessBuilder::default();
        witness.inputs()[1..].iter().for_each(|&input| _ = forged.push_input(input));
        match trick {
            b"panic in witness" => panic!("scripted"),
            b"slow" => self.1.pass(),
            b"short" => return Ok(Assignment::new(forged.finish())),
            b"unsatisfied" | b"diagnosed" => {
                (0..witness.aux_len()).for_each(|_| _ = forged.push(Scalar::from(2)));
                return Ok(Assignment::new(forged.finish()));
            }
            _ => {}
        }
        Ok(Assignment::new(witness))
    }

    fn public_inputs(&self, partition: usize) -> Vec<Scalar> {
        assert!(self.trick(partition) != b"panic in verify", "scripted");
        if self.trick(partition) == b"slow verify" {
            self.1.pass();
        }
        inputs(&self.0, partition)
    }

    fn diagnose(&self) -> Option<String> {
        (self.0.vanilla_proof == b"diagnosed").then(|| "sector 4021 is damaged".into())
    }

    fn finish(&self, proofs: &[ProofBytes]) -> Result<Vec<u8>, EngineError> {
        assert!(self.0.vanilla_proof != b"panic in finish", "scripted");
        Ok(proofs.concat())
    }
}
