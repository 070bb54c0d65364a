//! Measures a card's costs, by timing whole passes of the prover's own MSMs and NTTs.
//!
//! The terms are made up. Neither addition minds that the points are not on the curve.

use std::iter::repeat_n;
use std::sync::Arc;
use std::time::{Duration, Instant};

use blstrs::{G1Projective as G1, G2Projective as G2};
use precast_groth16::{Costs, CurveCosts, MethodCosts, ProverError};

use super::Tuning;
use crate::Result;
use crate::gpu::{Arena, Buffer, Gpu, Span, Stream, Uploader};
use crate::kernels::{self, Fr, RowCodes, Scramble};
use crate::msm::{Demand, Folded, Method, Plan, Points, Windows};
use crate::ntt::{Finish, Ntt};
use crate::points::{Affine, Curve};

/// The highest words of the two moduli.
const FR_TOP: u32 = 0x73ed_a753;
const FP_TOP: u32 = 0x1a01_11ea;
/// The passes of one size in a row. The middle one is timed: like most of a proof's, it finds its buckets filled,
/// and shares the card with the next one's sort.
const PASSES: usize = 3;
/// The most passes of an MSM that is timed.
const MOST_PASSES: usize = 16;
/// The share by which two times of the same work may differ on a card that nothing else uses.
const MOST_SPREAD: f64 = 0.1;

/// The sizes of a measurement.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Trial {
    /// A full pass in G1. One in G2 has half as many terms.
    pub(crate) terms: usize,
    pub(crate) windows: Windows,
    /// A pass with so few buckets that its rounds take most of its time.
    pub(crate) thin_terms: usize,
    pub(crate) thin_windows: Windows,
    /// How long the card works beforehand, so that its clocks are those of a long proof.
    pub(crate) warming: Duration,
}

pub(crate) struct Measured {
    pub(crate) costs: Costs,
    /// Whether the card took equally long when it repeated a pass.
    pub(crate) is_steady: bool,
}

/// A pass's terms, and the place for its sum.
struct Operands<C: Curve> {
    scalars: Span<Fr>,
    points: Span<Affine<C>>,
    out: Folded<C>,
}

impl Trial {
    /// The largest that fits in `room` bytes. The first has the passes and the windows of a 32 GiB sector's H.
    pub(crate) fn largest(gpu: &Gpu, tuning: &Tuning, room: usize) -> Option<Self> {
        let mut trials = [(24, 12), (23, 13), (22, 14)].into_iter().map(|(log_terms, windows)| Self {
            terms: 1 << log_terms,
            windows: Windows::of(windows),
            thin_terms: 1 << 18,
            thin_windows: Windows::of(18),
            warming: Duration::from_millis(700),
        });
        trials.find(|trial| trial.size(gpu, tuning) <= room)
    }

    /// The memory that it takes.
    pub(crate) fn size(&self, gpu: &Gpu, tuning: &Tuning) -> usize {
        self.size_for::<G1>(gpu, tuning).max(self.size_for::<G2>(gpu, tuning))
    }

    fn size_for<C: Curve>(&self, gpu: &Gpu, tuning: &Tuning) -> usize {
        let plans = [Method::Affine, Method::Xyzz].map(|method| [self.full::<C>(method), self.thin(method)]);
        let size = |plan: &Plan| {
            Arena::measure(|arena| (self.operands::<C>(arena), plan.lay_out::<C>(arena, gpu, tuning)))
        };
        plans.as_flattened().iter().map(size).fold(0, usize::max)
    }

    pub(crate) fn terms_in<C: Curve>(&self) -> usize {
        self.terms * size_of::<Affine<G1>>() / size_of::<Affine<C>>()
    }

    fn full<C: Curve>(&self, method: Method) -> Plan {
        Plan { method, windows: self.windows, sums: 1, pass: self.terms_in::<C>() }
    }

