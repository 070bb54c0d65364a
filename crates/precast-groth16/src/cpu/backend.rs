//! Keys, batches and steps on the CPU.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::partition::Partition;
use crate::{
    Assignment, Backend, BatchId, Device, KeyClass, KeyId, Outcome, ProverError, ProvingKey, Stage, Step,
    Sums,
};

/// A step starts no new piece after this long.
const STEP: Duration = Duration::from_millis(70);

/// The backend that needs no GPU. It computes on the rayon pool of the thread that drives it.
///
/// Parameters are read a piece at a time and never kept. A partition under way holds 64 bytes for each
/// point of the domain, and at most 128 MiB of buckets.
#[derive(Default)]
pub struct CpuBackend {
    keys: BTreeMap<KeyId, ProvingKey>,
    batches: BTreeMap<BatchId, CpuBatch>,
    last_id: u64,
}

impl CpuBackend {
    /// A backend with no keys.
    pub fn new() -> Self {
        Self::default()
    }

    fn key(&self, key: KeyId) -> Result<&ProvingKey, ProverError> {
        self.keys.get(&key).ok_or(ProverError::Misuse("the key is not loaded"))
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

impl Backend for CpuBackend {
    fn device(&self) -> Device {
        let threads = rayon::current_num_threads();
        Device::new("cpu", format!("CPU, {threads} thread{}", if threads == 1 { "" } else { "s" }))
    }

    /// Every batch has working memory of its own, so the classes do not differ.
    fn load(&mut self, key: &ProvingKey, _: KeyClass) -> Result<KeyId, ProverError> {
        let id = KeyId(self.next_id());
        self.keys.insert(id, key.clone());
        Ok(id)
    }

    fn warm(&mut self, key: KeyId) -> Result<bool, ProverError> {
        self.key(key).map(|_| false)
    }

    fn resident_bytes(&self, _: KeyId) -> u64 {
        0
    }

    fn unload(&mut self, key: KeyId) {
        self.keys.remove(&key);
        self.batches.retain(|_, batch| batch.key != key);
    }

    fn start(&mut self, key: KeyId, batch: Vec<Assignment>) -> Result<BatchId, ProverError> {
        self.key(key)?.check(&batch)?;
        let id = BatchId(self.next_id());
        let batch =
            CpuBatch { key, waiting: batch.into(), running: None, sums: Vec::new(), times: BTreeMap::new() };
        self.batches.insert(id, batch);
        Ok(id)
    }

    fn step(&mut self, id: BatchId) -> Result<Step, ProverError> {
        let mut batch = self.batches.remove(&id).ok_or(ProverError::Misuse("the batch is not under way"))?;
        let stage = batch.step(self.key(batch.key)?)?;
        let switchable = batch.running.is_none();
        if switchable && batch.waiting.is_empty() {
            return Ok(Step::Done(Outcome::new(batch.sums, batch.times.into_iter().collect())));
        }
        self.batches.insert(id, batch);
        Ok(Step::Running { stage, switchable })
    }

    fn abort(&mut self, batch: BatchId) {
        self.batches.remove(&batch);
    }
}

/// Partitions are proved one after another: the quotient's sum dwarfs what they could share.
struct CpuBatch {
    key: KeyId,
    waiting: VecDeque<Assignment>,
    running: Option<Partition>,
    sums: Vec<Sums>,
    times: BTreeMap<Stage, Duration>,
}

impl CpuBatch {
    /// Works on one stage of one partition until that ends or the time is up.
    fn step(&mut self, key: &ProvingKey) -> Result<Stage, ProverError> {
        let started = Instant::now();
        let next = || Some(Partition::new(key.clone(), self.waiting.pop_front()?));
        let mut partition = self.running.take().or_else(next).expect("a finished batch is dropped");
        let stage = partition.stage().expect("a finished partition is dropped");
        loop {
            partition.advance()?;
            if partition.stage() != Some(stage) || started.elapsed() >= STEP {
                break;
            }
        }
        match partition.stage() {
            Some(_) => self.running = Some(partition),
            None => self.sums.push(partition.sums()),
        }
        *self.times.entry(stage).or_default() += started.elapsed();
        Ok(stage)
    }
}
