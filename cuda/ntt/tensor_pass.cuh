// A pass of nine stages, of which six run on the tensor cores.
//
// The last two stages have fewer than sixteen butterflies for each twiddle, and stage 0 comes with the twist or the
// weights. Those are ordinary, and take their values straight from the device's memory or put them there.
#pragma once
#include "pass.cuh"
#include "tensor_tile.cuh"

/// `NttPass` for tiles of nine stages and four columns. One block of eight warps for each.
///
/// Warp `w` takes elements `16 w` to `16 w + 15` of every 128 through stages 0 to 3, and a run of 256 adjacent
/// elements through the others. So warps wait for each other only once in between.
template <bool INVERSE, bool FORWARD>
struct TensorPass : NttPass<INVERSE, FORWARD> {
    using Base = NttPass<INVERSE, FORWARD>;
    using Base::data, Base::finish, Base::log_stride, Base::tables;

    INLINE void operator()(u32 block) const {
        DynamicShared<TensorTile> shared;
        TensorTile& tile = *shared;
        u32 origin = this->origin_of(block);
        across_whole_warps(WARPS, [&](u32 warp) {
            each_lane([&](u32 lane) { begin(tile, block, origin, warp, lane); });
        });
        if (INVERSE) across_whole_warps(WARPS, [&](u32 warp) { undo_stages_4_to_8(tile, origin, warp); });
        across_whole_warps(WARPS, [&](u32 warp) {
            if (INVERSE) stages_1_to_3<true>(tile, origin, warp);
            stage_0(tile, origin, warp);
            if (FORWARD) stages_1_to_3<false>(tile, origin, warp);
        });
        if (FORWARD) across_whole_warps(WARPS, [&](u32 warp) { stages_4_to_8(tile, origin, warp); });
    }

  private:
    static constexpr u32 WARPS = 8, RUN = TensorTile::SIZE / WARPS, HALF = TensorTile::SIZE / 2;
    static constexpr u32 COLUMNS = 1 << TensorTile::LOG_COLUMNS;
    /// A block has the elements of a later one fetched. This many start in half of the time that one takes.
    static constexpr u32 BLOCKS_AHEAD = 132;

    /// How far apart two elements of a column are in memory, if they are `distance` apart in the tile.
    INLINE u32 stride(u32 distance) const { return distance / COLUMNS << log_stride; }

    INLINE bool has_coded_input() const { return !FORWARD && this->input.bytes; }

    /// Whether the pass does more with its results than to store them for the next.
    INLINE bool finishes() const { return INVERSE != FORWARD && finish != Finish::Continue; }

    /// Fills all of the tile but its elements, and has those brought to the L2 cache.
    INLINE void begin(TensorTile& tile, u32 block, u32 origin, u32 warp, u32 lane) const {
        u32 first = RUN * warp + lane;
        u32 at = this->position(origin, first);
        if (!has_coded_input()) {
            u32 later = low_bits(block + BLOCKS_AHEAD, tables.log_size - TensorTile::STAGES - TensorTile::LOG_COLUMNS);
            const Fr* wanted = data + (at - origin + this->origin_of(later));
            UNROLL for (u32 k = 0; k < RUN / 32; k++) prefetch(wanted + stride(32 * k));
        }
        if (has_coded_input() || finishes()) {
            RowCodes rows = INVERSE ? this->input : this->factors;
            u32 codes[RUN / 32];
            UNROLL for (u32 k = 0; k < RUN / 32; k++)
                codes[k] = rows.code(reverse_bits(at + stride(32 * k), tables.log_size));
            UNROLL for (u32 k = 0; k < RUN / 32; k++) {
                tile.codes[first + 32 * k] = codes[k];
                bool is_read = has_coded_input() ? codes[k] == RowCodes::WIDE : this->reads_other(codes[k]);
                if (is_read) prefetch((has_coded_input() ? data : this->other) + (at + stride(32 * k)));
            }
        }
        this->prepare(tile, origin, 32 * warp + lane);
    }

