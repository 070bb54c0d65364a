//! The CPU backend behind a GPU's steps, with faults on demand. It panics if its rules are broken.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use precast_groth16::{
    Assignment, Backend, BatchId, CpuBackend, Device, KeyClass, KeyId, ProverError, ProvingKey, Stage, Step,
};

use super::Gate;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Call {
    Load,
    Warm,
    Unload,
    Start(usize),
    Step(Stage),
    Done(usize),
    Abort,
}

type Hook = Box<dyn FnMut(Call) -> Result<(), ProverError> + Send>;

/// A test's side of a device.
#[derive(Clone, Default)]
pub(super) struct Script {
    hook: Arc<Mutex<Option<Hook>>>,
    /// How many more batches to corrupt.
    flips: Arc<Mutex<usize>>,
    calls: Arc<Mutex<Vec<Call>>>,
    /// How often it was asked to make room for other programs.
    pub(super) rooms_made: Arc<Mutex<usize>>,
    /// Whether the last batch asked for the sum over B1.
    pub(super) summed_b1: Arc<Mutex<bool>>,
}

impl Script {
    pub(super) fn on_call(&self, hook: impl FnMut(Call) -> Result<(), ProverError> + Send + 'static) {
        *self.hook.lock().unwrap_or_else(|poisoned| poisoned.into_inner()) = Some(Box::new(hook));
    }

    pub(super) fn fail_at(&self, at: Call, mut times: usize, error: fn() -> ProverError) {
        self.on_call(move |call| match call == at && times > 0 {
            true => {
                times -= 1;
                Err(error())
            }
            false => Ok(()),
        });
    }

    pub(super) fn hold_at(&self, at: Call) -> Gate {
        let gate = Gate::default();
        let held = gate.clone();
        self.on_call(move |call| {
            if call == at {
                held.pass();
            }
            Ok(())
        });
        gate
    }

    pub(super) fn flip(&self, batches: usize) {
        *self.flips.lock().unwrap() = batches;
    }

    pub(super) fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    pub(super) fn count(&self, call: Call) -> usize {
        self.calls().into_iter().filter(|it| *it == call).count()
    }

    /// The sizes of the batches that were started.
    pub(super) fn batches(&self) -> Vec<usize> {
        self.calls()
            .into_iter()
            .filter_map(|it| if let Call::Start(size) = it { Some(size) } else { None })
            .collect()
    }

    pub(super) fn forget(&self) {
        self.calls.lock().unwrap().clear();
    }

    fn call(&self, call: Call) -> Result<(), ProverError> {
        self.calls.lock().unwrap().push(call);
        self.hook.lock().unwrap().as_mut().map_or(Ok(()), |hook| hook(call))
    }
}

pub(super) const PIECES: u64 = 4;

pub(super) struct Scripted {
    script: Script,
    cpu: CpuBackend,
    /// Each key's class, and its warm pieces.
    keys: BTreeMap<KeyId, (KeyClass, u64)>,
    /// Each batch's key and partitions, and the steps that it has taken.
    batches: BTreeMap<BatchId, (KeyId, Vec<Assignment>, usize)>,
    next_batch: u64,
}

impl Scripted {
    pub(super) fn boxed(script: &Script) -> Box<dyn Backend> {
        let (keys, batches, next_batch) = Default::default();
        Box::new(Self { script: script.clone(), cpu: CpuBackend::new(), keys, batches, next_batch })
    }
}

/// Three steps for each partition, then two for the batch.
fn schedule(partitions: usize) -> Vec<Stage> {
    [[Stage::Rows, Stage::Ntt, Stage::MsmH].repeat(partitions), vec![Stage::MsmBits, Stage::MsmWide]].concat()
}

fn switchable(partitions: usize, steps: usize) -> bool {
    steps.is_multiple_of(3) && steps <= 3 * partitions
}

impl Backend for Scripted {
    fn device(&self) -> Device {
        let mut device = Device::new("scripted", "a scripted card".into());
        device.memory_used = self.keys.values().map(|key| key.1).sum();
        device
    }

    fn load(&mut self, key: &ProvingKey, class: KeyClass) -> Result<KeyId, ProverError> {
        self.script.call(Call::Load)?;
        let id = self.cpu.load(key, class)?;
        self.keys.insert(id, (class, 0));
        Ok(id)
    }

    fn warm(&mut self, key: KeyId) -> Result<bool, ProverError> {
        self.script.call(Call::Warm)?;
        let pieces = &mut self.keys.get_mut(&key).unwrap().1;
        *pieces = PIECES.min(*pieces + 1);
        Ok(*pieces < PIECES)
    }

    fn resident_bytes(&self, key: KeyId) -> u64 {
        self.keys[&key].1
    }

    fn unload(&mut self, key: KeyId) {
        let _ = self.script.call(Call::Unload);
        self.keys.remove(&key).unwrap();
        self.batches.retain(|_, batch| batch.0 != key);
        self.cpu.unload(key);
    }

    fn start(&mut self, key: KeyId, batch: Vec<Assignment>) -> Result<BatchId, ProverError> {
        self.script.call(Call::Start(batch.len()))?;
        *self.script.summed_b1.lock().unwrap() = batch.iter().any(Assignment::needs_b1);
        self.next_batch += 1;
        self.batches.insert(BatchId(self.next_batch), (key, batch, 0));
        Ok(BatchId(self.next_batch))
    }

    fn step(&mut self, id: BatchId) -> Result<Step, ProverError> {
        let (key, batch, steps) = self.batches.remove(&id).unwrap();
        let mut rivals = self.batches.values().filter(|other| self.keys[&other.0].0 == self.keys[&key].0);
        assert!(rivals.all(|(_, batch, steps)| switchable(batch.len(), *steps)), "working memory is taken");
        let size = batch.len();
        if let Some(&stage) = schedule(size).get(steps) {
            self.script.call(Call::Step(stage))?;
            self.batches.insert(id, (key, batch, steps + 1));
            return Ok(Step::Running { stage, switchable: switchable(size, steps + 1) });
        }
        self.script.call(Call::Done(size))?;
        let mut outcome = precast_groth16::run(&mut self.cpu, key, batch)?;
        let mut flips = self.script.flips.lock().unwrap();
        if *flips > 0 {
            *flips -= 1;
            outcome.sums.iter_mut().for_each(|sums| sums.h += sums.a);
        }
        Ok(Step::Done(outcome))
    }

    fn make_room(&mut self) -> Result<(), ProverError> {
        *self.script.rooms_made.lock().unwrap() += 1;
        Ok(())
    }

    fn abort(&mut self, batch: BatchId) {
        let _ = self.script.call(Call::Abort);
        self.batches.remove(&batch).unwrap();
    }
}
