//! Multiples of arbitrary points on a GPU, for deriving a Lagrange key.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use blstrs::{Fp, G1Affine, G1Projective as G1, Scalar};
use ff::Field;
use group::Group;
use precast_groth16::{Butterfly, PointArithmetic, ProverError};
use rayon::prelude::*;

use crate::gpu::{Arena, Buffer, Gpu, KERNELS, Span, Uploader};
use crate::kernels::{AddAndSubtract, MultiplyPoints};
use crate::points::{Affine, Curve, Xyzz, normalize};
use crate::{Result, driver, kernels};

/// Callers that work at once. One alone leaves the device idle while it copies.
const WORKERS: usize = 3;
/// The most points in a call.
const CAPACITY: usize = 1 << 20;
const RING_BYTES: usize = 32 << 20;
/// The size of the curve's parameter `u`. The group's order is `u^4 - u^2 + 1`.
const U: u64 = 0xd201_0000_0001_0000;

/// The twin of the struct of this name in `cuda/curve/multiply.cuh`.
type SplitScalar = [u128; 2];

/// Multiplies and transforms points on one GPU.
pub struct CudaPointArithmetic {
    workers: Vec<Mutex<Worker>>,
    turn: AtomicUsize,
    capacity: usize,
}

/// A stream with memory for one call.
struct Worker {
    uploader: Uploader,
    memory: Buffer,
    /// The cube root of unity with which `u^2 (x, y)` is `(beta x, -y)`.
    beta: [u64; 6],
}

/// A call's memory.
struct Spans {
    points: Span<Xyzz<G1>>,
    scalars: Span<SplitScalar>,
    out: Span<Affine<G1>>,
}

impl Spans {
    fn new(arena: &mut Arena, len: usize) -> Self {
        Self { points: arena.take(len), scalars: arena.take(len), out: arena.take(len) }
    }
}

impl CudaPointArithmetic {
    /// Opens GPU `ordinal`, and takes about a GiB of its memory.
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
            let memory = Buffer::new(&gpu, Arena::measure(|arena| Spans::new(arena, capacity)))?;
            Ok(Mutex::new(Worker { uploader: Uploader::new(&gpu, ring_bytes, 1)?, memory, beta }))
        };
        Ok(Self {
            workers: (0..WORKERS).map(worker).collect::<Result<_>>()?,
            turn: AtomicUsize::new(0),
            capacity,
        })
    }

    /// Uploads `points`, lets `queue` work on them, and brings them back.
    fn run(
        &self,
        points: &mut [G1Affine],
        queue: impl FnOnce(&mut Worker, &Spans) -> Result<()>,
    ) -> Result<()> {
        if points.len() > self.capacity {
            return Err(ProverError::Misuse("a call has too many points"));
        }
        if points.is_empty() {
            return Ok(());
        }
        let input: Vec<_> = points.par_iter().map(to_device).collect();
        let mut output = vec![Affine::<G1>::default(); points.len()];
        {
            let worker = &self.workers[self.turn.fetch_add(1, Ordering::Relaxed) % WORKERS];
            let mut worker = worker.lock().unwrap_or_else(PoisonError::into_inner);
            let spans = Spans::new(&mut worker.memory.arena(), points.len());
            worker.uploader.copy(spans.points, &input)?;
            drop(input);
            queue(&mut worker, &spans)?;
            worker.receive(&spans, &mut output)?;
        }
        points.par_iter_mut().zip(output).try_for_each(|(point, [x, y])| {
            *point = G1Affine::from_raw_unchecked(G1::base(x), G1::base(y), false);
            // What a derivation stores is trusted later, so a faulty card must be caught here.
            let message = || "the GPU computed a point that is not on the curve".to_owned();
            let on_curve = bool::from(point.is_on_curve());
            on_curve.then_some(()).ok_or_else(|| ProverError::Device { message: message(), fatal: false })
        })
    }
}

