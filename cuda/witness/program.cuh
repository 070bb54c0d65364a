// Computes a witness's wide values from its outline. `Program` in precast-witness defines the instructions.
//
// All threads run the same program, so they never part ways, and each instruction is fetched once for a warp.
#pragma once
#include "../field/bls12_381.cuh"

struct alignas(16) Instruction {
    enum Kind : uint8_t { MULTIPLY_ADD, ADD, SELECT, EMIT, REQUIRE };
    /// An operand is an index, under one of these flags unless it is a register's.
    static constexpr u32 SEED = 1u << 30, CONSTANT = 1u << 31, INDEX_MASK = SEED - 1;

    Kind kind;
    uint8_t to, bit, padding;
    u32 a, b, c;
};

struct alignas(16) Call {
    u64 selector;
    u32 first_seed, first_output;
};

/// One thread for each call of one program.
struct RunProgram {
    static constexpr u32 REGISTERS = 32;

    const Instruction* instructions;
    const Fr* constants;
    const Call* calls;
    const Fr* seeds;
    /// Receives the wide values from `first_value` up to `end_value`.
    Fr* out;
    /// Set to 1 if a requirement fails.
    u32* broken;
    /// The program's instructions, and the values that it emits.
    u32 length, outputs;
    u32 first_value, end_value;

    INLINE void operator()(u32 t) const {
        Call call = calls[t];
        u32 rank = call.first_output;
        if (rank > end_value || rank + outputs < first_value) return;
        Fr registers[REGISTERS];
        auto read = [&](u32 operand) -> Fr {
            u32 index = operand & Instruction::INDEX_MASK;
            if (operand == index) return registers[index];
            return operand & Instruction::CONSTANT ? constants[index] : seeds[call.first_seed + index];
        };
        Instruction next = instructions[0];
        NO_UNROLL for (u32 i = 1; i <= length; i++) {
            Instruction now = next;
            if (i < length) next = instructions[i];
            Fr a = read(now.a), b = read(now.b), c = read(now.c);
            if (now.kind == Instruction::MULTIPLY_ADD) {
                registers[now.to] = a * b + c;
            } else if (now.kind == Instruction::EMIT) {
                if (first_value <= rank && rank < end_value) out[rank - first_value] = a;
                rank++;
            } else if (now.kind == Instruction::ADD) {
                registers[now.to] = a + b;
            } else if (now.kind == Instruction::SELECT) {
                registers[now.to] = call.selector >> now.bit & 1 ? a : b;
            } else if (!(a - b).is_null()) {
                *broken = 1;
            }
        }
    }
};
