//! Transforms, against Horner's rule.

use blstrs::Scalar;
use ff::{Field, PrimeField};
use rand::Rng;

use self::Cores::{Ordinary, Tensor};
use super::{Platform, emulator, rng, upload};
use crate::gpu::{Arena, Buffer, Span, Uploader};
use crate::kernels::{self, Fr, RowCodes};
use crate::ntt::{Finish, Ntt, Pass};
use crate::points::{fr, scalar};
use crate::rows::small_values;

on_both!(
    transforms_match_plain_evaluation,
    tensor_cores_give_the_ordinary_results,
    small_rows_are_widened_and_multiplied,
    extreme_values_stay_in_range
);

#[derive(Clone, Copy, PartialEq)]
enum Cores {
    Ordinary,
    Tensor,
}

/// A domain's tables, and a way to run its transforms.
struct Domain {
    uploader: Uploader,
    ntt: Ntt,
    log_size: u32,
    _tables: Buffer,
}

impl Domain {
    /// A card that cannot use its tensor cores gets the ordinary kernels either way.
    fn new(platform: &Platform, stages: &[u32], cores: Cores) -> Self {
        let mut uploader = platform.uploader();
        let uses_tensor_cores = cores == Tensor && uploader.gpu().has(kernels::TENSOR_NTT_FORWARD);
        let lay_out = |arena: &mut Arena| Ntt::with_passes(arena, stages, uses_tensor_cores);
        let tables = Buffer::new(uploader.gpu(), Arena::measure(lay_out)).unwrap();
        let ntt = lay_out(&mut tables.arena());
        ntt.upload(&mut uploader).unwrap();
        Self { uploader, ntt, log_size: stages.iter().sum(), _tables: tables }
    }

    fn upload(&mut self, values: &[Scalar]) -> Buffer {
        upload(&mut self.uploader, &values.iter().copied().map(fr).collect::<Vec<_>>())
    }

    /// Scalars are compared by their limbs, so one that is not reduced equals no other.
    fn download(&self, buffer: &Buffer) -> Vec<Scalar> {
        self.uploader.gpu().download(buffer.span().cast::<Fr>()).unwrap().into_iter().map(scalar).collect()
    }

    /// What the passes leave in a buffer that held `input`.
    fn run(&mut self, input: &[Scalar], passes: impl FnOnce(Ntt, Span<Fr>) -> Vec<Pass>) -> Vec<Scalar> {
        let data = self.upload(input);
        for pass in passes(self.ntt, data.span().cast()) {
            pass.launch(self.uploader.gpu()).unwrap();
        }
        self.download(&data)
    }

    fn differentiate(&mut self, values: &[Scalar]) -> Vec<Scalar> {
        self.run(values, |ntt, data| ntt.differentiate(RowCodes::ALL_WIDE, data, Finish::Store))
    }

    fn row_at(&self, position: usize) -> usize {
        position.reverse_bits().checked_shr(usize::BITS - self.log_size).unwrap_or(0)
    }

    /// Evaluates `coefficients`, and checks the way back and the derivative. Returns the evaluations.
    fn check(&mut self, coefficients: &[Scalar]) -> Vec<Scalar> {
        let size = coefficients.len();
        let values = self.run(coefficients, |ntt, data| ntt.evaluate(data));
        let root = Scalar::ROOT_OF_UNITY.pow_vartime([1 << (Scalar::S - self.log_size)]);
        for position in [0, size / 3, size / 2, size * 5 / 7, size - 1] {
            let x = root.pow_vartime([self.row_at(position) as u64]);
            let value = coefficients.iter().rfold(Scalar::ZERO, |sum, coefficient| sum * x + coefficient);
            assert_eq!(values[position], value, "position {position} of {size}");
        }

        let back = self.run(&values, |ntt, data| ntt.interpolate(RowCodes::ALL_WIDE, data, Finish::Store));
        let n = Scalar::from(size as u64);
        assert!(back.into_iter().eq(coefficients.iter().map(|c| c * n)), "interpolation of {size}");

        let derivative: Vec<_> = (0..).zip(coefficients).map(|(k, c)| Scalar::from(k) * c).collect();
        let expected = self.run(&derivative, |ntt, data| ntt.evaluate(data));
        assert!(self.differentiate(&values) == expected, "derivative of {size}");
        values
    }
}

fn random(len: usize, seed: u64) -> Vec<Scalar> {
    let mut rng = rng(seed);
    (0..len).map(|_| Scalar::random(&mut rng)).collect()
}