impl PointArithmetic for CudaPointArithmetic {
    fn multiply(&self, points: &mut [G1Affine], scalars: &[Scalar]) -> Result<()> {
        if points.len() != scalars.len() {
            return Err(ProverError::Misuse("each point needs one scalar"));
        }
        let scalars = split_all(scalars);
        self.run(points, |worker, spans| worker.multiply(spans, &scalars, None))
    }

    fn transform(&self, points: &mut [G1Affine], butterfly: Butterfly, levels: &[Vec<Scalar>]) -> Result<()> {
        let len = points.len();
        if !len.is_power_of_two()
            || !levels.iter().all(|level| level.len().is_power_of_two() && level.len() < len)
        {
            return Err(ProverError::Misuse("a level must cut the points into equal blocks of pairs"));
        }
        let levels: Vec<_> = levels.iter().map(|twiddles| split_all(twiddles)).collect();
        self.run(points, |worker, spans| {
            levels.iter().try_for_each(|twiddles| {
                let log_half = u64::from((len / twiddles.len() / 2).ilog2());
                if butterfly == Butterfly::CooleyTukey {
                    worker.multiply(spans, twiddles, Some(log_half))?;
                }
                let arguments = AddAndSubtract { points: spans.points.ptr(), log_half };
                worker.uploader.gpu().launch(kernels::ADD_AND_SUBTRACT, len / 2, arguments)?;
                if butterfly == Butterfly::GentlemanSande {
                    worker.multiply(spans, twiddles, Some(log_half))?;
                }
                Ok(())
            })
        })
    }
}

impl Worker {
    /// Queues the multiplication of every point, or else of the second half of each block.
    fn multiply(&mut self, spans: &Spans, scalars: &[SplitScalar], log_half: Option<u64>) -> Result<()> {
        self.uploader.copy(spans.scalars, scalars)?;
        let (skipped, log_run, log_stride) = log_half.map_or((0, 0, 0), |log| (1 << log, log, log + 1));
        let points = spans.points.skip(skipped).ptr();
        let beta = self.beta;
        let arguments = MultiplyPoints { beta, points, scalars: spans.scalars.ptr(), log_run, log_stride };
        self.uploader.gpu().launch(kernels::MULTIPLY_POINTS, scalars.len() << log_run, arguments)
    }

    fn receive(&mut self, spans: &Spans, out: &mut [Affine<G1>]) -> Result<()> {
        normalize::<G1>(self.uploader.gpu(), spans.points, spans.out)?;
        self.uploader.receive(spans.out.bytes(), bytemuck::cast_slice_mut(out))
    }
}

fn to_device(point: &G1Affine) -> Xyzz<G1> {
    let z = if point.y().is_zero_vartime() { Fp::ZERO } else { Fp::ONE };
    [point.x(), point.y(), z, z].map(G1::limbs)
}

fn split_all(scalars: &[Scalar]) -> Vec<SplitScalar> {
    scalars.par_iter().with_min_len(1 << 10).map(split).collect()
}

/// Writes a scalar as `low + high u^2`, with each half at most about `u^2 / 2` in size.
fn split(scalar: &Scalar) -> SplitScalar {
    let (u, mut limbs) = (u128::from(U), bytemuck::cast::<_, [u64; 4]>(scalar.to_bytes_le()));
    let mut divide = || {
        limbs.iter_mut().rev().fold(0, |rest, limb| {
            let value = rest << 64 | u128::from(*limb);
            *limb = (value / u) as u64;
            value % u
        })
    };
    let mut low = divide() + divide() * u;
    let mut high = u128::from(limbs[1]) << 64 | u128::from(limbs[0]);
    if low > u * u / 2 {
        (low, high) = (low.wrapping_sub(u * u), high + 1);
    }
    if high > u * u / 2 {
        // Subtract the group's order, which leaves the multiple of any point the same.
        (low, high) = (low.wrapping_sub(1), high.wrapping_sub(u * u - 1));
    }
    [low, high].map(|half| half.wrapping_add(u128::MAX / 15 * 8))
}
