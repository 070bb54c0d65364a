// Turns a witness's wide values into the terms of a dense MSM, with equal values grouped.
//
// Merkle paths share their upper nodes, so witnesses repeat values. Adding the points of equal values first
// costs one addition each in place of one a window, and leaves scalars that are spread well enough for rounds.
//
// The terms of several sums are interleaved: term `i` belongs to sum `i % sums`. A zero scalar marks a gap.
#pragma once
#include "point_table.cuh"

/// One thread for each of a run of one witness's wide values. Appends those that add something to the sum.
template <class F>
struct StageTerms {
    QueryChunk chunk;
    RankedBits wide;
    /// The run, and the chunk's points.
    const Fr* values;
    const Affine<F>* chunk_points;
    Fr* scalars;
    Affine<F>* points;
    /// The terms that this sum has so far.
    u32* count;
    /// The rank of the run's first value, and a variable after its last.
    u32 first_value, end_variable, sum, sums;

    INLINE void operator()(u32 t) const {
        u32 variable = variable_of(first_value + t);
        if (!chunk.used.contains(variable)) return;
        Fr value = values[t];
        Affine<F> point = chunk_points[chunk.point(variable)];
        if (value.is_null() || point.is_infinity()) return;
        u32 term = fetch_add(count, 1) * sums + sum;
        scalars[term] = value;
        points[term] = point;
    }

  private:
    /// The variable of the wide value of this rank: a search for its word, then for its bit.
    INLINE u32 variable_of(u32 rank) const {
        u32 low = chunk.first_variable / 64, high = (end_variable - 1) / 64;
        while (low < high) {
            u32 middle = (low + high + 1) / 2;
            if (wide.ranks[middle] <= rank) low = middle;
            else high = middle - 1;
        }
        u64 word = wide.words[low];
        u32 before = rank - wide.ranks[low], bit = 0;
        UNROLL for (u32 step = 32; step > 0; step /= 2) {
            if (count_ones(word & ((u64(1) << (bit + step)) - 1)) <= before) bit += step;
        }
        return 64 * low + bit;
    }
};

/// Groups of terms with equal scalars. The first term of a group to reach the hash table leads it.
struct TermGroups {
    /// From a leader to its last follower, and from each follower to the one before: a term's index plus one.
    u32* links;
    /// For each leader, the terms that have asked to follow it.
    u32* followers;
    /// The leaders that have followers, and their number.
    u32* leaders;
    u32* leader_count;
};

/// One thread for each term. A follower's scalar becomes zero.
struct GroupTerms {
    /// One thread adds a whole group, so a full group is passed over, and the next slot starts another. A term
    /// that finds no slot stays by itself, which is always right.
    static constexpr u32 MOST_FOLLOWERS = 255, MOST_PROBES = 48;
    /// A slot holds its leader's index plus one, and above that some bits of the hash.
    static constexpr u32 INDEX_MASK = (1 << 26) - 1;

    TermGroups groups;
    Fr* scalars;
    u32* table;
    u32 slots, sums;

    INLINE void operator()(u32 i) const {
        Fr value = scalars[i];
        if (value.is_null()) return;
        u64 hash = i % sums;
        UNROLL for (int k = 0; k < Fr::N; k++) hash = (hash ^ hash >> 29 ^ value.limb[k]) * 0x9e3779b97f4a7c15;
        u32 slot = (hash >> 32) * slots >> 32, tag = u32(hash) & ~INDEX_MASK;
        NO_UNROLL for (u32 probe = 0; probe < MOST_PROBES; probe++, slot = slot + 1 < slots ? slot + 1 : 0) {
            u32 held = compare_swap(table + slot, 0, tag | (i + 1)), leader = (held & INDEX_MASK) - 1;
            if (held == 0) return;
            if ((held & ~INDEX_MASK) != tag || leader % sums != i % sums) continue;
            if (!(scalars[leader] - value).is_null()) continue;
            u32 before = fetch_add(groups.followers + leader, 1);
            if (before >= MOST_FOLLOWERS) continue;
            if (before == 0) groups.leaders[fetch_add(groups.leader_count, 1)] = leader;
            groups.links[i] = exchange(groups.links + leader, i + 1);
            scalars[i] = Fr::zero();
            return;
        }
    }
};

