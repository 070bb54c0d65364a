// The first level of the tree over affine buckets, mostly by affine additions.
//
// A square of 16 by 16 buckets has the moment 16 times that of its rows' sums, plus that of its columns' sums.
// Those sums are rounds like any others, and cost 12 products a bucket where running sums in XYZZ cost 24.
#pragma once
#include "../curve/xyzz.cuh"
#include "rounds.cuh"

constexpr u32 LOG_SIDE = 4, SIDE = 1 << LOG_SIDE;

/// One thread for each slot: the sums of all rows, then those of all columns.
struct PlanFold {
    Round* rounds;
    u32* owners;
    u32* entries;
    u64 slots;

    INLINE void operator()(u32 slot) const {
        u32 rows = slots / 2, column = slot - rows;
        u32 first = slot < rows ? slot * SIDE : column / SIDE * SIDE * SIDE + column % SIDE;
        u32 step = slot < rows ? 1 : SIDE;
        owners[slot] = slot;
        for (u32 r = 0; r < SIDE; r++) entries[r * slots + slot] = first + r * step;
        if (slot <= SIDE) rounds[slot] = {slot * u32(slots), slot < SIDE ? u32(slots) : 0};
    }
};

/// One thread for each square. It leaves what a level of `ReduceBuckets` with a fan of 256 would.
template <class F>
struct FoldSquares {
    const Affine<F>* row_sums;
    const Affine<F>* column_sums;
    Xyzz<F>* sums;
    Xyzz<F>* moments;

    INLINE void operator()(u32 t) const {
        Xyzz<F> moment = Xyzz<F>::infinity();
        NO_UNROLL for (u32 half = 0; half < 2; half++) {
            const Affine<F>* lines = (half ? column_sums : row_sums) + t * SIDE;
            Xyzz<F> sum = Xyzz<F>::infinity();
            NO_UNROLL for (u32 i = SIDE; i-- > 0;) {
                sum.add(lines[i]);
                if (i > 0) moment.add(sum);
            }
            sums[t] = sum;
            NO_UNROLL for (u32 i = 0; !half && i < LOG_SIDE; i++) moment.double_in_place();
        }
        moments[t] = moment;
    }
};
