// The points of one pass of an MSM, which may lie in several allocations.
#pragma once
#include "../curve/xyzz.cuh"
#include "keys.cuh"

template <class F>
struct PointTable {
    const Affine<F>* pieces[4];
    /// Every piece but the last has `2^log_piece` points.
    u32 log_piece, piece_mask;

    /// The point that an entry names, whatever its sign.
    INLINE const Affine<F>* at(u32 entry) const { return pieces[(entry & ~NEGATE) >> log_piece] + (entry & piece_mask); }
};
