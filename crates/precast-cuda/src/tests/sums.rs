//! Sums over points, against a scalar multiplication for each.

use blstrs::{G1Projective as G1, G2Projective as G2, Scalar};
use ff::Field;
use group::Group;

use super::{Platform, SMALL, rng};
use crate::CudaBackend;
use crate::kernels::STRETCH;
use crate::msm::{Method, Plan, Windows};
use crate::points::{Curve, scalar};

on_both!(
    edge_cases_in_g1,
    edge_cases_in_g2,
    wide_windows_cut_extreme_scalars_right,
    rounds_sum_ordinary_terms,
    rounds_keep_interleaved_sums_apart,
    rounds_find_each_term_among_long_runs_of_zeros,
    affine_additions_give_up_on_degenerate_terms,
    xyzz_rounds_give_up_only_on_crowded_buckets,
    xyzz_rounds_add_an_awkward_point_at_any_place,
);

fn plain_sum<C: Curve>(terms: &[(C, Scalar)]) -> C {
    terms.iter().map(|&(point, scalar)| point * scalar).sum()
}

/// The `sums` interleaved sums of `terms`, or `None` if the method gives up.
fn msm<C: Curve>(
    backend: &mut CudaBackend,
    (method, windows): (Method, Windows),
    sums: usize,
    terms: &[(C, Scalar)],
) -> Option<Vec<C>> {
    let (points, scalars): (Vec<C>, Vec<_>) = terms.iter().copied().unzip();
    backend.msm(points.into_iter(), &scalars, Plan { method, windows, sums, pass: terms.len() }).unwrap()
}

fn check<C: Curve>(backend: &mut CudaBackend, case: &str, how: (Method, Windows), terms: &[(C, Scalar)]) {
    assert_eq!(msm(backend, how, 1, terms), Some(vec![plain_sum(terms)]), "{case}, {how:?}");
}

/// The scalar whose digits spell `value`: a device cuts Montgomery forms.
fn spelling(value: Scalar) -> Scalar {
    value * scalar([1, 0, 0, 0])
}

/// Scalars at the edges of the signed digits and of the negation.
fn extreme_scalars() -> Vec<Scalar> {
    let power = |bits: u64| Scalar::from(2).pow_vartime([bits]);
    let near =
        [0, 4, 21, 22, 128, 253, 254].map(|bits| [power(bits), power(bits) - Scalar::ONE, -power(bits)]);
    near.concat().into_iter().map(spelling).collect()
}

