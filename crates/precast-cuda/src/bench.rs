//! Times single stages, for the benchmark beside other provers. Not a stable interface.

use std::sync::Arc;
use std::time::Duration;

use blstrs::{G1Affine, G1Projective as G1, Scalar};
use precast_groth16::{Addition, OpenOptions, ProverError};

use crate::Result;
use crate::driver;
use crate::gpu::{Arena, Buffer, Gpu, KERNELS, Span, Stream, Uploader};
use crate::kernels::{self, Fr, RepeatProducts};
use crate::msm::{Demand, DenseSum, Folded, Plan, Points};
use crate::ntt::Ntt;
use crate::points::{self, Affine, Curve, Xyzz};
use crate::range::pieces;
use crate::tuning::Tuning;

/// Montgomery products a second, in registers alone.
#[derive(Clone, Copy, Debug)]
pub struct Rates {
    /// In the field of coordinates.
    pub fp: f64,
    /// In the field of scalars.
    pub fr: f64,
}

/// How a sum adds its points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// As the prover would on this device.
    Best,
    /// In XYZZ coordinates.
    Xyzz,
}

/// A timed sum.
#[derive(Clone, Copy, Debug)]
pub struct Msm {
    /// The result.
    pub sum: G1,
    /// From points and scalars on the device to the folded buckets.
    pub time: Duration,
    /// The part of it that adds points to buckets.
    pub accumulation: Duration,
    /// The digits, less one for each bucket, whose first point is only copied.
    pub additions: u64,
}

/// A GPU to measure on. Times are the device's own, and medians after a first run that is not counted.
pub struct Bench {
    uploader: Uploader,
    gpu: Arc<Gpu>,
    tuning: Tuning,
}

impl Bench {
    /// Opens GPU `ordinal`.
    pub fn open(ordinal: u32) -> Result<Self> {
        let gpu = Gpu::open(driver::system()?, ordinal, KERNELS, &kernels::all())?;
        let tuning = Tuning::for_device(&gpu, &OpenOptions::default(), KERNELS)?;
        Self::on(gpu, tuning)
    }

    pub(crate) fn on(gpu: Arc<Gpu>, tuning: Tuning) -> Result<Self> {
        Ok(Self {
            uploader: Uploader::new(&gpu, tuning.ring_bytes, rayon::current_num_threads())?,
            gpu,
            tuning,
        })
    }

    /// The device's limit.
    pub fn product_rates(&mut self) -> Result<Rates> {
        let mut rate = |kernel, words: usize| -> Result<f64> {
            const PAIRS: usize = 2048;
            let threads = 4 * self.gpu.resident_threads(kernel);
            // The words look random, and their top four bits are clear so that the values are below both moduli.
            let values: Vec<u64> =
                (1..=(threads * words) as u64).map(|i| i.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 4).collect();
            let memory = Buffer::new(&self.gpu, size_of_val(&values[..]))?;
            self.uploader.copy(memory.span().cast(), &values)?;
            let arguments = RepeatProducts { values: memory.span().ptr(), pairs: PAIRS as u64 };
            let time = median(3, || self.gpu.timed(|| self.gpu.launch(kernel, threads, arguments)))?;
            Ok((2 * PAIRS * threads) as f64 / time.as_secs_f64())
        };
        Ok(Rates { fp: rate(kernels::REPEAT_PRODUCTS_FP, 6)?, fr: rate(kernels::REPEAT_PRODUCTS_FR, 4)? })
    }

