// The kernels that evaluate rows.
#pragma once
#include "../entry.cuh"
#include "evaluate.cuh"

PER_THREAD(evaluate_rows, EvaluateRows, 256, 4)
PER_THREAD(reverse_order, ReverseOrder, 256, 4)