    fn thin(&self, method: Method) -> Plan {
        Plan { method, windows: self.thin_windows, sums: 1, pass: self.thin_terms }
    }

    fn operands<C: Curve>(&self, arena: &mut Arena) -> Operands<C> {
        let terms = self.terms_in::<C>();
        Operands {
            scalars: arena.take(terms + MOST_PASSES),
            points: arena.take(terms),
            out: Folded::new(arena, 1),
        }
    }

    /// `None` if another program has just taken the memory.
    pub(crate) fn run(&self, gpu: &Arc<Gpu>, tuning: &Tuning) -> Result<Option<Measured>> {
        let memory = match Buffer::new(gpu, self.size(gpu, tuning)) {
            Err(ProverError::OutOfMemory(_)) => return Ok(None),
            memory => memory?,
        };
        let mut uploader = Uploader::new(gpu, tuning.ring_bytes, rayon::current_num_threads())?;
        let upload_byte = time_uploads(&mut uploader, memory.span().first(self.terms * 8))?;
        let g1 = Timer::<G1>::new(self, gpu, tuning, memory.arena())?;
        let started = Instant::now();
        let mut before = g1.full_pass()?;
        while started.elapsed() < self.warming {
            before = g1.full_pass()?;
        }
        let g1_costs = g1.curve_costs()?;
        let g2_costs = Timer::<G2>::new(self, gpu, tuning, memory.arena())?.curve_costs()?;
        let ntt_stage = time_ntt(&mut uploader, memory.arena(), self.terms)?;
        let after = Timer::<G1>::new(self, gpu, tuning, memory.arena())?.full_pass()?;
        Ok(Some(Measured {
            costs: Costs { g1: g1_costs, g2: g2_costs, ntt_stage, upload_byte },
            is_steady: (after - before).abs() <= MOST_SPREAD * before,
        }))
    }
}

/// Times MSMs of one curve, in nanoseconds.
pub(crate) struct Timer<'a, C: Curve> {
    trial: &'a Trial,
    gpu: &'a Arc<Gpu>,
    tuning: &'a Tuning,
    operands: Operands<C>,
    arena: Arena,
}

impl<'a, C: Curve> Timer<'a, C> {
    pub(crate) fn new(
        trial: &'a Trial,
        gpu: &'a Arc<Gpu>,
        tuning: &'a Tuning,
        mut arena: Arena,
    ) -> Result<Self> {
        let operands = trial.operands::<C>(&mut arena);
        scramble(gpu, operands.scalars.cast(), 8, FR_TOP)?;
        scramble(gpu, operands.points.cast(), 12, FP_TOP)?;
        Ok(Self { trial, gpu, tuning, operands, arena })
    }

    /// The memory that an MSM may take.
    #[cfg(feature = "conformance")]
    pub(crate) fn room(&self) -> usize {
        self.arena.remaining()
    }

    fn curve_costs(&self) -> Result<CurveCosts> {
        Ok(CurveCosts { affine: self.method_costs(Method::Affine)?, xyzz: self.method_costs(Method::Xyzz)? })
    }

    /// The costs that explain three passes, whose times are mostly those of additions, of visits and of rounds.
    fn method_costs(&self, method: Method) -> Result<MethodCosts> {
        let full = self.trial.full::<C>(method);
        let sparse = Plan { pass: full.pass / 8, ..full };
        let thin = self.trial.thin(method);
        let sizes = repeat_n(full.pass, PASSES).chain(repeat_n(sparse.pass, PASSES));
        let (passes, folding) = self.time(full, sizes)?;
        let (thin_passes, _) = self.time(thin, repeat_n(thin.pass, PASSES))?;
        let work = [full, sparse, thin].map(|plan| {
            let pass = plan.pass;
            plan.work::<C>(
                Demand { sums: 1, terms: pass, fill: 1.0, least_pass: pass, most_pass: pass },
                self.gpu,
            )
        });
        let [addition, visit, round] = solve(work, [passes[1], passes[PASSES + 1], thin_passes[1]]);
        Ok(MethodCosts { addition, visit, round, fold: folding / full.buckets() as f64 })
    }

