//! Sorts a pass's digits into rounds. `cuda/msm/rounds.cuh` explains it.

use super::{Plan, Points};
use crate::Result;
use crate::gpu::{Arena, Gpu, Span, Stream};
use crate::kernels::{
    self, BIN_BUCKETS, CountBins, Fr, LOG_KEY_TILE, MOST_BINS, PackKeys, Packing, PlaceBins, PlanRounds,
    ROUNDS, RUN_BINS, STRETCH, SortTiles, SortedPoints, Tally, Tiles,
};

/// The most entries that a pass may give a bucket on average, so that none has `ROUNDS` by chance.
const MOST_LOAD: usize = 48;
/// The terms that give each bin a tile's worth, where there are the most bins. A longer pass must have zeros among its
/// scalars, so that at most a twentieth more than this are left.
pub(crate) const FULL_PASS: usize = (MOST_BINS / 2) << LOG_KEY_TILE;

/// What a sort leaves.
#[derive(Clone, Copy)]
pub(super) struct Rounds {
    pub(super) plan: Span<u64>,
    pub(super) owners: Span<u32>,
    pub(super) entries: Span<u32>,
}

impl Rounds {
    pub(super) fn new(arena: &mut Arena, plan: Plan) -> Self {
        Self {
            plan: arena.take(ROUNDS),
            owners: arena.take(plan.buckets()),
            entries: arena.take(plan.windows.count() * plan.pass),
        }
    }

    /// The kernels' view of these rounds of `points`.
    pub(super) fn of(self, points: Points, crowded: Span<u32>) -> SortedPoints {
        SortedPoints {
            points: points.table,
            entries: self.entries.ptr(),
            owners: self.owners.ptr(),
            rounds: self.plan.ptr(),
            crowded: crowded.ptr(),
        }
    }
}

/// The working memory of a sort.
pub(super) struct Sorter {
    plan: Plan,
    tallies: Span<Tally>,
    used_tiles: Span<u32>,
    offsets: Span<u32>,
    keys: Span<u32>,
    segments: Span<u32>,
    places: Span<u32>,
    peers: Span<u64>,
    census: Span<u32>,
}

impl Sorter {
    /// Whether the plan's passes are within its limits, if their scalars are well spread.
    pub(super) fn takes(plan: Plan) -> bool {
        let Plan { windows, sums, pass, .. } = plan;
        let groups = sums << usize::from(windows.wider() > 0);
        pass.min(FULL_PASS) / sums <= MOST_LOAD << windows.log_group()
            && groups << (windows.log_group() - log_bin(plan, pass)) <= MOST_BINS
    }

    pub(super) fn new(arena: &mut Arena, plan: Plan) -> Self {
        let tiles = plan.pass.div_ceil(1 << LOG_KEY_TILE);
        let bins = plan.buckets() >> log_bin(plan, plan.pass);
        Self {
            plan,
            tallies: arena.take(1 + plan.pass.div_ceil(STRETCH)),
            used_tiles: arena.take(tiles),
            offsets: arena.take(tiles << LOG_KEY_TILE),
            keys: arena.take((plan.windows.count() * tiles) << LOG_KEY_TILE),
            segments: arena.take(bins * tiles),
            places: arena.take(plan.buckets()),
            peers: arena.take(bins * ROUNDS),
            census: arena.take(ROUNDS),
        }
    }

    /// Fills `out`, or else sets `crowded`.
    pub(super) fn run(
        &self,
        gpu: &Gpu,
        stream: Stream,
        scalars: Span<Fr>,
        out: Rounds,
        crowded: Span<u32>,
    ) -> Result<()> {
        let Plan { windows, sums, .. } = self.plan;
        let count = scalars.len().div_ceil(1 << LOG_KEY_TILE);
        let log_bin = log_bin(self.plan, scalars.len());
        let packing = self.pack(gpu, stream, scalars)?;
        let pass = Tiles {
            packing,
            keys: self.keys.ptr(),
            segments: self.segments.ptr(),
            tiles: count as u32,
            wider: windows.wider() as u32,
            narrow_bins: (sums << (windows.log_group() - log_bin)) as u32,
            log_bin,
        };
        let arguments = SortTiles { pass, windows: windows.count() as u64 };
        gpu.launch_on(stream, kernels::SORT_TILES, windows.count() * count, arguments)?;

        let [places, census, crowded, owners, entries] =
            [self.places, self.census, crowded, out.owners, out.entries].map(Span::ptr);
        let peers = self.peers.ptr();
        let rounds = out.plan.ptr();
        let bins = self.plan.buckets() >> log_bin;
        gpu.zero_on(stream, self.census)?;
        let runs = windows.groups() * (pass.narrow_bins as usize).div_ceil(RUN_BINS);
        gpu.launch_on(stream, kernels::COUNT_BINS, runs, CountBins { pass, places, peers, census, crowded })?;
        gpu.launch_on(stream, kernels::PLAN_ROUNDS, ROUNDS, PlanRounds { census, rounds })?;
        let arguments = PlaceBins { pass, places, peers, rounds, crowded, owners, entries };
        gpu.launch_on(stream, kernels::PLACE_BINS, bins, arguments)
    }

    /// Writes the keys of the scalars that are not zero.
    fn pack(&self, gpu: &Gpu, stream: Stream, scalars: Span<Fr>) -> Result<Packing> {
        let Plan { windows, sums, .. } = self.plan;
        let stretches = scalars.len().div_ceil(STRETCH);
        let packing = Packing {
            tallies: self.tallies.ptr(),
            used_tiles: self.used_tiles.ptr(),
            offsets: self.offsets.ptr(),
        };
        let arguments = PackKeys {
            digits: windows.keys(scalars, sums, self.keys, scalars.len().next_multiple_of(1 << LOG_KEY_TILE)),
            packing,
            scalars: scalars.len() as u32,
            stretches: stretches as u32,
        };
        gpu.zero_on(stream, self.tallies)?;
        gpu.launch_on(stream, kernels::PACK_KEYS, stretches * scalars.len().min(STRETCH), arguments)?;
        Ok(packing)
    }
}

/// The logarithm of the buckets in a bin, for a pass of `terms` terms.
fn log_bin(plan: Plan, terms: usize) -> u32 {
    let tiles_of_a_sum = terms.min(FULL_PASS).div_ceil(plan.sums << LOG_KEY_TILE);
    plan.windows
        .log_group()
        .saturating_sub(tiles_of_a_sum.next_power_of_two().ilog2())
        .min(BIN_BUCKETS.ilog2())
}
