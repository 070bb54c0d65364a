//! Arithmetic on arbitrary points on a GPU, for deriving and checking a Lagrange key.

mod digits;
mod multiples;
mod transform;
mod vector;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use blstrs::{G1Affine, G1Projective as G1, G2Projective as G2, Scalar};
use ff::Field;
use group::Group;
use parking_lot::{Mutex, MutexGuard};
use precast_groth16::{PointArithmetic, PointSums, PointVector, ProverError};

use self::digits::U;
use self::vector::Vector;
use crate::gpu::{Arena, Buffer, Gpu, KERNELS, Span, Stream, Uploader};
use crate::kernels::{Decode, ElementFactor, FindOutsideGroup, Fr, TermRange};
use crate::msm::{Demand, Folded, Msm, Plan};
use crate::points::{self, Affine, Curve, Xyzz};
use crate::tuning::Tuning;
use crate::{Result, driver, kernels};

/// Callers that work at once. Their kernels fill each other's gaps, and the device while some copy or prepare.
const WORKERS: usize = 5;
/// The most points of a call or a vector.
const CAPACITY: usize = 1 << 20;
/// For each of those: its place in a vector, and room for the largest step on that vector.
const BYTES_PER_POINT: usize = size_of::<Xyzz<G1>>() + 144;
/// Sorting all terms of the largest MSM at once would take more than a worker's memory.
const MOST_PASSES: usize = 8;
const RING_BYTES: usize = 32 << 20;

/// Adds, multiplies and transforms points on one GPU.
pub struct CudaPointArithmetic {
    workers: Vec<Mutex<Worker>>,
    turn: AtomicUsize,
    capacity: usize,
}

/// A stream with memory for one call or one vector. All its work is on that one stream, and so in order.
struct Worker {
    uploader: Uploader,
    memory: Buffer,
    /// The cube root of unity with which `u^2 (x, y)` is `(beta x, -y)`.
    beta: [u64; 6],
    /// Long lists for the device. They are kept for their memory, since fresh pages cost more than filling them.
    factors: Vec<ElementFactor>,
    ranges: Vec<TermRange>,
}

impl CudaPointArithmetic {
    /// Opens GPU `ordinal`, and takes under 2 GiB of its memory.
    pub fn open(ordinal: u32) -> Result<Self> {
        let driver = driver::system()?;
        Self::on(|| Gpu::open(driver.clone(), ordinal, KERNELS, &kernels::all()), CAPACITY, RING_BYTES)
    }

    /// `open` gives new streams on the same device each time.
    pub(crate) fn on(
        open: impl Fn() -> Result<Arc<Gpu>>,
        capacity: usize,
        ring_bytes: usize,
    ) -> Result<Self> {
        let [one, image] =
            [Scalar::ONE, Scalar::from(U).square()].map(|k| G1Affine::from(G1::generator() * k).x());
        let beta = G1::limbs(image * one.invert().expect("the generator's x is not zero"));
        let worker = |_| {
            let gpu = open()?;
            let memory = Buffer::new(&gpu, capacity * BYTES_PER_POINT)?;
            let uploader = Uploader::new(&gpu, ring_bytes, 1)?;
            Ok(Mutex::new(Worker { uploader, memory, beta, factors: Vec::new(), ranges: Vec::new() }))
        };
        Ok(Self {
            workers: (0..WORKERS).map(worker).collect::<Result<_>>()?,
            turn: AtomicUsize::new(0),
            capacity,
        })
    }

    /// A worker for so many `bytes` of encoded points: a free one, or else the next in turn once that is free.
    fn worker(&self, bytes: usize) -> Result<MutexGuard<'_, Worker>> {
        if bytes > self.capacity * size_of::<Affine<G1>>() {
            return Err(TOO_LARGE);
        }
        let wait = || self.workers[self.turn.fetch_add(1, Ordering::Relaxed) % WORKERS].lock();
        Ok(self.workers.iter().find_map(Mutex::try_lock).unwrap_or_else(wait))
    }

    fn vector<C: Curve>(&self, len: usize) -> Result<Box<Vector<'_, C>>> {
        Vector::new(self.worker(len * size_of::<Affine<C>>())?, len).map(Box::new)
    }
}

const TOO_LARGE: ProverError = ProverError::Misuse("a call has too many points");

