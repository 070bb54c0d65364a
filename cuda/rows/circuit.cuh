// A circuit's rows as `RowPlan` lays them out on the host, with the bits of one witness.
#pragma once
#include "../field/bls12_381.cuh"
#include "codes.cuh"
#include "variables.cuh"

struct alignas(8) Term {
    static constexpr u32 ONE = ~0u, SLOT = 1u << 31;
    /// Coefficients below this index are small: each index is the code of its value, as in `RowCodes`.
    static constexpr u32 SMALL = 16, PLUS_ONE = RowCodes::ZERO + 1, MINUS_ONE = RowCodes::ZERO - 1;
    u32 column, coefficient;
};

/// One place where a template occurs.
struct alignas(16) Instance {
    /// Set in `first_template_row` if the instance reads a variable whose bit in the centre is set.
    static constexpr u32 CENTRED = 1u << 31;
    u32 first_row, first_variable, first_slot, first_template_row;
};

/// One side of a row: its terms in one matrix.
struct Side {
    /// A side with more terms than this is long.
    static constexpr u32 MOST_SHORT = 8;
    const Term* terms;
    u32 length;

    INLINE bool is_long() const { return length > MOST_SHORT; }
};

/// What a term's coefficient multiplies: `bit`, plus the variable's wide value if it has one.
struct Operand {
    u32 variable;
    bool is_wide;
    /// The witness's bit less the centre's.
    int bit;
};

struct Circuit {
    static constexpr u32 LOG_LANDMARK = 10;
    /// In the order of their rows, and then one that starts after the last row.
    const Instance* instances;
    /// The instance of every 2^LOG_LANDMARK-th row.
    const u32* landmarks;
    const u32* slots;
    /// Where the terms start, for each side of each row of each template.
    const u32* starts;
    const Term* terms;
    const Fr* coefficients;
    /// The bits that are subtracted from the witness.
    const u64* centre;
    const u64* bits;
    RankedBits wide;
    u32 rows, sides_per_row;
    /// A launch evaluates one or two neighbouring sides of each row.
    u32 first_side, sides;

    INLINE Instance instance_of(u32 row) const {
        const Instance* instance = instances + landmarks[row >> LOG_LANDMARK];
        NO_UNROLL while (instance[1].first_row <= row) instance++;
        return *instance;
    }

    /// The launch's first or second side of `row`.
    INLINE Side side(const Instance& instance, u32 row, u32 which) const {
        u32 template_row = (instance.first_template_row & ~Instance::CENTRED) + (row - instance.first_row);
        const u32* start = starts + u64(template_row) * sides_per_row + (first_side + which);
        return {terms + start[0], start[1] - start[0]};
    }

    INLINE Operand operand(const Instance& instance, u32 column) const {
        if (column == Term::ONE) return {0, false, 1};
        u32 variable = column & Term::SLOT ? slots[instance.first_slot + (column ^ Term::SLOT)]
                                           : instance.first_variable + column;
        bool is_wide = wide.contains(variable);
        bool is_set = test_bit(bits, variable);
        bool is_centred = instance.first_template_row & Instance::CENTRED && test_bit(centre, variable);
        return {variable, is_wide, int(is_set && !is_wide) - int(is_centred)};
    }
};
