//! blst's field arithmetic, in place. blstrs' operators copy their operands and compare in constant time.
#![allow(unsafe_code)]

use blst::{blst_fp, blst_fp2};
use blstrs::{Fp, Fp2, G1Affine, G2Affine, Scalar};
use ff::Field;
use group::prime::PrimeCurveAffine;
use precast_srs::Point;

/// A coordinate of G1 or G2. It is always fully reduced, so equal values have equal limbs.
pub(crate) trait Coordinate: Copy + Default + PartialEq + Send + Sync {
    fn one() -> Self;
    fn is_zero(&self) -> bool;
    fn set_difference(&mut self, a: &Self, b: &Self);
    fn set_product(&mut self, a: &Self, b: &Self);
    fn set_square(&mut self, a: &Self);
    fn add(&mut self, other: &Self);
    fn subtract(&mut self, other: &Self);
    fn multiply(&mut self, other: &Self);
    fn negate_if(&mut self, condition: bool);
    /// Zero stays zero.
    fn invert(&mut self);
}

/// An affine point whose coordinates can be worked on. The identity is `(0, 0)`.
pub(crate) trait Affine: Point + PrimeCurveAffine<Scalar = Scalar> {
    type Coordinate: Coordinate;

    fn xy(&self) -> (&Self::Coordinate, &Self::Coordinate);
    fn xy_mut(&mut self) -> (&mut Self::Coordinate, &mut Self::Coordinate);
}

/// Calls a blst function that writes its first argument. `_` stands for that argument's old value.
macro_rules! call {
    ($function:path, $out:ident, _ $(, $argument:expr)*) => {{
        let out = std::ptr::from_mut($out);
        call!($function, out, out $(, $argument)*)
    }};
    ($function:path, $out:ident $(, $argument:expr)*) => {
        // SAFETY: every pointer comes from a live reference to the type that blst expects, and blst lets
        // a result overwrite an operand.
        unsafe { $function($out $(, $argument)*) }
    };
}

macro_rules! curve {
    ($affine:ty, $raw:ty, $one:expr, $is_zero:expr,
     $add:ident, $sub:ident, $mul:ident, $sqr:ident, $cneg:ident, $inverse:ident) => {
        impl Coordinate for $raw {
            fn one() -> Self {
                $one.into()
            }

            #[inline]
            fn is_zero(&self) -> bool {
                $is_zero(self)
            }

            #[inline]
            fn set_difference(&mut self, a: &Self, b: &Self) {
                call!(blst::$sub, self, a, b)
            }

            #[inline]
            fn set_product(&mut self, a: &Self, b: &Self) {
                call!(blst::$mul, self, a, b)
            }

            #[inline]
            fn set_square(&mut self, a: &Self) {
                call!(blst::$sqr, self, a)
            }

            #[inline]
            fn add(&mut self, other: &Self) {
                call!(blst::$add, self, _, other)
            }

            #[inline]
            fn subtract(&mut self, other: &Self) {
                call!(blst::$sub, self, _, other)
            }

            #[inline]
            fn multiply(&mut self, other: &Self) {
                call!(blst::$mul, self, _, other)
            }

            #[inline]
            fn negate_if(&mut self, condition: bool) {
                call!(blst::$cneg, self, _, condition)
            }

            fn invert(&mut self) {
                call!(blst::$inverse, self, _)
            }
        }

        impl Affine for $affine {
            type Coordinate = $raw;

            #[inline]
            fn xy(&self) -> (&$raw, &$raw) {
                (&self.as_ref().x, &self.as_ref().y)
            }

            #[inline]
            fn xy_mut(&mut self) -> (&mut $raw, &mut $raw) {
                let raw = self.as_mut();
                (&mut raw.x, &mut raw.y)
            }
        }
    };
}

curve! {
    G1Affine, blst_fp, Fp::ONE, |a: &blst_fp| a.l.iter().all(|&limb| limb == 0),
    blst_fp_add, blst_fp_sub, blst_fp_mul, blst_fp_sqr, blst_fp_cneg, blst_fp_inverse
}
curve! {
    G2Affine, blst_fp2, Fp2::ONE, |a: &blst_fp2| a.fp.iter().all(blst_fp::is_zero),
    blst_fp2_add, blst_fp2_sub, blst_fp2_mul, blst_fp2_sqr, blst_fp2_cneg, blst_fp2_inverse
}

/// `(a, b) = (a + b * twiddle, a - b * twiddle)`.
#[inline]
pub(crate) fn cooley_tukey(a: &mut Scalar, b: &mut Scalar, twiddle: &Scalar) {
    use std::ptr::{from_mut, from_ref};
    // SAFETY: `Scalar` is a transparent wrapper of `blst_fr`, and the references are live and distinct.
    unsafe { blst::blst_fr_ct_bfly(from_mut(a).cast(), from_mut(b).cast(), from_ref(twiddle).cast()) }
}

/// `(a, b) = (a + b, (a - b) * twiddle)`.
#[inline]
pub(crate) fn gentleman_sande(a: &mut Scalar, b: &mut Scalar, twiddle: &Scalar) {
    use std::ptr::{from_mut, from_ref};
    // SAFETY: as above.
    unsafe { blst::blst_fr_gs_bfly(from_mut(a).cast(), from_mut(b).cast(), from_ref(twiddle).cast()) }
}

/// Asks for `point` to be brought into the cache.
#[inline]
pub(crate) fn prefetch<P: Affine>(point: &P) {
    for offset in (0..size_of::<P>()).step_by(64).chain([size_of::<P>() - 1]) {
        let _line = std::ptr::from_ref(point).cast::<i8>().wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch has no effect on memory, and every x86-64 processor has SSE.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line);
        }
    }
}
