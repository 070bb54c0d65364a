//! A source whose every circuit is [`Powers`], and whose requests can misbehave.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use blstrs::Scalar;
use ff::Field;
use precast_filecoin::{CircuitId, Kind, Provenance, Request, SectorSize, Statement, Verifier};
use precast_groth16::{Assignment, ProvingKey};
use precast_srs::{MemorySrs, Query};
use precast_witness::WitnessBuilder;

use super::Gate;
use crate::scheduler::Footprint;
use crate::self_test::{Powers, powers_key};
use crate::source::{Key, ProofBytes, Source, Stored, Task};
use crate::stamp::Stamp;
use crate::{EngineError, Refusal};

/// The keys of two setups.
static KEYS: [LazyLock<(ProvingKey, Verifier)>; 2] = [LazyLock::new(|| setup(7)), LazyLock::new(|| setup(8))];

fn setup(seed: u8) -> (ProvingKey, Verifier) {
    let key = powers_key(seed).unwrap();
    let verifier = Verifier::new(key.srs().verifying_key().clone());
    (key, verifier)
}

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
    proves_in(Files::Development, request, answer)
}

pub(super) fn proves_in(files: Files, request: &Request, answer: &[u8]) -> bool {
    let (proofs, rest) = answer.as_chunks();
    let mut proofs = proofs.iter().enumerate();
    (proofs.len(), rest.len()) == (request.partition_index as usize, 0)
        && proofs.all(|(k, proof)| files.key().1.verify(&inputs(request, k), proof))
}

fn inputs(request: &Request, partition: usize) -> Vec<Scalar> {
    let base = Scalar::from(100 * request.sector_number + partition as u64);
    vec![base, base.pow_vartime([1 << 12])]
}

/// What the folder holds for every circuit of the smallest size.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Files {
    #[default]
    Development,
    Official,
    Truncated,
    Absent,
}

impl Files {
    fn key(self) -> &'static (ProvingKey, Verifier) {
        &KEYS[usize::from(self == Self::Official)]
    }

    fn provenance(self, circuit: CircuitId) -> Result<Provenance, EngineError> {
        match self {
            Self::Development => Ok(Provenance::Development),
            Self::Official => Ok(Provenance::Official),
            Self::Truncated => Err(EngineError::Parameters("toy.params is truncated".into())),
            Self::Absent => Err(EngineError::Parameters(format!("{circuit} is missing"))),
        }
    }
}

#[derive(Default)]
pub(super) struct Toy {
    pub(super) files: Mutex<Files>,
    pub(super) missing: Mutex<Option<Kind>>,
    pub(super) damaged: Mutex<bool>,
    pub(super) lagrange_fault: Option<String>,
    pub(super) has_digest: Mutex<bool>,
    pub(super) load_panics: Mutex<bool>,
    /// The loading of this kind, and requests with the trick `slow`, `slow STAGE` or a check, wait at the gate.
    pub(super) slow_load: Mutex<Option<Kind>>,
    pub(super) gate: Gate,
}

impl Toy {
    fn files(&self, circuit: CircuitId) -> Files {
        let missing =
            *self.missing.lock().unwrap() == Some(circuit.kind()) || circuit.size() != SectorSize::KiB2;
        if missing { Files::Absent } else { *self.files.lock().unwrap() }
    }
}

impl Source for Arc<Toy> {
    fn parse(&self, request: &Request) -> Result<Arc<dyn Task>, Refusal> {
        match &request.vanilla_proof[..] {
            b"malformed" => return Err(EngineError::BadInput("malformed".into()).into()),
            b"panic in parse" => panic!("scripted"),
            b"slow parse" => self.gate.pass(),
            _ => {}
        }
        Ok(Arc::new(ToyTask(request.clone(), self.gate.clone(), AtomicBool::new(false))))
    }

    fn adopt(&self, _: Statement) -> Result<Arc<dyn Task>, Refusal> {
        Err(EngineError::BadInput("the toy proves no real statement".into()).into())
    }

    fn check(&self, circuit: CircuitId) -> Result<(), EngineError> {
        self.files(circuit).provenance(circuit).map(drop)
    }

    fn folder(&self) -> &Path {
        Path::new("no-such-folder")
    }

    fn stamp(&self, circuit: CircuitId) -> Stamp {
        Stamp(2 * self.files(circuit) as u64 + u64::from(*self.damaged.lock().unwrap()))
    }

    fn inspect(&self, circuit: CircuitId) -> Result<Option<Stored>, EngineError> {
        match self.files(circuit) {
            Files::Absent => Ok(None),
            files => Ok(Some(Stored { provenance: files.provenance(circuit)?, has_lagrange_key: false })),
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
        let files = self.files(circuit);
        let provenance = files.provenance(circuit)?;
        let (key, verifier) = files.key();
        let mut srs = MemorySrs::copy_of(&**key.srs()).unwrap();
        if *self.damaged.lock().unwrap() {
            srs.bytes_mut(Query::H).copy_within(96..192, 0);
        }
        let proving = ProvingKey::new(key.pce().unwrap().clone(), Arc::new(srs)).unwrap();
        let verify = Box::new(|inputs: &[Scalar], proof: &ProofBytes| verifier.verify(inputs, proof));
        Ok(Key { proving, verify, pce: None, provenance, lagrange_fault: self.lagrange_fault.clone() })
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

/// A request, the toy's gate, and whether a trick that works once has been played.
struct ToyTask(Request, Gate, AtomicBool);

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

    fn assignment(&self, partition: usize) -> Result<Assignment, String> {
        let trick = match self.trick(partition) {
            b"unsatisfied once" if !self.2.swap(true, Ordering::Relaxed) => b"unsatisfied",
            trick => trick,
        };
        let base = 100 * self.0.sector_number + partition as u64 + u64::from(trick == b"other inputs");
        let witness = precast_witness::generate(Powers(base)).unwrap();
        let mut forged = WitnessBuilder::default();
        witness.inputs()[1..].iter().for_each(|&input| _ = forged.push_input(input));
        match trick {
            b"panic in witness" => panic!("scripted"),
            b"slow" => self.1.pass(),
            b"diagnosed in witness" => return Err("a hash differs".into()),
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

    fn needs_check(&self) -> bool {
        self.0.vanilla_proof.ends_with(b"check")
    }

    fn diagnose(&self) -> Result<(), Refusal> {
        let trick = &self.0.vanilla_proof[..];
        if self.needs_check() && !self.2.swap(true, Ordering::Relaxed) {
            self.1.pass();
        }
        match trick {
            b"diagnosed" | b"diagnosed in witness" | b"failed check" => {
                let error = EngineError::BadInput("sector 4021 is damaged".into());
                Err(Refusal { error, bad_request: Request::default().circuit().err() })
            }
            _ => Ok(()),
        }
    }

    fn finish(&self, proofs: &[ProofBytes]) -> Result<Vec<u8>, EngineError> {
        assert!(self.0.vanilla_proof != b"panic in finish", "scripted");
        Ok(proofs.concat())
    }
}