    /// The sum of each point times its scalar, in the passes and windows that the prover would take.
    pub fn msm(
        &mut self,
        points: &[G1Affine],
        scalars: &[Scalar],
        method: Method,
        repeats: usize,
    ) -> Result<Msm> {
        let gpu = &self.gpu;
        let tuning = self.tuning;
        let count = scalars.len();
        if count == 0 || points.len() != count {
            return Err(ProverError::Misuse("a sum needs points, and a scalar for each"));
        }
        let pass = tuning.pass_points.min(count);
        let demand = Demand { sums: 1, terms: count, fill: 1.0, least_pass: pass, most_pass: pass };
        let addition = if method == Method::Best { Addition::Auto } else { Addition::Xyzz };
        let tuning = Tuning { addition, ..tuning };
        let plan = Plan::choose::<G1>(demand, gpu, &tuning, usize::MAX);
        let windows = plan.windows;
        let lay_out = |arena: &mut Arena| {
            (plan.lay_out(arena, gpu, &tuning), arena.take(count), arena.take(count), Folded::new(arena, 1))
        };
        let memory = Buffer::new(gpu, Arena::measure(lay_out))?;
        let (mut sum, bases, exponents, out) = lay_out(&mut memory.arena());
        self.uploader.send(Stream::Compute, exponents.bytes(), &points::scalars(&[scalars]))?;
        self.uploader.send(Stream::Compute, bases.bytes(), &|offset, out| {
            const SIZE: usize = size_of::<Affine<G1>>();
            for (out, point) in out.as_chunks_mut::<SIZE>().0.iter_mut().zip(&points[offset / SIZE..]) {
                *out = bytemuck::cast([point.x(), point.y()].map(G1::limbs));
            }
            Ok(())
        })?;
        let (time, accumulation) =
            median(repeats, || timed_sum(gpu, &mut *sum, pass, (bases, exponents), out.points))?;
        let additions = (windows.count() * count).saturating_sub(windows.buckets()) as u64;
        let sum = Folded { windows: Some(windows), ..out }.read(gpu)?[0];
        Ok(Msm { sum, time, accumulation, additions })
    }

    /// Replaces coefficients by their evaluations over the domain, in bit-reversed order.
    pub fn ntt(&mut self, values: &mut [Scalar], repeats: usize) -> Result<Duration> {
        if !values.len().is_power_of_two() {
            return Err(ProverError::Misuse("a domain's size is a power of two"));
        }
        let lay_out =
            |arena: &mut Arena| (Ntt::new(arena, &self.gpu, values.len()), arena.take(values.len()));
        let memory = Buffer::new(&self.gpu, Arena::measure(lay_out))?;
        let (ntt, data) = lay_out(&mut memory.arena());
        ntt.upload(&mut self.uploader)?;
        self.uploader.send(Stream::Compute, data.bytes(), &points::scalars(&[values]))?;
        let passes = ntt.evaluate(data);
        let run = || passes.iter().try_for_each(|pass| pass.launch(&self.gpu));
        run()?;
        let mut piece = vec![Fr::default(); values.len().min(1 << 20)];
        for (i, values) in values.chunks_mut(piece.len()).enumerate() {
            let from = data.skip(i * piece.len()).first(piece.len());
            self.uploader.receive(from.bytes(), bytemuck::cast_slice_mut(&mut piece))?;
            values.iter_mut().zip(&piece).for_each(|(value, &limbs)| *value = points::scalar(limbs));
        }
        median(repeats, || self.gpu.timed(run))
    }
}

/// The whole time and the accumulation's.
fn timed_sum(
    gpu: &Arc<Gpu>,
    sum: &mut dyn DenseSum<G1>,
    pass: usize,
    (points, scalars): (Span<Affine<G1>>, Span<Fr>),
    out: Span<Xyzz<G1>>,
) -> Result<(Duration, Duration)> {
    let mut events = Vec::new();
    let time = gpu.timed(|| {
        sum.clear(gpu)?;
        for range in pieces(0..points.len(), pass) {
            sum.sort(gpu, scalars.slice(range.clone()))?;
            let start = gpu.record(Stream::Compute)?;
            sum.accumulate(gpu, Points::of::<G1>(points.slice(range)))?;
            events.push((start, gpu.record(Stream::Compute)?));
        }
        sum.reduce(gpu, out)?.then_some(()).ok_or(ProverError::Misuse("rounds need well-spread terms"))
    })?;
    Ok((time, events.iter().map(|(start, end)| end.since(start)).sum::<Result<_>>()?))
}

fn median<T: Ord>(repeats: usize, mut run: impl FnMut() -> Result<T>) -> Result<T> {
    run()?;
    let mut runs = (0..repeats.max(1)).map(|_| run()).collect::<Result<Vec<_>>>()?;
    runs.sort();
    Ok(runs.swap_remove(runs.len() / 2))
}
