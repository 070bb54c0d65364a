// Sorts well-spread keys into rounds. Round r holds entry r of every bucket that has
// one. Buckets get slots in order of their size, fullest first, so each round fills its first slots.
//
// The sort runs in shared memory: each tile of keys is ordered by bin, a run of buckets; then one block
// collects a bin's segment from every tile. Keys that crowd a bin or a bucket set `crowded`.
#pragma once
#include "pack.cuh"

/// The most bins in a window, buckets in a bin, and entries in a bin.
constexpr u32 MOST_BINS = 4096, BIN_BUCKETS = 1024, BIN_ENTRIES = 9984;
/// The bins of a run. Their keys lie side by side in a sorted tile.
constexpr u32 RUN_BINS = 8;
static_assert(RUN_BINS * BIN_BUCKETS * STRETCH <= NEGATE, "a sorted key fits a word");
/// A bucket has fewer entries than this.
constexpr u32 ROUNDS = 128;

/// Two numbers of 16 bits.
INLINE u32 pack(u32 high, u32 low) { return high << 16 | low; }
INLINE u32 high_half(u32 x) { return x >> 16; }
INLINE u32 low_half(u32 x) { return x & 0xffff; }

/// A pass's keys, with room for `tiles` tiles to a window.
struct Tiles {
    Packing packing;
    /// Once sorted, a key is its sign, its bucket's place in the run of bins, and its scalar's place in the stretch.
    u32* keys;
    /// For each window, for each tile in use, for each bin: the start and the length of its keys in the tile.
    u32* segments;
    u32 tiles;
    /// The lowest `wider` windows have twice `narrow_bins` bins, the others that many.
    u32 wider, narrow_bins, log_bin;

    INLINE u32 first_bin(u32 window) const { return (window + lesser(window, wider)) * narrow_bins; }
    INLINE u32 bins(u32 window) const { return (window < wider ? 2 : 1) * narrow_bins; }

    /// The window of the `i`th of something of which a narrow window has `narrow`.
    INLINE u32 window_of(u32 i, u32 narrow) const { return i / narrow < 2 * wider ? i / narrow / 2 : i / narrow - wider; }

    /// Runs `visit(bucket, entry)` on a whole block, for all entries of `count` bins of one run from `bin` on.
    /// `LANES` threads share a tile's keys. `bucket` is counted from the start of the run.
    ///
    /// Neighbouring blocks read the rest of each line soon after, so whole lines are fetched.
    template <u32 LANES, class Visit>
    INLINE void across_bins(u32 bin, u32 count, Visit visit) const {
        u32 window = window_of(bin, narrow_bins), first = first_bin(window), stride = bins(window);
        const u32* segment = segments + first * tiles + (bin - first);
        across_block(packing.used_tile_count() * LANES, [&](u32 t) {
            u32 used = t / LANES, tile = packing.used_tiles[used], first_place = load_with_line(segment + used * stride);
            u32 last_place = count == 1 ? first_place : load_with_line(segment + used * stride + count - 1);
            const u32* sorted = keys + (window * tiles + tile) * KEY_TILE;
            u32 end = high_half(last_place) + low_half(last_place);
            NO_UNROLL for (u32 i = high_half(first_place) + t % LANES; i < end; i += LANES) {
                u32 key = load_with_line(sorted + i);
                visit((key & ~NEGATE) >> LOG_STRETCH, (key & (NEGATE | (STRETCH - 1))) | (tile * KEY_TILE & -STRETCH));
            }
        });
    }
};

/// One block for each tile that there may be in each window. The windows of a tile come together, since they read
/// the same offsets.
struct SortTiles {
    Tiles pass;
    u64 windows;

