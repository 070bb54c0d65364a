//! Sums over points, against a scalar multiplication for each.

use blstrs::{G1Projective as G1, G2Projective as G2, Scalar};
use ff::Field;
use group::Group;

use super::{Platform, SMALL, rng};
use crate::CudaBackend;
use crate::msm::{AffineSum, Windows, XyzzSum};
use crate::points::Curve;

on_both!(
    edge_cases_in_g1,
    edge_cases_in_g2,
    wide_windows_cut_extreme_scalars_right,
    affine_additions_sum_ordinary_terms,
    affine_additions_give_up_on_degenerate_terms,
);

fn plain_sum<C: Curve>(terms: &[(C, Scalar)]) -> C {
    terms.iter().map(|&(point, scalar)| point * scalar).sum()
}

fn check<C: Curve>(
    backend: &mut CudaBackend,
    case: &str,
    windows: Windows,
    threads: usize,
    terms: &[(C, Scalar)],
) {
    let (points, scalars): (Vec<C>, Vec<_>) = terms.iter().copied().unzip();
    let found = backend
        .msm(points.into_iter(), &scalars, |arena, _| XyzzSum::new(arena, windows, terms.len(), threads));
    assert_eq!(found.unwrap(), Some(plain_sum(terms)), "{case}, {windows:?}, {threads} threads");
}

fn affine_sum(backend: &mut CudaBackend, count: usize, terms: &[(G1, Scalar)]) -> Option<G1> {
    let (points, scalars): (Vec<G1>, Vec<_>) = terms.iter().copied().unzip();
    let windows = Windows::all().find(|windows| windows.count() == count).unwrap();
    backend
        .msm(points.into_iter(), &scalars, |arena, gpu| AffineSum::new(arena, gpu, windows, terms.len()))
        .unwrap()
}

/// Scalars at the edges of the signed digits and of the negation.
fn extreme_scalars() -> Vec<Scalar> {
    let power = |bits: u64| Scalar::from(2).pow_vartime([bits]);
    let near =
        [0, 4, 21, 22, 128, 253, 254].map(|bits| [power(bits), power(bits) - Scalar::ONE, -power(bits)]);
    near.concat()
}

fn edge_cases<C: Curve>(platform: &Platform) {
    let (mut backend, mut rng) = (platform.backend(None, SMALL), rng(3));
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
            check(&mut backend, case, windows, threads, terms);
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
    let (mut backend, mut rng) = (platform.backend(None, SMALL), rng(4));
    let scalars = extreme_scalars().into_iter().chain([(); 4].map(|()| Scalar::random(&mut rng)));
    let terms: Vec<_> = scalars.map(|scalar| (G1::random(&mut rng), scalar)).collect();
    let affordable = |windows: &Windows| platform.is_real || windows.buckets() < 1 << 13;
    for windows in Windows::all().filter(affordable) {
        check(&mut backend, "extreme scalars", windows, 16, &terms);
    }
}

fn affine_additions_sum_ordinary_terms(platform: &Platform) {
    let (mut backend, mut rng) = (platform.backend(None, SMALL), rng(6));
    let terms: Vec<_> = extreme_scalars().into_iter().map(|scalar| (G1::random(&mut rng), scalar)).collect();
    for len in [0, 1, terms.len()] {
        assert_eq!(
            affine_sum(&mut backend, 51, &terms[..len]),
            Some(plain_sum(&terms[..len])),
            "{len} terms"
        );
    }
    // More than one tile, and windows of both widths. The points' logarithms spare a product for each.
    let (first, step) = (Scalar::random(&mut rng), Scalar::random(&mut rng));
    let (mut point, mut logarithm, stride) = (G1::generator() * first, first, G1::generator() * step);
    let (mut terms, mut total) = (Vec::new(), Scalar::ZERO);
    for i in 0..8192 + 1001 {
        let scalar = if i % 3 == 0 { Scalar::ZERO } else { Scalar::random(&mut rng) };
        terms.push((point, scalar));
        total += logarithm * scalar;
        (point, logarithm) = (point + stride, logarithm + step);
    }
    assert_eq!(affine_sum(&mut backend, 25, &terms), Some(G1::generator() * total));
}

fn affine_additions_give_up_on_degenerate_terms(platform: &Platform) {
    let (mut backend, mut rng) = (platform.backend(None, SMALL), rng(7));
    let (p, s) = (G1::random(&mut rng), Scalar::random(&mut rng));
    let seed = G1::hash_to_curve(b"an empty bucket", b"precast", &[]);
    for (case, terms) in [
        ("a crowded bucket", vec![(p, s); 128]),
        ("infinity", vec![(p, s), (G1::identity(), s)]),
        ("a doubling", vec![(seed, Scalar::ONE)]),
        ("a bucket that cancels", vec![(seed, -Scalar::ONE)]),
    ] {
        assert_eq!(affine_sum(&mut backend, 51, &terms), None, "{case}");
    }
}
