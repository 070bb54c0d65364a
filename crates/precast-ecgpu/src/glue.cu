// Follows ec-gpu's generated source, and is written with its functions: the element-wise work that keeps
// data on the device between its transforms and its multi-exponentiations.

// Inlined at each of its hundreds of uses, this product costs minutes of compiling an architecture.
DEVICE __noinline__ Fp Fp_mul(Fp a, Fp b);

// x[i] *= factor * base^i, where `table` holds base^(2^k) for k below 32, and then the factor.
KERNEL void Fr_twist(Fr *x, Fr *table, uint n) {
  const uint i = GET_GLOBAL_ID();
  if (i < n) x[i] = Fr_mul(Fr_mul(x[i], table[32]), Fr_pow_lookup(table, i));
}

KERNEL void Fr_multiply(Fr *x, Fr *y, uint n) {
  const uint i = GET_GLOBAL_ID();
  if (i < n) x[i] = Fr_mul(x[i], y[i]);
}

// x - y, out of Montgomery form: an exponent as the multi-exponentiation reads it.
KERNEL void Fr_difference(Fr *x, Fr *y, uint n) {
  const uint i = GET_GLOBAL_ID();
  if (i < n) x[i] = Fr_unmont(Fr_sub(x[i], y[i]));
}

// Copies the points at `indices` to the start of `out`, a word a thread. A point has `words` words.
KERNEL void gather(uint *out, uint *points, uint *indices, uint words, uint n) {
  const uint i = GET_GLOBAL_ID();
  if (i < n) out[i] = points[indices[i / words] * words + i % words];
}

// From big-endian bytes to Montgomery form. A flag bit makes a coordinate too large, so it is refused too.
DEVICE Fp Fp_decode(Fp bytes, bool *valid) {
  Fp value;
  for (uint i = 0; i < Fp_LIMBS; i++) value.val[i] = __byte_perm(bytes.val[Fp_LIMBS - 1 - i], 0, 0x0123);
  if (Fp_gte(value, Fp_P)) *valid = false;
  return Fp_mont(value);
}

// A parameter file has the imaginary part first.
DEVICE Fp2 Fp2_decode(Fp2 bytes, bool *valid) {
  const Fp2 value = {Fp_decode(bytes.c1, valid), Fp_decode(bytes.c0, valid)};
  return value;
}

// Decodes points in place, and lowers `fault` to the index of each that is not on y^2 = x^3 + 4.
KERNEL void G1_decode(G1_affine *points, uint *fault, uint n) {
  const uint i = GET_GLOBAL_ID();
  if (i >= n) return;
  bool valid = true;
  const G1_affine p = {Fp_decode(points[i].x, &valid), Fp_decode(points[i].y, &valid)};
  const Fp b = Fp_double(Fp_double(Fp_ONE));
  if (!valid || !Fp_eq(Fp_sqr(p.y), Fp_add(Fp_mul(Fp_sqr(p.x), p.x), b))) atomicMin(fault, i);
  points[i] = p;
}

// The same for y^2 = x^3 + 4(1 + u).
KERNEL void G2_decode(G2_affine *points, uint *fault, uint n) {
  const uint i = GET_GLOBAL_ID();
  if (i >= n) return;
  bool valid = true;
  const G2_affine p = {Fp2_decode(points[i].x, &valid), Fp2_decode(points[i].y, &valid)};
  const Fp four = Fp_double(Fp_double(Fp_ONE));
  const Fp2 b = {four, four};
  if (!valid || !Fp2_eq(Fp2_sqr(p.y), Fp2_add(Fp2_mul(Fp2_sqr(p.x), p.x), b))) atomicMin(fault, i);
  points[i] = p;
}