    INLINE void operator()(u32 block) const {
        constexpr u32 RUN = RUN_BINS / 4;
        SHARED Quad staged[KEY_TILE / 4], counts[MOST_BINS / 4];
        u32 *cursors = counts[0].word, *sorted = staged[0].word, &total = sorted[0];
        u32 window = block % u32(windows), used = block / u32(windows);
        if (used >= pass.packing.used_tile_count()) return;
        u32 tile = pass.packing.used_tiles[used], length = pass.packing.length(tile);
        u32 first = pass.first_bin(window), bins = pass.bins(window), runs = (bins - 1) / (4 * RUN) + 1;
        Quad* keys = (Quad*)pass.keys + (window * pass.tiles + tile) * (KEY_TILE / 4);
        const Quad* offsets = (Quad*)pass.packing.offsets + tile * (KEY_TILE / 4);
        auto across_keys = [&](auto visit) {
            across_block((length + 3) / 4, [&](u32 t) {
                Quad q = keys[t], their_offsets = offsets[t];
                UNROLL for (u32 k = 0; k < 4; k++) {
                    u32 key = q.word[k], bin = ((key & ~NEGATE) >> pass.log_bin) - first;
                    if (4 * t + k < length && key != NO_KEY) visit(cursors + bin, key, their_offsets.word[k]);
                }
            });
        };

        across_block(runs * RUN, [&](u32 t) {
            counts[t] = {};
            if (t == 0) total = 0;
        });
        across_keys([](u32* count, u32, u32) { fetch_add(count, 1); });
        // Runs of bins may lie in any order, which spares a prefix sum.
        across_block(runs, [&](u32 t) {
            Quad run[RUN];
            u32 size = 0;
            UNROLL for (u32 i = 0; i < RUN; i++) run[i] = counts[t * RUN + i];
            UNROLL for (u32 i = 0; i < 4 * RUN; i++) size += run[i / 4].word[i % 4];
            u32 start = fetch_add(&total, size);
            UNROLL for (u32 i = 0; i < 4 * RUN; i++) {
                u32& count = run[i / 4].word[i % 4];
                u32 next = start + count;
                count = pack(start, 0);
                start = next;
            }
            UNROLL for (u32 i = 0; i < RUN; i++) counts[t * RUN + i] = run[i];
        });
        // The total lies where the first key goes, so every thread reads it before any key is placed.
        u32 key_count = total;
        wait_for_block();
        across_keys([&](u32* cursor, u32 key, u32 offset) {
            u32 place = fetch_add(cursor, 1), bucket = (key - (first << pass.log_bin)) & ((RUN_BINS << pass.log_bin) - 1);
            sorted[high_half(place) + low_half(place)] = (key & NEGATE) | bucket << LOG_STRETCH | offset;
        });
        across_block(bins, [&](u32 t) { pass.segments[first * pass.tiles + used * bins + t] = cursors[t]; });
        across_block((key_count + 3) / 4, [&](u32 t) { keys[t] = staged[t]; });
    }
};

/// A bin's buckets of one size: their place among all buckets of that size, and their number.
struct alignas(8) Peers {
    u32 first, count;
};

/// One block for each run of bins: counts its buckets' entries. A single bin has too few keys in a tile to fill a
/// sector of the cache.
struct CountBins {
    Tiles pass;
    /// For each bucket: its size, and its place among its bin's peers.
    u32* places;
    /// For each bin and size.
    Peers* peers;
    /// The buckets of each size, from zero.
    u32* census;
    u32* crowded;

