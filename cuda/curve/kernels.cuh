// The kernels that convert and multiply points.
#pragma once
#include "../entry.cuh"
#include "combine.cuh"
#include "encoding.cuh"
#include "fixed_base.cuh"
#include "multiply.cuh"

PER_CURVE(decode, Decode, 4)
PER_CURVE(encode, Encode, 4)
PER_CURVE(multiply_base, MultiplyBase, 2)
PER_CURVE(normalize, Normalize, 2)
PER_CURVE(add_rows, AddRows, 3)
PER_THREAD(multiply_points, MultiplyPoints, 128, 3)
PER_THREAD(turn_points, TurnPoints, 128, 3)
PER_THREAD(find_outside_group, FindOutsideGroup, 128, 3)
PER_THREAD(tabulate_multiples, TabulateMultiples, 128, 3)
PER_THREAD(add_multiples, AddMultiples, 128, 3)
PER_THREAD(add_and_subtract, AddAndSubtract, 128, 2)
