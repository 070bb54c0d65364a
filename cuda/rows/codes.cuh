// Rows whose values are small integers, kept in four bits each.
#pragma once
#include "../platform.cuh"

/// One of the two vectors that share a byte for each row of the domain, in natural order.
///
/// A row's code is its value, from -7 to 7, plus `ZERO`. The code `WIDE` says that the value is elsewhere: in a
/// buffer of scalars, in bit-reversed order.
struct RowCodes {
    static constexpr u32 WIDE = 0, ZERO = 8;
    /// If this is null, every row is wide.
    const uint8_t* bytes;
    /// 0 or 4.
    u64 shift;

    INLINE u32 code(u32 row) const { return bytes ? bytes[row] >> u32(shift) & 15 : WIDE; }
};