    INLINE void operator()(u32 block) const {
        SHARED u32 sizes[RUN_BINS * BIN_BUCKETS], counts[RUN_BINS * ROUNDS], totals[RUN_BINS];
        u32 narrow_runs = (pass.narrow_bins + RUN_BINS - 1) / RUN_BINS, window = pass.window_of(block, narrow_runs);
        u32 before = (block - (window + lesser(window, pass.wider)) * narrow_runs) * RUN_BINS;
        if (before >= pass.bins(window)) return;
        u32 first = pass.first_bin(window) + before, bins = lesser(pass.bins(window) - before, RUN_BINS);

        across_block(greater(bins << pass.log_bin, bins * ROUNDS), [&](u32 t) {
            sizes[t] = 0;
            if (t < bins * ROUNDS) counts[t] = 0;
            if (t < bins) totals[t] = 0;
        });
        pass.across_bins<8>(first, bins, [&](u32 bucket, u32) { fetch_add(sizes + bucket, 1); });
        across_block(bins << pass.log_bin, [&](u32 t) {
            u32 size = sizes[t], *of_bin = counts + (t >> pass.log_bin) * ROUNDS;
            if (size >= ROUNDS) *crowded = 1;
            places[(first << pass.log_bin) + t] = size > 0 && size < ROUNDS ? pack(size, fetch_add(of_bin + size, 1)) : 0;
        });
        across_block(bins * ROUNDS, [&](u32 t) {
            u32 size = t % ROUNDS, count = counts[t], entries = count * size;
            peers[first * ROUNDS + t] = {count ? fetch_add(census + size, count) : 0, count};
            if (count && fetch_add(totals + t / ROUNDS, entries) + entries > BIN_ENTRIES) *crowded = 1;
        });
    }
};

struct alignas(8) Round {
    u32 first_entry, slots;
};

/// One thread for each round. The last is always empty.
struct PlanRounds {
    const u32* census;
    Round* rounds;

    INLINE void operator()(u32 r) const {
        Round round = {0, 0};
        for (u32 size = 1; size < ROUNDS; size++) {
            round.first_entry += census[size] * lesser(size, r);
            if (size > r) round.slots += census[size];
        }
        rounds[r] = round;
    }
};

/// One block for each bin: writes its entries to their rounds.
struct PlaceBins {
    Tiles pass;
    const u32* places;
    const Peers* peers;
    const Round* rounds;
    const u32* crowded;
    /// Receives each slot's bucket.
    u32* owners;
    /// Receives point indices, with their keys' signs.
    u32* entries;

    INLINE void operator()(u32 bin) const {
        SHARED u32 staged[BIN_ENTRIES], cursors[BIN_BUCKETS];
        SHARED uint16_t by_size[BIN_BUCKETS];
        // For each size: its buckets here, their first slot, and the entries and buckets of smaller sizes here.
        SHARED u32 counts[ROUNDS], first_slot[ROUNDS], before[ROUNDS], first_entry[ROUNDS];
        if (*crowded) return;
        const u32* place = places + (bin << pass.log_bin);

        across_block(ROUNDS, [&](u32 size) {
            Peers these = peers[bin * ROUNDS + size];
            Round round = rounds[size];
            counts[size] = these.count;
            first_slot[size] = round.slots + these.first;
            first_entry[size] = round.first_entry;
        });
        across_block(ROUNDS, [&](u32 size) {
            u32 sum = 0;
            NO_UNROLL for (u32 first = 0; first < size; first += 8) {
                UNROLL for (u32 less = first; less < first + 8; less++) sum += less < size ? counts[less] * pack(less, 1) : 0;
            }
            before[size] = sum;
        });
        across_block(1 << pass.log_bin, [&](u32 t) {
            u32 size = high_half(place[t]), rank = low_half(place[t]);
            cursors[t] = high_half(before[size]) + rank * size;
            if (size) by_size[low_half(before[size]) + rank] = t;
        });
        pass.across_bins<4>(bin, 1, [&](u32 bucket, u32 entry) {
            staged[fetch_add(cursors + (bucket & ((1 << pass.log_bin) - 1)), 1)] = entry;
        });
        across_block(low_half(before[ROUNDS - 1]) + counts[ROUNDS - 1], [&](u32 t) {
            u32 bucket = by_size[t], size = high_half(place[bucket]);
            u32 slot = first_slot[size] + low_half(place[bucket]);
            const u32* run = staged + cursors[bucket] - size;
            owners[slot] = (bin << pass.log_bin) + bucket;
            NO_UNROLL for (u32 r = 0; r < size; r++) entries[first_entry[r] + slot] = run[r];
        });
    }
};
