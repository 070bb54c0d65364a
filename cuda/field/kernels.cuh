// The kernels that test and time the fields.
#pragma once
#include "../entry.cuh"
#include "probe.cuh"

PER_THREAD(probe_fr, ProbeField<Fr>, 128, 2)
PER_CURVE(probe_field, ProbeField, 2)
PER_THREAD(repeat_products_fr, RepeatProducts<Fr>, 128, 4)
PER_THREAD(repeat_products_fp, RepeatProducts<Fp>, 128, 4)
PER_THREAD(scramble, Scramble, 256, 4)
