//! Sorts a chunk's digits into rounds. `cuda/msm/rounds.cuh` explains it.

use super::Windows;
use crate::Result;
use crate::gpu::{Arena, Gpu, Lane, Span};
use crate::kernels::{self, CountBins, DenseKeys, Fr, PlaceBins, PlanRounds, Tiles};

/// The keys in a tile, which is also what a bin should get of a chunk.
const LOG_TILE: u32 = 13;
const LOG_BIN_BUCKETS: u32 = 10;
/// A window of two groups must have at most 4,096 bins.
const LOG_GROUP_BINS: u32 = 11;
const ROUNDS: usize = 128;
/// The most entries that a chunk may give a bucket on average, so that none has `ROUNDS` by chance.
const MOST_LOAD: usize = 32;

/// What a sort leaves.
#[derive(Clone, Copy)]
pub(super) struct Rounds {
    pub(super) plan: Span<u64>,
    pub(super) owners: Span<u32>,
    pub(super) entries: Span<u32>,
}

impl Rounds {
    pub(super) fn new(arena: &mut Arena, windows: Windows, chunk: usize) -> Self {
        Self {
            plan: arena.take(ROUNDS),
            owners: arena.take(windows.buckets()),
            entries: arena.take(windows.count() * chunk),
        }
    }
}

/// The working memory of a sort.
pub(super) struct Sorter {
    windows: Windows,
    log_bin: u32,
    keys: Span<u32>,
    segments: Span<u32>,
    places: Span<u32>,
    peers: Span<u64>,
    census: Span<u32>,
}

impl Sorter {
    /// Whether chunks of `chunk` random scalars are within its limits.
    pub(super) fn takes(windows: Windows, chunk: usize) -> bool {
        chunk <= (MOST_LOAD << windows.log_group()).min(1 << (LOG_TILE + LOG_GROUP_BINS))
            && windows.log_group() <= LOG_BIN_BUCKETS + LOG_GROUP_BINS
    }

    pub(super) fn new(arena: &mut Arena, windows: Windows, chunk: usize) -> Self {
        let (tiles, log_group) = (chunk.div_ceil(1 << LOG_TILE), windows.log_group());
        let log_bin = log_group.saturating_sub(tiles.next_power_of_two().ilog2()).min(LOG_BIN_BUCKETS);
        assert!(log_group - log_bin <= LOG_GROUP_BINS, "a window has too many bins");
        let bins = windows.buckets() >> log_bin;
        Self {
            windows,
            log_bin,
            keys: arena.take((windows.count() * tiles) << LOG_TILE),
            segments: arena.take(bins * tiles),
            places: arena.take(windows.buckets()),
            peers: arena.take(bins * ROUNDS),
            census: arena.take(ROUNDS),
        }
    }

    /// Fills `out`, or else sets `crowded`.
    pub(super) fn run(
        &self,
        gpu: &Gpu,
        lane: Lane,
        scalars: Span<Fr>,
        out: Rounds,
        crowded: Span<u32>,
    ) -> Result<()> {
        let (windows, count) = (self.windows, scalars.len().div_ceil(1 << LOG_TILE));
        let keys =
            DenseKeys { digits: windows.digits(self.keys, count << LOG_TILE, 0), scalars: scalars.ptr() };
        gpu.launch_on(lane, kernels::DENSE_KEYS, scalars.len(), keys)?;
        let tiles = Tiles {
            keys: self.keys.ptr(),
            segments: self.segments.ptr(),
            tiles: count as u32,
            scalars: scalars.len() as u32,
            wider: windows.wider() as u32,
            log_group_bins: windows.log_group() - self.log_bin,
            log_bin: self.log_bin,
            padding: 0,
        };
        gpu.launch_on(lane, kernels::SORT_TILES, windows.count() * count, tiles)?;

        let [places, census, crowded, owners, entries] =
            [self.places, self.census, crowded, out.owners, out.entries].map(Span::ptr);
        let (peers, rounds, bins) = (self.peers.ptr(), out.plan.ptr(), windows.buckets() >> self.log_bin);
        gpu.zero_on(lane, self.census)?;
        gpu.launch_on(lane, kernels::COUNT_BINS, bins, CountBins { tiles, places, peers, census, crowded })?;
        gpu.launch_on(lane, kernels::PLAN_ROUNDS, ROUNDS, PlanRounds { census, rounds })?;
        let arguments = PlaceBins { tiles, places, peers, rounds, crowded, owners, entries };
        gpu.launch_on(lane, kernels::PLACE_BINS, bins, arguments)
    }
}