fn transforms_match_plain_evaluation(platform: &Platform) {
    // Passes of three stages give small domains up to five passes, as only the largest otherwise have.
    let mut shapes: Vec<&[u32]> = vec![&[0], &[1], &[2], &[5], &[9], &[1, 9], &[4, 9]];
    shapes.extend([&[1, 3, 3][..], &[2, 3, 3, 3], &[1, 3, 3, 3, 3]]);
    if platform.is_real {
        shapes.extend([&[8, 9][..], &[9, 9], &[1, 9, 9], &[4, 9, 9]]);
    } else {
        shapes.push(&[1, 7, 7]);
    }
    for stages in shapes {
        let mut domain = Domain::new(platform, stages, Ordinary);
        domain.check(&random(1 << domain.log_size, 5));
    }
}

fn tensor_cores_give_the_ordinary_results(platform: &Platform) {
    // The pass of nine stages is the first, one that twists, and the last.
    let mut shapes: Vec<&[u32]> = vec![&[9, 3], &[2, 9, 2], &[2, 1, 9]];
    if platform.is_real {
        shapes.extend([&[9, 9][..], &[4, 9, 9], &[9, 9, 3]]);
    }
    for stages in shapes {
        let mut domain = Domain::new(platform, stages, Tensor);
        let coefficients = random(1 << domain.log_size, 6);
        let expected =
            Domain::new(platform, stages, Ordinary).run(&coefficients, |ntt, data| ntt.evaluate(data));
        assert!(domain.check(&coefficients) == expected, "{stages:?}");
    }
}

#[test]
fn only_large_domains_run_on_the_tensor_cores() {
    let gpu = Platform::emulated(&emulator(1)).gpu(0);
    let on_tensor_cores = |size| {
        let mut passes = Vec::new();
        Arena::measure(|arena| {
            passes = Ntt::new(arena, &gpu, size).differentiate(
                RowCodes::ALL_WIDE,
                arena.take(size),
                Finish::Store,
            );
        });
        passes.iter().map(|pass| pass.kernel.name.to_bytes().starts_with(b"tensor")).collect::<Vec<_>>()
    };
    assert_eq!(on_tensor_cores(1 << 27), [true; 5]);
    assert_eq!(on_tensor_cores(1 << 24), [true, true, false, true, true]);
    assert_eq!(on_tensor_cores(1 << 20), [false; 5]);
}

/// Values whose limbs are as large or as small as can be, which is what unreduced sums grow from.
fn extreme_values_stay_in_range(platform: &Platform) {
    let largest = -scalar([1, 0, 0, 0]);
    let all_ones = scalar([u64::MAX, u64::MAX, u64::MAX, u64::MAX >> 2]);
    for mut domain in [Domain::new(platform, &[2, 9], Ordinary), Domain::new(platform, &[9, 2], Tensor)] {
        for pattern in [[Scalar::ZERO; 2], [largest; 2], [largest, Scalar::ZERO], [all_ones, largest]] {
            let values = domain.check(&pattern.repeat(1 << 10));
            domain.check(&values);
        }
    }
}

fn small_rows_are_widened_and_multiplied(platform: &Platform) {
    for (stages, cores) in
        [(&[6][..], Ordinary), (&[2, 9], Ordinary), (&[1, 3, 3, 3], Ordinary), (&[2, 1, 9], Tensor)]
    {
        let mut domain = Domain::new(platform, stages, cores);
        let size = 1 << domain.log_size;
        let mut rng = rng(7);
        let bytes: Vec<u8> = (0..size).map(|_| rng.r#gen()).collect();
        let codes = upload(&mut domain.uploader, &bytes);
        let [a_codes, b_codes] = RowCodes::both(codes.span());
        let byte_at: Vec<_> = (0..size).map(|position| bytes[domain.row_at(position)]).collect();
        let widen = |wide: &[Scalar], shift: u8| -> Vec<_> {
            let value = |(byte, &wide): (&u8, _)| match byte >> shift & 15 {
                0 => wide,
                code => small_values()[usize::from(code)],
            };
            byte_at.iter().zip(wide).map(value).collect()
        };
        let a_wide = random(size, 1);
        let b_wide = random(size, 2);
        let (a, b) = (widen(&a_wide, 0), widen(&b_wide, 4));
        let (da, db) = (domain.differentiate(&a), domain.differentiate(&b));

        let factors = domain.upload(&b_wide);
        let finish = Finish::Multiply(b_codes, factors.span().cast());
        let product = domain.run(&a_wide, |ntt, data| ntt.differentiate(a_codes, data, finish));
        let sum = domain.upload(&product);
        let finish = Finish::Accumulate(a_codes, sum.span().cast());
        let left = domain.run(&b_wide, |ntt, data| ntt.differentiate(b_codes, data, finish));
        for (i, found) in domain.download(&sum).into_iter().enumerate() {
            let rest = if byte_at[i] & 15 == 0 { a[i] * left[i] } else { Scalar::ZERO };
            assert_eq!(found + rest, b[i] * da[i] + a[i] * db[i], "position {i} of {size}");
        }
    }
}