fn edge_cases<C: Curve>(platform: &Platform) {
    let mut backend = platform.backend(None, SMALL);
    let mut rng = rng(3);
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
        (
            "neighbouring buckets cancel",
            [(p, 2), (-p, 1), (p, 3)].map(|(p, n)| (p, spelling(n.into()))).into(),
        ),
    ];
    let windows = Windows::all().last().unwrap();
    // The general method cuts its entries among the threads wherever buckets end.
    let mut by_threads = [1, 23, 1000].map(|threads| platform.with_threads(threads).backend(None, SMALL));
    for (case, terms) in &cases {
        check(&mut backend, case, (Method::Xyzz, windows), terms);
        for backend in &mut by_threads {
            check(backend, case, (Method::General, windows), terms);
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
    let mut backend = platform.backend(None, SMALL);
    let mut rng = rng(4);
    let scalars = extreme_scalars().into_iter().chain([(); 4].map(|()| Scalar::random(&mut rng)));
    let terms: Vec<_> = scalars.map(|scalar| (G1::random(&mut rng), scalar)).collect();
    let affordable = |windows: &Windows| platform.is_real || windows.buckets() < 1 << 13;
    for windows in Windows::all().filter(affordable) {
        check(&mut backend, "extreme scalars", (Method::General, windows), &terms);
    }
}

fn rounds_sum_ordinary_terms(platform: &Platform) {
    let mut backend = platform.backend(None, SMALL);
    let mut rng = rng(6);
    let in_g1: Vec<_> = extreme_scalars().into_iter().map(|scalar| (G1::random(&mut rng), scalar)).collect();
    let in_g2: Vec<_> = extreme_scalars().into_iter().map(|scalar| (G2::random(&mut rng), scalar)).collect();
    for len in [0, 1, in_g1.len()] {
        check(&mut backend, "few terms", (Method::Affine, Windows::of(51)), &in_g1[..len]);
        check(&mut backend, "few terms", (Method::Affine, Windows::of(51)), &in_g2[..len]);
    }
    // Enough buckets to be folded by squares, nearly all of them empty.
    let squares = Windows::of(if platform.is_real { 12 } else { 25 });
    check(&mut backend, "squares", (Method::Affine, squares), &in_g1);
    check(&mut backend, "squares", (Method::Affine, squares), &in_g2);
    // More than one tile, and windows of both widths. The points' logarithms spare a product for each.
    let first = Scalar::random(&mut rng);
    let step = Scalar::random(&mut rng);
    let mut point = G1::generator() * first;
    let mut logarithm = first;
    let stride = G1::generator() * step;
    let mut terms = Vec::new();
    let mut total = Scalar::ZERO;
    for i in 0..8192 + 1001 {
        let scalar = if i % 3 == 0 { Scalar::ZERO } else { Scalar::random(&mut rng) };
        terms.push((point, scalar));
        total += logarithm * scalar;
        point += stride;
        logarithm += step;
    }
    for method in [Method::Affine, Method::Xyzz] {
        let found = msm(&mut backend, (method, Windows::of(25)), 1, &terms);
        assert_eq!(found, Some(vec![G1::generator() * total]), "{method:?}");
    }
}

fn rounds_keep_interleaved_sums_apart(platform: &Platform) {
    let mut backend = platform.backend(None, SMALL);
    let mut rng = rng(8);
    let terms: Vec<_> = (0..60).map(|_| (G1::random(&mut rng), Scalar::random(&mut rng))).collect();
    let of_sum = |sum: usize| plain_sum(&terms.iter().copied().skip(sum).step_by(3).collect::<Vec<_>>());
    for method in [Method::Affine, Method::Xyzz, Method::General] {
        let found = msm(&mut backend, (method, Windows::of(47)), 3, &terms);
        assert_eq!(found, Some((0..3).map(of_sum).collect()), "{method:?}");
    }
}

/// The second stretch has only zeros, and the last is short.
fn rounds_find_each_term_among_long_runs_of_zeros(platform: &Platform) {
    let mut backend = platform.backend(None, SMALL);
    let mut rng = rng(11);
    let places = [0, 255, 256, 8192, STRETCH - 1, 2 * STRETCH, 2 * STRETCH + 300];
    let live = places.map(|_| (G1::random(&mut rng), Scalar::random(&mut rng)));
    let mut terms = vec![(G1::generator(), Scalar::ZERO); 2 * STRETCH + 301];
    places.into_iter().zip(live).for_each(|(place, term)| terms[place] = term);
    let found = msm(&mut backend, (Method::Xyzz, Windows::of(25)), 1, &terms);
    assert_eq!(found, Some(vec![plain_sum(&live)]));
}

fn degenerate_terms<C: Curve>(platform: &Platform) {
    let mut backend = platform.backend(None, SMALL);
    let mut rng = rng(7);
    let (p, s) = (C::random(&mut rng), Scalar::random(&mut rng));
    for (case, terms) in [
        ("a crowded bucket", vec![(p, s); 128]),
        ("infinity", vec![(p, s), (C::identity(), s)]),
        ("a doubling", vec![(C::bucket_seed(), spelling(Scalar::ONE))]),
        ("a bucket that cancels", vec![(C::bucket_seed(), -spelling(Scalar::ONE))]),
    ] {
        assert_eq!(msm(&mut backend, (Method::Affine, Windows::of(51)), 1, &terms), None, "{case}");
    }
}

fn affine_additions_give_up_on_degenerate_terms(platform: &Platform) {
    degenerate_terms::<G1>(platform);
    degenerate_terms::<G2>(platform);
}

fn xyzz_rounds_give_up_only_on_crowded_buckets(platform: &Platform) {
    let mut backend = platform.backend(None, SMALL);
    let mut rng = rng(9);
    let term = (G1::random(&mut rng), Scalar::random(&mut rng));
    let how = (Method::Xyzz, Windows::of(51));
    check(&mut backend, "the fullest bucket", how, &[term; 127]);
    assert_eq!(msm(&mut backend, how, 1, &[term; 128]), None);
}

/// A point that the chord rule cannot add must cost the bucket nothing of this pass or of those before it.
fn awkward_points<C: Curve>(platform: &Platform) {
    let mut backend = platform.backend(None, SMALL);
    let mut rng = rng(10);
    let ordinary = [(); 5].map(|()| C::random(&mut rng));
    for place in 0..=ordinary.len() {
        let so_far: C = ordinary[..place].iter().sum();
        for (case, awkward) in [("doubles", so_far), ("cancels", -so_far), ("is at infinity", C::identity())]
        {
            let mut points = ordinary.to_vec();
            points.insert(place, awkward);
            let scalars = vec![spelling(Scalar::ONE); points.len()];
            let expected = points.iter().sum::<C>() * scalars[0];
            for pass in [1, 3, points.len()] {
                let plan = Plan { method: Method::Xyzz, windows: Windows::of(51), sums: 1, pass };
                let found = backend.msm(points.iter().copied(), &scalars, plan).unwrap();
                assert_eq!(found, Some(vec![expected]), "point {place} {case}, in passes of {pass}");
            }
        }
    }
}

fn xyzz_rounds_add_an_awkward_point_at_any_place(platform: &Platform) {
    awkward_points::<G1>(platform);
    awkward_points::<G2>(platform);
}