    INLINE void stage_0(TensorTile& tile, u32 origin, u32 warp) const {
        u32 root = this->root_at(origin);
        NO_UNROLL for (u32 first = 16 * warp; first < HALF; first += 256) each_lane([&](u32 lane) {
            u32 i = first + lane / 16 * 128 + lane % 16;
            u32 a_at = this->position(origin, i);
            u32 b_at = a_at + stride(HALF);
            Loose a = INVERSE ? tile.joined(i) : Loose::from(Fr(data[a_at]));
            Loose b = INVERSE ? tile.joined(i + HALF) : Loose::from(Fr(data[b_at]));
            const Twist& twist = tile.twists[lane % COLUMNS];
            u32 to_fraction = 32 - tables.log_size;
            if (INVERSE && FORWARD) tile.reweigh_pair(a, b, a_at << to_fraction, b_at << to_fraction, true);
            else if (INVERSE) tile.merge_first(a, b, tables.twiddles, root, this->is_twisted(), twist);
            else tile.split_first(a, b, tables.twiddles, root, this->is_twisted(), twist);
            if (FORWARD) {
                tile.set(i, a);
                tile.set(i + HALF, b);
            } else {
                this->store(tile.reducer, a, a_at, 0);
                this->store(tile.reducer, b, b_at, 0);
            }
        });
        wait_for_warp();
    }

    template <bool UNDO>
    INLINE void stages_1_to_3(TensorTile& tile, u32 origin, u32 warp) const {
        NO_UNROLL for (u32 half = 0; half < 2; half++) {
            u32 block = 2 * this->root_at(origin) + half;
            tile.three_stages<UNDO, HALF / 8>(half * HALF + 16 * warp, tables.twiddles, block);
        }
        wait_for_warp();
    }

    template <bool UNDO>
    INLINE void stages_4_to_6(TensorTile& tile, u32 origin, u32 warp) const {
        NO_UNROLL for (u32 half = 0; half < 2; half++) {
            u32 piece = 2 * warp + half;
            tile.three_stages<UNDO, 16>(piece * RUN / 2, tables.twiddles, 16 * this->root_at(origin) + piece);
        }
        wait_for_warp();
    }

    INLINE void stages_4_to_8(TensorTile& tile, u32 origin, u32 warp) const {
        stages_4_to_6<false>(tile, origin, warp);
        each_four(origin, warp, [&](u32 i, u32 at, u32 block) {
            Loose x[4];
            UNROLL for (u32 k = 0; k < 4; k++) x[k] = tile.joined(i + k * COLUMNS);
            tile.split_four(x, tables.twiddles, block);
            if (finishes()) UNROLL for (u32 k = 0; k < 4; k++) tile.set(i + k * COLUMNS, x[k]);
            else UNROLL for (u32 k = 0; k < 4; k++) data[at + stride(k * COLUMNS)] = tile.reducer.narrow(x[k]);
        });
        if (!finishes()) return;
        // A loop keeps the long code of a finish from being there four times.
        NO_UNROLL for (u32 first = RUN * warp; first < RUN * (warp + 1); first += 32) each_lane([&](u32 lane) {
            u32 i = first + lane;
            this->store(tile.reducer, tile.get(i), this->position(origin, i), tile.codes[i]);
        });
    }

    INLINE void undo_stages_4_to_8(TensorTile& tile, u32 origin, u32 warp) const {
        each_four(origin, warp, [&](u32 i, u32 at, u32 block) {
            Loose x[4];
            UNROLL for (u32 k = 0; k < 4; k++) {
                u32 code = has_coded_input() ? tile.codes[i + k * COLUMNS] : RowCodes::WIDE;
                x[k] = Loose::from(this->load(at + stride(k * COLUMNS), code));
            }
            tile.merge_four(x, tables.twiddles, block);
            UNROLL for (u32 k = 0; k < 4; k++) tile.set(i + k * COLUMNS, x[k]);
        });
        stages_4_to_6<true>(tile, origin, warp);
    }

    /// Runs `body(i, at, block)` for every four of the warp's elements that the last two stages combine. The first is
    /// element `i` of the tile, and at position `at` in memory.
    template <class Body>
    INLINE void each_four(u32 origin, u32 warp, Body body) const {
        NO_UNROLL for (u32 half = 0; half < 2; half++) each_lane([&](u32 lane) {
            u32 piece = 16 * warp + 8 * half + lane / COLUMNS;
            u32 i = 4 * COLUMNS * piece + lane % COLUMNS;
            body(i, this->position(origin, i), 128 * this->root_at(origin) + piece);
        });
        wait_for_warp();
    }
};

using TensorForward = TensorPass<false, true>;
using TensorInverse = TensorPass<true, false>;
using TensorDerivative = TensorPass<true, true>;
