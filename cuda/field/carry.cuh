// Arithmetic through the carry flag: PTX on a device, and its twin on the host.
#pragma once
#include "../platform.cuh"

/// One chain of additions or of subtractions. Each step leaves its carry for the next; a step with
/// `linked` set takes in the one before. `linked` must be known at compile time.
///
/// A device has one flag, so two chains may not interleave.
struct Chain {
#ifdef __CUDACC__
    INLINE u32 add(u32 a, u32 b, bool linked) {
        u32 r;
        if (linked) asm volatile("addc.cc.u32 %0, %1, %2;" : "=r"(r) : "r"(a), "r"(b));
        else asm volatile("add.cc.u32 %0, %1, %2;" : "=r"(r) : "r"(a), "r"(b));
        return r;
    }

    INLINE u32 sub(u32 a, u32 b, bool linked) {
        u32 r;
        if (linked) asm volatile("subc.cc.u32 %0, %1, %2;" : "=r"(r) : "r"(a), "r"(b));
        else asm volatile("sub.cc.u32 %0, %1, %2;" : "=r"(r) : "r"(a), "r"(b));
        return r;
    }

    /// (high, low) += a * b. The assembler fuses the pair into one wide multiplication.
    INLINE void multiply_add(u32& low, u32& high, u32 a, u32 b, bool linked) {
        if (linked)
            asm volatile("madc.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;"
                         : "+r"(low), "+r"(high) : "r"(a), "r"(b));
        else
            asm volatile("mad.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;"
                         : "+r"(low), "+r"(high) : "r"(a), "r"(b));
    }
#else
    u32 flag = 0;

    u32 add(u32 a, u32 b, bool linked) {
        u64 r = u64(a) + b + (linked ? flag : 0);
        flag = u32(r >> 32);
        return u32(r);
    }

    u32 sub(u32 a, u32 b, bool linked) {
        u64 r = u64(a) - b - (linked ? flag : 0);
        flag = u32(r >> 63);
        return u32(r);
    }

    void multiply_add(u32& low, u32& high, u32 a, u32 b, bool linked) {
        u64 product = u64(a) * b;
        low = add(low, u32(product), linked);
        high = add(high, u32(product >> 32), true);
    }
#endif

    /// Ends a chain of subtractions: all ones if it borrowed, else zero.
    INLINE u32 borrow_mask() { return sub(0, 0, true); }
};