impl PointArithmetic for CudaPointArithmetic {
    fn g1_vector(&self, len: usize) -> Result<Box<dyn PointVector + '_>> {
        Ok(self.vector::<G1>(len)?)
    }

    fn g2_sums(&self, len: usize) -> Result<Box<dyn PointSums + '_>> {
        Ok(self.vector::<G2>(len)?)
    }

    fn msm(&self, points: &[u8], scalars: &[Scalar]) -> Result<G1> {
        let terms = scalars.len();
        if points.len() != terms * size_of::<Affine<G1>>() {
            return Err(ProverError::Misuse("each point needs one scalar"));
        }
        if terms == 0 {
            return Ok(G1::identity());
        }
        let mut worker = self.worker(points.len())?;
        let mut arena = worker.memory.arena();
        let bases = worker.upload::<G1>(&mut arena, points)?;
        let (exponents, out) = (arena.take::<Fr>(terms), Folded::<G1>::new(&mut arena, 1));
        worker.uploader.send(Stream::Compute, exponents.bytes(), &points::scalars(&[scalars]))?;

        let (gpu, tuning) = (worker.uploader.gpu(), Tuning::default());
        let plan = plan_msm(terms, gpu, &tuning, arena.remaining())?;
        let mut sum = Msm::<G1>::new(arena, plan, gpu, &tuning).sum;
        sum.fill(gpu, bases, exponents, plan.pass)?;
        assert!(sum.reduce(gpu, out.points)?, "the general method adds any terms");
        gpu.drain()?;
        Ok(Folded { windows: Some(plan.windows), ..out }.read(gpu)?[0])
    }

    fn find_outside_group(&self, points: &[u8]) -> Result<Option<usize>> {
        let mut worker = self.worker(points.len())?;
        let mut arena = worker.memory.arena();
        let points = worker.upload::<G1>(&mut arena, points)?;
        let found = worker.ask(&mut arena, |gpu, found| {
            let arguments = FindOutsideGroup { beta: worker.beta, points: points.ptr(), found: found.ptr() };
            gpu.launch(kernels::FIND_OUTSIDE_GROUP, points.len(), arguments)
        })?;
        Ok((found as usize).checked_sub(1))
    }
}

/// The plan of an MSM in `room` bytes.
fn plan_msm(terms: usize, gpu: &Gpu, tuning: &Tuning, room: usize) -> Result<Plan> {
    let demand = Demand { sums: 1, terms, fill: 1.0, least_pass: terms / MOST_PASSES, most_pass: terms };
    if Plan::least::<G1>(demand, gpu, tuning) > room {
        return Err(TOO_LARGE);
    }
    // A column of a circuit may have the same scalar throughout, which only the general method takes.
    Ok(Plan::choose::<G1>(demand, gpu, tuning, room).fallback())
}

impl Worker {
    /// Brings encoded points to the device, and decodes them there.
    fn upload<C: Curve>(&mut self, arena: &mut Arena, bytes: &[u8]) -> Result<Span<Affine<C>>> {
        let points = arena.take::<Affine<C>>(bytes.len() / size_of::<Affine<C>>());
        if points.bytes().len() != bytes.len() {
            return Err(ProverError::Misuse("the bytes are not whole points"));
        }
        self.uploader.copy(points.bytes(), bytes)?;
        self.decode::<C>(arena, points, "the GPU was sent a point that is not on the curve")?;
        Ok(points)
    }

    /// Decodes `points` in place, and fails with that `fault` if one is not on the curve.
    fn decode<C: Curve>(&self, arena: &mut Arena, points: Span<Affine<C>>, fault: &str) -> Result<()> {
        let damaged = self.ask(arena, |gpu, damaged| {
            gpu.launch(C::DECODE, points.len(), Decode { points: points.ptr(), damaged: damaged.ptr() })
        })?;
        (damaged == 0)
            .then_some(())
            .ok_or_else(|| ProverError::Device { message: fault.into(), fatal: false })
    }

    /// What some kernels leave in a word that starts at zero.
    fn ask(&self, arena: &mut Arena, queue: impl FnOnce(&Gpu, Span<u32>) -> Result<()>) -> Result<u32> {
        let (gpu, answer) = (self.uploader.gpu(), arena.take::<u32>(1));
        gpu.zero(answer)?;
        queue(gpu, answer)?;
        // This wait sleeps, where that of a download would spin.
        gpu.drain()?;
        Ok(gpu.download(answer)?[0])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driver::emulator::Emulator;

    #[test]
    fn the_largest_msm_fits_a_worker_on_a_large_card() {
        let gpu =
            Gpu::open(Arc::new(Emulator::new(1, 1 << 30, 192 * 512)), 0, KERNELS, &kernels::all()).unwrap();
        let room = CAPACITY * (BYTES_PER_POINT - size_of::<Affine<G1>>() - size_of::<Fr>() - 1);
        let plan = plan_msm(CAPACITY, &gpu, &Tuning::default(), room).unwrap();
        assert!(plan.windows.count() <= 24, "{plan:?}");
    }
}
