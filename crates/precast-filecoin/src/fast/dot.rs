//! Sums of products with constants, reduced once a sum rather than once a product.
//!
//! Four of every five multiplications in Poseidon belong to such sums.

use blst::blst_fr;
use blstrs::Scalar;
use ff::Field;

/// The scalar field's modulus `r`, lowest limb first.
const MODULUS: [u64; 4] = [0xffffffff00000001, 0x53bda402fffe5bfe, 0x3339d80809a1d805, 0x73eda753299d7d48];

/// `-1 / r` modulo 2^64.
const INVERSE: u64 = 0xfffffffeffffffff;

/// Constant weights, each in Montgomery form and times 2^64.
///
/// That factor pays for a fifth step of Montgomery reduction, after which a sum of up to 2^60 products is
/// below `2r`.
pub(super) struct Weights(Vec<[u64; 4]>);

impl FromIterator<Scalar> for Weights {
    fn from_iter<I: IntoIterator<Item = Scalar>>(weights: I) -> Self {
        let shift = Scalar::from(u64::MAX) + Scalar::ONE;
        Self(weights.into_iter().map(|weight| blst_fr::from(weight * shift).l).collect())
    }
}

impl Weights {
    /// The weighted sum of the first `values`, one for each weight.
    pub(super) fn dot(&self, values: &[Scalar]) -> Scalar {
        let values = &values[..self.0.len()];
        // Product scanning with the reduction folded in (Koç, Acar and Kaliski's FIPS method): column `k`
        // gathers every product of limbs `i` and `k - i`.
        let mut column = Column::default();
        let mut quotient = [0; 5];
        self.reduce_column::<0>(values, &mut column, &mut quotient);
        self.reduce_column::<1>(values, &mut column, &mut quotient);
        self.reduce_column::<2>(values, &mut column, &mut quotient);
        self.reduce_column::<3>(values, &mut column, &mut quotient);
        self.reduce_column::<4>(values, &mut column, &mut quotient);
        let limbs = [
            self.reduce_column::<5>(values, &mut column, &mut quotient),
            self.reduce_column::<6>(values, &mut column, &mut quotient),
            self.reduce_column::<7>(values, &mut column, &mut quotient),
            column.shift(),
        ];
        blst_fr { l: below_modulus(limbs) }.into()
    }

    /// Adds up column `K` of the products and of `quotient · r`, and shifts its limb out. In the first five
    /// columns the next limb of `quotient` is chosen to make that limb zero.
    #[inline(always)]
    fn reduce_column<const K: usize>(
        &self,
        values: &[Scalar],
        column: &mut Column,
        quotient: &mut [u64; 5],
    ) -> u64 {
        for (weight, &value) in self.0.iter().zip(values) {
            let value = blst_fr::from(value).l;
            for i in K.saturating_sub(3)..K.min(3) + 1 {
                column.add_product(weight[i], value[K - i]);
            }
        }
        for i in K.saturating_sub(3)..K.min(5) {
            column.add_product(quotient[i], MODULUS[K - i]);
        }
        if let Some(limb) = quotient.get_mut(K) {
            *limb = column.0[0].wrapping_mul(INVERSE);
            column.add_product(*limb, MODULUS[0]);
        }
        column.shift()
    }
}

/// A 192-bit accumulator, lowest limb first.
#[derive(Default)]
struct Column([u64; 3]);

impl Column {
    #[inline(always)]
    fn add_product(&mut self, a: u64, b: u64) {
        let (low, high) = a.carrying_mul(b, 0);
        let mut carry = false;
        for (limb, addend) in self.0.iter_mut().zip([low, high, 0]) {
            (*limb, carry) = add_with_carry(*limb, addend, carry);
        }
    }

    /// Removes and returns the lowest limb.
    #[inline(always)]
    fn shift(&mut self) -> u64 {
        let [lowest, middle, highest] = self.0;
        self.0 = [middle, highest, 0];
        lowest
    }
}

/// The intrinsic keeps the carry in its flag; given the portable form, the compiler recomputes it.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn add_with_carry(a: u64, b: u64, carry: bool) -> (u64, bool) {
    let mut sum = 0;
    let carry = std::arch::x86_64::_addcarry_u64(carry.into(), a, b, &mut sum);
    (sum, carry != 0)
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn add_with_carry(a: u64, b: u64, carry: bool) -> (u64, bool) {
    a.carrying_add(b, carry)
}

/// Reduces a number below `2r`.
#[inline(always)]
fn below_modulus(limbs: [u64; 4]) -> [u64; 4] {
    let mut reduced = [0; 4];
    let mut borrow = false;
    for i in 0..4 {
        (reduced[i], borrow) = limbs[i].borrowing_sub(MODULUS[i], borrow);
    }
    if borrow { limbs } else { reduced }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn sums_equal_those_of_field_arithmetic() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let [_, high @ ..] = MODULUS;
        let largest = Scalar::from(blst_fr { l: [MODULUS[0] - 1, high[0], high[1], high[2]] });
        let full_limbs = Scalar::from(blst_fr { l: [!0, !0, !0, high[2] - 1] });
        let unshift = (Scalar::from(u64::MAX) + Scalar::ONE).invert().unwrap();
        for len in (0..40).cycle().take(4000) {
            let kinds = rng.gen_range(1..=5);
            let mut draw = || {
                [largest, full_limbs, Scalar::ZERO, Scalar::ONE, Scalar::random(&mut rng)]
                    [rng.gen_range(0..kinds)]
            };
            let (weights, values): (Vec<_>, Vec<_>) = (0..len).map(|_| (draw() * unshift, draw())).unzip();
            let expected: Scalar = weights.iter().zip(&values).map(|(weight, value)| weight * value).sum();
            assert_eq!(Weights::from_iter(weights).dot(&values), expected);
        }
    }

    #[test]
    fn a_sum_that_cancels_is_zero_and_not_the_modulus() {
        let value = Scalar::random(ChaCha8Rng::seed_from_u64(2));
        assert_eq!(Weights::from_iter([value, -value]).dot(&[value; 2]), Scalar::ZERO);
    }
}