/// One block for each run of leaders that there may be. Orders it by the size of their groups, largest first, so
/// that the threads of a warp have about equally many points to add.
struct OrderGroups {
    static constexpr u32 RUN = 4096, SIZES = GroupTerms::MOST_FOLLOWERS + 1;

    TermGroups groups;

    INLINE void operator()(u32 block) const {
        SHARED u32 ordered[RUN], cursors[SIZES];
        u32 first = block * RUN, *leaders = groups.leaders + first;
        if (first >= *groups.leader_count) return;
        u32 length = lesser(*groups.leader_count - first, RUN);
        auto cursor_of = [&](u32 leader) { return cursors + SIZES - 1 - lesser(groups.followers[leader], SIZES - 1); };
        across_block(SIZES, [&](u32 t) { cursors[t] = 0; });
        across_block(length, [&](u32 t) { fetch_add(cursor_of(leaders[t]), 1); });
        across_block(1, [&](u32) {
            for (u32 size = 0, before = 0; size < SIZES; size++) {
                u32 count = cursors[size];
                cursors[size] = before;
                before += count;
            }
        });
        across_block(length, [&](u32 t) { ordered[fetch_add(cursor_of(leaders[t]), 1)] = leaders[t]; });
        across_block(length, [&](u32 t) { leaders[t] = ordered[t]; });
    }
};

/// Adds the followers' points to their leader's. One thread for each group there may be.
///
/// An inversion costs more than a small group's additions. So where a run has only small groups, a thread takes
/// `SHARE` of them, from the largest to the smallest, and makes their sums affine with one inversion.
template <class F>
struct MergeGroups {
    static constexpr u32 SHARE = 8, MOST_SHARING_FOLLOWERS = 15, RUN = OrderGroups::RUN;

    TermGroups groups;
    Fr* scalars;
    Affine<F>* points;

    INLINE void operator()(u32 t) const {
        if (t >= *groups.leader_count) return;
        u32 start = t / RUN * RUN, end = lesser(start + RUN, *groups.leader_count);
        bool are_small = groups.followers[groups.leaders[start]] <= MOST_SHARING_FOLLOWERS;
        u32 step = are_small ? (end - start + SHARE - 1) / SHARE : RUN, place = t;
        if (t - start >= step) return;
        F product = F::one();
        NO_UNROLL for (; place < end; place += step) merge(groups.leaders[place], product);
        F inverse = product.inverse();
        NO_UNROLL while (place > t) divide(groups.leaders[place -= step], inverse);
    }

  private:
    /// Once a group is summed, the place of a follower's point keeps the sum's denominator, and the product of those
    /// before it.
    INLINE Affine<F>& kept(u32 leader) const { return points[groups.links[leader] - 1]; }

    INLINE void merge(u32 leader, F& product) const {
        Xyzz<F> sum = Xyzz<F>::infinity();
        NO_UNROLL for (u32 link = leader + 1; link != 0;) {
            Affine<F> point = points[link - 1];
            link = groups.links[link - 1];
            sum.add(point);
        }
        if (sum.is_infinity()) scalars[leader] = Fr::zero();
        F denominator = sum.is_infinity() ? F::one() : times(sum.zz, sum.zzz);
        points[leader] = {times(sum.x, sum.zzz), times(sum.y, sum.zz)};
        kept(leader) = {denominator, product};
        product = times(product, denominator);
    }

    INLINE void divide(u32 leader, F& inverse) const {
        auto [denominator, before] = kept(leader);
        F factor = times(inverse, before);
        inverse = times(inverse, denominator);
        points[leader] = {times(points[leader].x, factor), times(points[leader].y, factor)};
    }
};
