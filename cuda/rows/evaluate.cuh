// One matrix times the witness, from the PCE's templates.
#pragma once
#include "../field/bls12_381.cuh"
#include "variables.cuh"

struct alignas(8) Term {
    static constexpr u32 ONE = ~0u, SLOT = 1u << 31;
    u32 column, coefficient;
};

/// A template and the run of instances that use it.
struct alignas(16) Group {
    u32 first_thread, first_row, first_instance, instances;
};

struct Instance {
    u32 first_row, first_variable, first_slot;
};

/// One thread for each row of the domain; the output is in bit-reversed order.
///
/// Neighbouring threads take the same row of different instances of a template. They then walk the same
/// terms, so a row of thousands of terms stalls no short one beside it.
struct EvaluateRows {
    const Group* groups;
    const Instance* instances;
    const u32* slots;
    const u32* starts;
    const Term* terms;
    const Fr* coefficients;
    const u64* bits;
    RankedBits wide;
    /// Wide values `first_value` to `end_value`. The first such window also takes the bits and the
    /// constants, and overwrites the output; later ones add to it.
    const Fr* values;
    /// If set, every window adds to the output, after multiplying each row by its twin here.
    const Fr* factors;
    Fr* out;
    u32 first_value, end_value;
    u32 group_count, rows, log_domain, matrix;
    /// Zero to leave out the constant variable.
    u64 constants;

    INLINE void operator()(u32 thread) const {
        if (thread >= rows) {
            if (!factors) out[reverse_bits(thread, log_domain)] = Fr::zero();
            return;
        }
        Group group = groups[find_group(thread)];
        u32 row = (thread - group.first_thread) / group.instances;
        Instance instance = instances[group.first_instance + (thread - group.first_thread) % group.instances];
        const u32* start = starts + 3 * u64(group.first_row + row) + matrix;
        u32 place = reverse_bits(instance.first_row + row, log_domain);

        Fr sum = first_value == 0 || factors ? Fr::zero() : out[place];
        NO_UNROLL for (u32 i = start[0], end = start[1]; i < end; i++) add_term(sum, terms[i], instance);
        if (!factors) out[place] = sum;
        else if (!sum.is_null()) out[place] = Fr(out[place]) + sum * Fr(factors[place]);
    }

  private:
    INLINE u32 find_group(u32 thread) const {
        u32 low = 0, high = group_count;
        while (high - low > 1) {
            u32 middle = (low + high) / 2;
            if (groups[middle].first_thread <= thread) low = middle;
            else high = middle;
        }
        return low;
    }

    INLINE void add_term(Fr& sum, Term term, const Instance& instance) const {
        if (term.column != Term::ONE) {
            u32 variable = term.column & Term::SLOT ? slots[instance.first_slot + (term.column ^ Term::SLOT)]
                                                    : instance.first_variable + term.column;
            if (wide.contains(variable)) return add_wide(sum, term.coefficient, wide.rank(variable));
            if (!test_bit(bits, variable)) return;
        } else if (!constants) {
            return;
        }
        if (first_value == 0) sum = sum + Fr(coefficients[term.coefficient]);
    }

    /// Coefficients 0 and 1 are plus and minus one.
    INLINE void add_wide(Fr& sum, u32 coefficient, u32 rank) const {
        if (rank < first_value || rank >= end_value) return;
        Fr value = values[rank - first_value];
        if (coefficient > 1) value = value * Fr(coefficients[coefficient]);
        sum = coefficient == 1 ? sum - value : sum + value;
    }
};

/// Brings rows that arrived ready, in natural order, into bit-reversed order. One thread for each.
struct ReverseOrder {
    Fr* data;
    u64 log_domain;

    INLINE void operator()(u32 i) const {
        u32 j = reverse_bits(i, log_domain);
        if (i >= j) return;
        Fr a = data[i], b = data[j];
        data[i] = b;
        data[j] = a;
    }
};
