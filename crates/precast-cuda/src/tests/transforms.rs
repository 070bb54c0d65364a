//! Transforms, against Horner's rule.

use blstrs::Scalar;
use ff::{Field, PrimeField};

use super::{Platform, rng, upload};
use crate::gpu::{Arena, Buffer};
use crate::kernels::Fr;
use crate::ntt::{Ntt, Transform};
use crate::points::{fr, scalar};

on_both!(transforms_match_plain_evaluation);

fn transforms_match_plain_evaluation(platform: &Platform) {
    let mut uploader = platform.uploader();
    // 19 is the first size with three passes, and has factored twiddles.
    let sizes: &[u32] =
        if platform.is_real { &[0, 1, 5, 9, 10, 13, 17, 18, 19, 22] } else { &[0, 1, 5, 9, 10, 13, 19] };
    for &log_size in sizes {
        let (size, mut rng) = (1usize << log_size, rng(5));
        let tables = Buffer::new(uploader.gpu(), Arena::measure(|arena| Ntt::new(arena, size))).unwrap();
        let ntt = Ntt::new(&mut tables.arena(), size);
        ntt.upload(&mut uploader).unwrap();
        let input: Vec<_> = (0..size).map(|_| Scalar::random(&mut rng)).collect();
        let root = Scalar::ROOT_OF_UNITY.pow_vartime([1 << (Scalar::S - log_size)]);
        let derivative: Vec<_> =
            (0..).zip(&input).map(|(k, coefficient)| Scalar::from(k) * coefficient).collect();

        for transform in Transform::ALL.into_iter().chain([Transform::EvaluateDerivative]) {
            let data = upload(&mut uploader, &input.iter().copied().map(fr).collect::<Vec<_>>());
            ntt.run(uploader.gpu(), transform, data.span().cast(), None).unwrap();
            let output = uploader.gpu().download(data.span().cast::<Fr>()).unwrap();
            let output: Vec<_> = output.into_iter().map(scalar).collect();
            let (coset, n) = (Scalar::MULTIPLICATIVE_GENERATOR, Scalar::from(size as u64));
            let (coefficients, values, shift, scale) = match transform {
                Transform::Interpolate => (&output, &input, Scalar::ONE, n),
                Transform::EvaluateOnCoset => (&input, &output, coset, Scalar::ONE),
                Transform::InterpolateFromCoset => (&output, &input, coset, n),
                Transform::Evaluate => (&input, &output, Scalar::ONE, Scalar::ONE),
                Transform::EvaluateDerivative => (&derivative, &output, Scalar::ONE, Scalar::from(1 << 32)),
            };
            for position in [0, size / 3, size / 2, size * 5 / 7, size - 1] {
                let power = (position as u64).reverse_bits().checked_shr(64 - log_size).unwrap_or(0);
                let x = shift * root.pow_vartime([power]);
                let value = coefficients.iter().rfold(Scalar::ZERO, |sum, coefficient| sum * x + coefficient);
                assert_eq!(
                    value,
                    values[position] * scale,
                    "{transform:?} of 2^{log_size}, position {position}"
                );
            }
        }
    }
}
