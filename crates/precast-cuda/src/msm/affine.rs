//! A dense sum by affine additions. `cuda/msm/rounds.cuh` and `cuda/msm/affine.cuh` explain it.

use blstrs::G1Projective as G1;

use super::reduce::Tree;
use super::{DenseSum, Windows};
use crate::Result;
use crate::gpu::{Arena, Gpu, Span};
use crate::kernels::{self, AddRounds, CountBins, DenseKeys, Fr, PlaceBins, PlanRounds, SeedBuckets, Tiles};
use crate::points::{Affine, Curve, Xyzz};
use crate::tuning::Tuning;

/// The keys in a tile, which is also what a bin should get of a chunk.
const LOG_TILE: u32 = 13;
const LOG_BIN_BUCKETS: u32 = 10;
/// A window of two groups must have at most 4,096 bins.
const LOG_GROUP_BINS: u32 = 11;
const ROUNDS: usize = 128;
/// The most entries that a chunk may give a bucket on average, so that none has `ROUNDS` by chance.
const MOST_LOAD: usize = 32;

pub(crate) struct AffineSum {
    windows: Windows,
    threads: usize,
    log_bin: u32,
    keys: Span<u32>,
    segments: Span<u32>,
    places: Span<u32>,
    peers: Span<u64>,
    census: Span<u32>,
    rounds: Span<u64>,
    owners: Span<u32>,
    entries: Span<u32>,
    buckets: Span<Affine<G1>>,
    kept: Span<Affine<G1>>,
    failed: Span<u32>,
    tree: Tree<G1>,
}

impl AffineSum {
    /// Whether chunks of `chunk` random scalars are within its limits, and faster than with XYZZ.
    pub(crate) fn pays(gpu: &Gpu, tuning: &Tuning, windows: Windows, chunk: usize) -> bool {
        let slots = windows.buckets() / gpu.resident_threads(kernels::ADD_ROUNDS);
        tuning.affine_slots.is_some_and(|least| slots >= least)
            && chunk <= MOST_LOAD << windows.log_group()
            && windows.log_group() <= LOG_BIN_BUCKETS + LOG_GROUP_BINS
    }

    /// Room for chunks of `chunk` points.
    pub(crate) fn new(arena: &mut Arena, gpu: &Gpu, windows: Windows, chunk: usize) -> Self {
        let (tiles, buckets) = (chunk.div_ceil(1 << LOG_TILE), windows.buckets());
        let log_bin =
            windows.log_group().saturating_sub(tiles.next_power_of_two().ilog2()).min(LOG_BIN_BUCKETS);
        assert!(windows.log_group() - log_bin <= LOG_GROUP_BINS, "a window has too many bins");
        let bins = buckets >> log_bin;
        Self {
            windows,
            threads: gpu.resident_threads(kernels::ADD_ROUNDS),
            log_bin,
            keys: arena.take((windows.count() * tiles) << LOG_TILE),
            segments: arena.take(bins * tiles),
            places: arena.take(buckets),
            peers: arena.take(bins * ROUNDS),
            census: arena.take(ROUNDS),
            rounds: arena.take(ROUNDS),
            owners: arena.take(buckets),
            entries: arena.take(windows.count() * chunk),
            buckets: arena.take(buckets),
            kept: arena.take(buckets.next_multiple_of(32)),
            failed: arena.take(1),
            tree: Tree::over_digits(arena, windows, 1),
        }
    }
}

impl DenseSum<G1> for AffineSum {
    fn windows(&self) -> Windows {
        self.windows
    }

    fn clear(&self, gpu: &Gpu) -> Result<()> {
        gpu.zero(self.failed)?;
        let seed = G1::hash_to_curve(b"an empty bucket", b"precast", &[]).to_device();
        let arguments = SeedBuckets { seed, buckets: self.buckets.ptr(), padding: 0 };
        gpu.launch(kernels::SEED_BUCKETS, self.buckets.len(), arguments)
    }

    fn sort(&self, gpu: &Gpu, scalars: Span<Fr>) -> Result<()> {
        let (windows, count) = (self.windows, scalars.len().div_ceil(1 << LOG_TILE));
        let keys =
            DenseKeys { digits: windows.digits(self.keys, count << LOG_TILE, 0), scalars: scalars.ptr() };
        gpu.launch(kernels::DENSE_KEYS, scalars.len(), keys)?;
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
        gpu.launch(kernels::SORT_TILES, windows.count() * count, tiles)?;

        let [places, census, failed, owners, entries] =
            [self.places, self.census, self.failed, self.owners, self.entries].map(Span::ptr);
        let (peers, rounds, bins) = (self.peers.ptr(), self.rounds.ptr(), windows.buckets() >> self.log_bin);
        gpu.zero(self.census)?;
        gpu.launch(kernels::COUNT_BINS, bins, CountBins { tiles, places, peers, census, failed })?;
        gpu.launch(kernels::PLAN_ROUNDS, ROUNDS, PlanRounds { census, rounds })?;
        gpu.launch(
            kernels::PLACE_BINS,
            bins,
            PlaceBins { tiles, places, peers, rounds, failed, owners, entries },
        )
    }

    fn accumulate(&self, gpu: &Gpu, points: Span<Affine<G1>>) -> Result<()> {
        let arguments = AddRounds {
            points: points.ptr(),
            entries: self.entries.ptr(),
            owners: self.owners.ptr(),
            rounds: self.rounds.ptr(),
            buckets: self.buckets.ptr(),
            kept: self.kept.ptr(),
            failed: self.failed.ptr(),
            threads: self.threads as u32,
            padding: 0,
        };
        gpu.launch(kernels::ADD_ROUNDS, self.threads, arguments)
    }

    /// Waits for the additions. The tree is queued afterwards, so the device has work while the host plans on.
    fn reduce(&self, gpu: &Gpu, out: Span<Xyzz<G1>>) -> Result<bool> {
        if gpu.download(self.failed)? != [0] {
            return Ok(false);
        }
        self.tree.run(gpu, kernels::REDUCE_AFFINE_BUCKETS, self.buckets, out).map(|()| true)
    }
}
