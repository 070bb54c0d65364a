//! Chooses how an MSM runs: its windows, its method, and the terms of each pass.

use precast_groth16::{Addition, MethodCosts};

use super::dense::GeneralSum;
use super::rounds::RoundsSum;
use super::sorter::{FULL_PASS, Sorter};
use super::{DenseSum, Windows};
use crate::gpu::{Arena, Gpu};
use crate::points::Curve;
use crate::tuning::Tuning;

/// The fewest terms of an MSM that takes affine additions when they are asked for.
const LARGE: usize = 1 << 22;
/// What an addition of the general method takes, with its sort, in additions of XYZZ rounds.
const GENERAL_COST: f64 = 1.3;

/// How points get to their buckets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    /// Rounds of affine additions. They need well-spread scalars, and no point that doubles or cancels its bucket.
    Affine,
    /// Rounds of XYZZ additions. They need well-spread scalars.
    Xyzz,
    /// XYZZ additions after a slower sort, for any terms.
    General,
}

/// What is to be summed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand {
    /// The sums that run together. Their terms are interleaved.
    pub(crate) sums: usize,
    /// The terms of each, and about what share of them has a scalar other than zero.
    pub(crate) terms: usize,
    pub(crate) fill: f64,
    /// The fewest and the most terms that a pass may have, of all sums together. It has the most halved some
    /// number of times.
    pub(crate) least_pass: usize,
    pub(crate) most_pass: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Plan {
    pub(crate) method: Method,
    pub(crate) windows: Windows,
    pub(crate) sums: usize,
    /// The most terms in a pass: a multiple of `sums`.
    pub(crate) pass: usize,
}

impl Plan {
    pub(crate) fn buckets(self) -> usize {
        self.sums * self.windows.buckets()
    }

    /// Room for this plan alone.
    pub(crate) fn lay_out<C: Curve>(
        self,
        arena: &mut Arena,
        gpu: &Gpu,
        tuning: &Tuning,
    ) -> Box<dyn DenseSum<C>> {
        match self.method {
            Method::Affine | Method::Xyzz => Box::new(RoundsSum::new(arena, self, gpu)),
            Method::General => {
                Box::new(GeneralSum::new(arena, self, gpu.resident_threads(C::ACCUMULATE) * tuning.waves))
            }
        }
    }

    /// The plan that takes over if this one gives up. It has the same windows and passes.
    pub(crate) fn fallback(self) -> Self {
        Self { method: Method::General, ..self }
    }

    /// The memory for this plan and then, in the same place, for its fallback.
    pub(crate) fn size<C: Curve>(self, gpu: &Gpu, tuning: &Tuning) -> usize {
        let size = |plan: Self| Arena::measure(|arena| plan.lay_out::<C>(arena, gpu, tuning));
        size(self).max(size(self.fallback()))
    }

    /// The fastest plan that fits in `room` bytes. There is one if `room` is at least [`least`](Self::least).
    pub(crate) fn choose<C: Curve>(demand: Demand, gpu: &Gpu, tuning: &Tuning, room: usize) -> Self {
        let mut plans: Vec<_> = Self::candidates(demand, tuning).collect();
        let wants_affine = tuning.addition == Addition::Affine && demand.sums * demand.terms >= LARGE;
        let forced = tuning.forced_method.or(wants_affine.then_some(Method::Affine));
        let rank = |plan: &Self| (Some(plan.method) != forced, plan.time::<C>(demand, gpu, tuning) as u64);
        plans.sort_by_cached_key(rank);
        plans.into_iter().find(|plan| plan.size::<C>(gpu, tuning) <= room).expect("the least plan fits")
    }

    /// The least memory in which the MSM runs.
    pub(crate) fn least<C: Curve>(demand: Demand, gpu: &Gpu, tuning: &Tuning) -> usize {
        let pass = Self::passes(demand).last().expect("there is a pass size");
        let general = |windows| Self { method: Method::General, windows, sums: demand.sums, pass };
        Windows::all()
            .map(|windows| general(windows).size::<C>(gpu, tuning))
            .min()
            .expect("there are windows")
    }

    fn passes(demand: Demand) -> impl Iterator<Item = usize> {
        let halve = move |&each: &usize| {
            Some(each.div_ceil(2)).filter(|&half| half < each && half * demand.sums >= demand.least_pass)
        };
        let most = (demand.most_pass / demand.sums).max(1);
        std::iter::successors(Some(most), halve).map(move |each| each * demand.sums)
    }

    fn candidates(demand: Demand, tuning: &Tuning) -> impl Iterator<Item = Self> {
        let affine = (tuning.addition != Addition::Xyzz).then_some(Method::Affine);
        let methods = [Method::General, Method::Xyzz].into_iter().chain(affine);
        let plans = methods.flat_map(move |method| {
            Self::passes(demand).flat_map(move |pass| {
                Windows::all().map(move |windows| Self { method, windows, sums: demand.sums, pass })
            })
        });
        plans.filter(|&plan| plan.method == Method::General || Sorter::takes(plan))
    }

    /// The time that it takes, in nanoseconds.
    pub(crate) fn time<C: Curve>(self, demand: Demand, gpu: &Gpu, tuning: &Tuning) -> f64 {
        let costs = C::costs(&tuning.costs);
        let MethodCosts { addition, visit, round, fold } = match self.method {
            Method::Affine => costs.affine,
            Method::Xyzz => costs.xyzz,
            Method::General => {
                MethodCosts { addition: GENERAL_COST * costs.xyzz.addition, round: 0.0, ..costs.xyzz }
            }
        };
        let [additions, visits, rounds] = self.work::<C>(demand, gpu);
        addition * additions + visit * visits + round * rounds + fold * self.buckets() as f64
    }

    /// About how many additions, visits to a bucket and rounds its passes make.
    pub(crate) fn work<C: Curve>(self, Demand { terms, fill, .. }: Demand, gpu: &Gpu) -> [f64; 3] {
        let additions = (self.windows.count() * self.sums * terms) as f64 * fill;
        let pass = self.pass.min((FULL_PASS as f64 / fill) as usize);
        let passes = (self.sums * terms).div_ceil(pass) as f64;
        // The fullest bucket of a pass sets its number of rounds.
        let load = (pass / self.sums).min(terms) as f64 * fill / f64::from(1 << self.windows.log_group());
        let rounds = passes * (load + 3.0 * load.sqrt() + 1.0);
        // In XYZZ a bucket has one thread, so a round that does not fill the device takes as long as one that does.
        let threads = if self.method == Method::Xyzz { gpu.resident_threads(C::ADD_ROUNDS_XYZZ) } else { 0 };
        [additions.max(rounds * threads as f64), passes * self.buckets() as f64, rounds]
    }
}

/// An MSM by its plan, and by the general method once that has given up.
pub(crate) struct Msm<C: Curve> {
    pub(crate) plan: Plan,
    pub(crate) sum: Box<dyn DenseSum<C>>,
    memory: Arena,
}

impl<C: Curve> Msm<C> {
    /// It takes the rest of `memory`, which has the plan's [`size`](Plan::size) at least.
    pub(crate) fn new(memory: Arena, plan: Plan, gpu: &Gpu, tuning: &Tuning) -> Self {
        Self { plan, sum: plan.lay_out(&mut memory.clone(), gpu, tuning), memory }
    }

    /// Turns to the general method. All terms must then be added again.
    pub(crate) fn fall_back(&mut self, gpu: &Gpu, tuning: &Tuning) {
        *self = Self::new(self.memory, self.plan.fallback(), gpu, tuning);
    }
}