    fn full_pass(&self) -> Result<f64> {
        let plan = self.trial.full::<C>(Method::Affine);
        Ok(self.time(plan, repeat_n(plan.pass, PASSES))?.0[1])
    }

    /// The time of each pass of an MSM whose passes have these sizes, and that of clearing and folding its buckets.
    pub(crate) fn time(&self, plan: Plan, sizes: impl Iterator<Item = usize>) -> Result<(Vec<f64>, f64)> {
        let Self { gpu, operands, .. } = self;
        let mut sum = plan.lay_out::<C>(&mut self.arena.clone(), gpu, self.tuning);
        let clearing = gpu.timed(|| sum.clear(gpu))?;
        let mut marks = vec![gpu.record(Stream::Compute)?];
        for (pass, size) in sizes.enumerate() {
            // Each pass pairs the points with other scalars, or it would double the buckets that have one point.
            sum.add(
                gpu,
                Points::of::<C>(operands.points.first(size)),
                operands.scalars.skip(pass).first(size),
            )?;
            marks.push(gpu.record(Stream::Compute)?);
        }
        let folding = gpu.timed(|| sum.reduce(gpu, operands.out.points).map(drop))?;
        let passes = marks.windows(2).map(|pair| pair[1].since(&pair[0]).map(nanoseconds));
        Ok((passes.collect::<Result<_>>()?, nanoseconds(clearing + folding)))
    }
}

/// The costs, none negative, with which each row of `work` takes its time. Row `i` must tell most about cost `i`.
pub(crate) fn solve(work: [[f64; 3]; 3], times: [f64; 3]) -> [f64; 3] {
    let mut costs = [0.0; 3];
    // Gauss and Seidel's method. The first row comes last, so that it holds whatever noise the others have.
    for i in [2, 1, 0].repeat(50) {
        let explained: f64 = work[i].iter().zip(costs).map(|(work, cost)| work * cost).sum();
        costs[i] = (costs[i] + (times[i] - explained) / work[i][i]).max(0.0);
    }
    costs
}

/// The time of one stage for each element, in a derivative of `size` elements.
fn time_ntt(uploader: &mut Uploader, mut arena: Arena, size: usize) -> Result<f64> {
    let gpu = uploader.gpu().clone();
    let (ntt, data) = (Ntt::new(&mut arena, &gpu, size), arena.take::<Fr>(size));
    ntt.upload(uploader)?;
    scramble(&gpu, data.cast(), 8, FR_TOP)?;
    let passes = ntt.differentiate(RowCodes::ALL_WIDE, data, Finish::Store);
    let run = || passes.iter().try_for_each(|pass| pass.launch(&gpu));
    run()?;
    Ok(nanoseconds(gpu.timed(run)?) / (2 * size * size.ilog2() as usize) as f64)
}

/// The time of one byte, copied from ordinary memory as parameters are from the page cache.
fn time_uploads(uploader: &mut Uploader, to: Span<u8>) -> Result<f64> {
    const REPEATS: usize = 4;
    let gpu = uploader.gpu().clone();
    let bytes = vec![1; to.len()];
    uploader.copy(to, &bytes)?;
    let time = gpu.timed(|| (0..REPEATS).try_for_each(|_| uploader.copy(to, &bytes)))?;
    Ok(nanoseconds(time) / (REPEATS * bytes.len()) as f64)
}

fn scramble(gpu: &Gpu, words: Span<u32>, limbs: u32, top: u32) -> Result<()> {
    gpu.launch(kernels::SCRAMBLE, words.len(), Scramble { words: words.ptr(), limbs, top })
}

fn nanoseconds(time: Duration) -> f64 {
    time.as_nanos() as f64
}
