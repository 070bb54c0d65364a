//! Sums over points, against a scalar multiplication for each.

use blstrs::{G1Projective as G1, G2Projective as G2, Scalar};
use ff::Field;

use super::{Platform, rng, upload};
use crate::gpu::{Arena, Buffer, Uploader};
use crate::kernels::{self, DenseKeys};
use crate::msm::{DigitBuckets, Pass, Windows};
use crate::points::{Curve, fr};

on_both!(edge_cases_in_g1, edge_cases_in_g2, wide_windows_cut_extreme_scalars_right);

fn check<C: Curve>(
    uploader: &mut Uploader,
    case: &str,
    windows: Windows,
    threads: usize,
    terms: &[(C, Scalar)],
) {
    let points = upload(uploader, &terms.iter().map(|(point, _)| point.to_device()).collect::<Vec<_>>());
    let scalars = upload(uploader, &terms.iter().map(|&(_, scalar)| fr(scalar)).collect::<Vec<_>>());
    let lay_out = |arena: &mut Arena| {
        let pass = Pass::<C>::new(arena, terms.len() * windows.count(), windows.buckets(), threads);
        (pass, DigitBuckets::<C>::new(arena, windows, 1), arena.take(2 * Windows::MOST_GROUPS))
    };
    let gpu = uploader.gpu();
    let memory = Buffer::new(gpu, Arena::measure(lay_out)).unwrap();
    let (pass, digits, out) = lay_out(&mut memory.arena());
    gpu.zero(digits.buckets).unwrap();
    let keys = DenseKeys { digits: windows.digits(pass.keys, terms.len(), 0), scalars: scalars.span().ptr() };
    gpu.launch(kernels::DENSE_KEYS, terms.len(), keys).unwrap();
    pass.run(gpu, (windows.count(), terms.len()), (points.span().cast(), None), digits.buckets).unwrap();
    digits.reduce(gpu, out).unwrap();

    let expected: C = terms.iter().map(|&(point, scalar)| point * scalar).sum();
    let found = DigitBuckets::<C>::read(gpu, windows, 1, out).unwrap();
    assert_eq!(found, [expected], "{case}, {windows:?}, {threads} threads");
}

/// Scalars at the edges of the signed digits and of the negation.
fn extreme_scalars() -> Vec<Scalar> {
    let power = |bits: u64| Scalar::from(2).pow_vartime([bits]);
    let near =
        [0, 4, 21, 22, 128, 253, 254].map(|bits| [power(bits), power(bits) - Scalar::ONE, -power(bits)]);
    near.concat()
}

fn edge_cases<C: Curve>(platform: &Platform) {
    let (mut uploader, mut rng) = (platform.uploader(), rng(3));
    let (p, s) = (C::random(&mut rng), Scalar::random(&mut rng));
    let points: Vec<C> = (0..41).map(|_| C::random(&mut rng)).collect();
    let cases: [(&str, Vec<(C, Scalar)>); 8] = [
        ("random", points.iter().map(|&point| (point, Scalar::random(&mut rng))).collect()),
        ("extreme scalars", points.iter().copied().zip(extreme_scalars()).collect()),
        ("all scalars equal", points.iter().map(|&point| (point, s)).collect()),
        ("all scalars zero", points.iter().map(|&point| (point, Scalar::ZERO)).collect()),
        ("P + P", vec![(p, s); 32]),
        ("P - P", [(p, s), (-p, s), (p, -s), (p, s)].repeat(8)),
        ("infinity", vec![(C::identity(), s), (p, s), (C::identity(), s)]),
        ("neighbouring buckets cancel", vec![(p, Scalar::from(2)), (-p, Scalar::ONE), (p, Scalar::from(3))]),
    ];
    let windows = Windows::all().last().unwrap();
    for (case, terms) in &cases {
        for threads in [1, 23, 1000] {
            check(&mut uploader, case, windows, threads, terms);
        }
    }
}

fn edge_cases_in_g1(platform: &Platform) {
    edge_cases::<G1>(platform);
}

fn edge_cases_in_g2(platform: &Platform) {
    edge_cases::<G2>(platform);
}

fn wide_windows_cut_extreme_scalars_right(platform: &Platform) {
    let (mut uploader, mut rng) = (platform.uploader(), rng(4));
    let scalars = extreme_scalars().into_iter().chain([(); 4].map(|()| Scalar::random(&mut rng)));
    let terms: Vec<_> = scalars.map(|scalar| (<G1 as group::Group>::random(&mut rng), scalar)).collect();
    let affordable = |windows: &Windows| platform.is_real || windows.buckets() < 1 << 13;
    for windows in Windows::all().filter(affordable) {
        check(&mut uploader, "extreme scalars", windows, 16, &terms);
    }
}
