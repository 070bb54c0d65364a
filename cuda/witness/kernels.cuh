// The kernel that completes a witness.
#pragma once
#include "../entry.cuh"
#include "program.cuh"

// A call is one long chain of products, so small blocks spread the few warps over every multiprocessor.
PER_THREAD(run_program, RunProgram, 32, 8)
