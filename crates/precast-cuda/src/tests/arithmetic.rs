//! Fields, encodings and fixed-base multiplication, against blstrs.

use blst::blst_fr;
use blstrs::{Fp, Fp2, G1Affine, G1Projective as G1, G2Affine, G2Projective as G2, Scalar};
use bytemuck::Pod;
use ff::Field;
use group::Group;
use precast_groth16::FixedBase;
use rand::seq::SliceRandom;

use super::{Platform, SMALL, rng, upload};
use crate::CudaFixedBase;
use crate::gpu::Buffer;
use crate::kernels::{Decode, Kernel, PROBE_FIELD_G1, PROBE_FIELD_G2, PROBE_FR, ProbeField};
use crate::points::{Affine, Curve, fr};

on_both!(fields_agree_with_blstrs, generators_multiply_as_in_blstrs, points_decode_and_damage_is_noticed);

/// Values that are extreme as numbers, values whose limbs are, and random ones.
fn edge_values<F: Field, const N: usize>(from_limbs: impl Fn([u64; N]) -> F) -> Vec<F> {
    let mut rng = rng(1);
    let tiny = from_limbs(std::array::from_fn(|i| u64::from(i == 0)));
    let mut values = vec![F::ZERO, F::ONE, -F::ONE, F::ONE.double(), tiny, -tiny];
    for _ in 0..24 {
        let mut limbs =
            [(); N].map(|()| *[0, 1, u64::MAX, u64::MAX, 1 << 63, 0xffff_ffff].choose(&mut rng).unwrap());
        limbs[N - 1] >>= 4;
        values.push(from_limbs(limbs));
    }
    values.extend((0..6).map(|_| F::random(&mut rng)));
    values
}

fn probe<F: Field, L: Pod>(
    platform: &Platform,
    kernel: Kernel<ProbeField>,
    values: &[F],
    limbs: fn(F) -> L,
    value: fn(L) -> F,
) {
    let mut uploader = platform.uploader();
    let pairs: Vec<_> = values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b])).collect();
    let operands = upload(&mut uploader, &pairs.iter().map(|pair| pair.map(limbs)).collect::<Vec<_>>());
    let gpu = uploader.gpu();
    let name = kernel.name;
    let results = Buffer::new(gpu, 3 * operands.len()).unwrap();
    gpu.launch(
        kernel,
        pairs.len(),
        ProbeField { operands: operands.span().ptr(), results: results.span().ptr() },
    )
    .unwrap();

    let operations = if name == PROBE_FR.name { 3 } else { 6 };
    for (&[a, b], found) in pairs.iter().zip(gpu.download(results.span().cast::<[L; 6]>()).unwrap()) {
        let expected = [a + b, a - b, a * b, a.square(), a * b + b * b, a.invert().unwrap_or(F::ZERO)];
        for i in 0..operations {
            assert!(value(found[i]) == expected[i], "{name:?}: operation {i} of {a:?} and {b:?}");
        }
    }
}

/// The larger of the two forms that a coordinate may have on a device.
fn plus_modulus(x: Fp) -> [u64; 6] {
    let (x, modulus, mut carry) = (G1::limbs(x), bytemuck::cast::<_, [u64; 6]>(Fp::char()), false);
    std::array::from_fn(|i| {
        let sum;
        (sum, carry) = x[i].carrying_add(modulus[i], carry);
        sum
    })
}

fn fields_agree_with_blstrs(platform: &Platform) {
    probe(platform, PROBE_FR, &edge_values(|l| Scalar::from(blst_fr { l })), fr, |l| blst_fr { l }.into());
    let base: Vec<Fp> = edge_values(G1::base);
    probe(platform, PROBE_FIELD_G1, &base, G1::limbs, G1::base);
    probe(platform, PROBE_FIELD_G1, &base, plus_modulus, G1::base);
    let mixed = |(i, &c0): (usize, &Fp)| Fp2::new(c0, base[i * i % base.len()]);
    let extension: Vec<_> =
        base.iter().enumerate().map(mixed).chain([Fp2::ONE, Fp2::new(Fp::ZERO, Fp::ONE)]).collect();
    probe(platform, PROBE_FIELD_G2, &extension, G2::limbs, G2::base);
    probe(platform, PROBE_FIELD_G2, &extension, |x| [x.c0(), x.c1()].map(plus_modulus), G2::base);
}

fn generators_multiply_as_in_blstrs(platform: &Platform) {
    let tuning = crate::tuning::Tuning { chunk_points: 1000, ..SMALL };
    let fixed_base = CudaFixedBase::on(|| Ok(platform.gpu(0)), tuning).unwrap();
    let scalars = edge_values(|l| Scalar::from(blst_fr { l }));
    let (mut g1, mut g2) = (vec![0; 96 * scalars.len()], vec![0; 192 * scalars.len()]);
    fixed_base.g1(&scalars, &mut g1).unwrap();
    fixed_base.g2(&scalars, &mut g2).unwrap();
    for (i, scalar) in scalars.iter().enumerate() {
        assert_eq!(
            g1[96 * i..][..96],
            G1Affine::from(G1::generator() * scalar).to_uncompressed(),
            "{scalar:?}"
        );
        assert_eq!(
            g2[192 * i..][..192],
            G2Affine::from(G2::generator() * scalar).to_uncompressed(),
            "{scalar:?}"
        );
    }
}

fn decode<C: Curve>(platform: &Platform, encode: fn(C) -> Vec<u8>) {
    let mut uploader = platform.uploader();
    let mut run = |bytes: &[u8]| {
        let point = upload(&mut uploader, bytes);
        let damaged = upload(&mut uploader, &[0u32]);
        let gpu = uploader.gpu();
        gpu.launch(C::DECODE, 1, Decode { points: point.span().ptr(), damaged: damaged.span().ptr() })
            .unwrap();
        (gpu.download(damaged.span()).unwrap() == [0; 4])
            .then(|| gpu.download(point.span().cast::<Affine<C>>()).unwrap()[0])
    };
    for point in [C::identity(), C::generator(), C::random(rng(2))] {
        let bytes = encode(point);
        assert_eq!(run(&bytes).unwrap().map(C::base), point.to_device().map(C::base));
        for (byte, bit) in [(0, 0x80), (0, 0x40), (0, 0x20), (17, 1), (bytes.len() - 1, 1)] {
            let mut damaged = bytes.clone();
            damaged[byte] ^= bit;
            assert!(run(&damaged).is_none(), "bit {bit:#x} of byte {byte} of {point:?}");
        }
    }
}

fn points_decode_and_damage_is_noticed(platform: &Platform) {
    decode::<G1>(platform, |point| G1Affine::from(point).to_uncompressed().to_vec());
    decode::<G2>(platform, |point| G2Affine::from(point).to_uncompressed().to_vec());
}
