//! Sums, multiples and transforms of arbitrary points, against blstrs and the CPU.

use blstrs::{Fp, G1Affine, G1Projective as G1, G2Projective as G2, Scalar};
use ff::{Field, PrimeField};
use group::Group;
use precast_groth16::conformance::{Family, Fixture, RandomCircuit, RowSource};
use precast_groth16::{
    CpuPointArithmetic, Derivation, Multiple, Multiples, PointArithmetic, PointVector, Reversed, Transforms,
    check_lagrange_key,
};
use precast_srs::{MemorySrs, Query};

use super::{Platform, rng};
use crate::{CudaPointArithmetic, Result};

on_both!(
    points_multiply_as_in_blstrs,
    transforms_agree_with_the_cpu,
    multiples_and_msms_agree_with_blstrs,
    rows_of_any_number_add_up,
    only_points_of_the_group_pass,
    a_derived_key_is_the_trapdoors
);

const CAPACITY: usize = 1 << 16;

fn open(platform: &Platform) -> CudaPointArithmetic {
    CudaPointArithmetic::on(|| Ok(platform.gpu(0)), CAPACITY, 24 << 10).unwrap()
}

fn encode(points: &[G1]) -> Vec<u8> {
    points.iter().flat_map(G1::to_uncompressed).collect()
}

/// What a `step` makes of some points.
fn after(
    arithmetic: &dyn PointArithmetic,
    points: &[G1],
    step: impl FnOnce(&mut dyn PointVector) -> Result<()>,
) -> Result<Vec<G1>> {
    let mut bytes = encode(points);
    let mut vector = arithmetic.g1_vector(points.len())?;
    vector.add(&bytes)?;
    step(&mut *vector)?;
    vector.store(&mut bytes)?;
    Ok(bytes.as_chunks().0.iter().map(|bytes| G1::from_uncompressed(bytes).unwrap()).collect())
}

fn first_difference(found: &[G1], expected: &[G1]) -> Option<usize> {
    (0..expected.len()).find(|&i| found[i] != expected[i])
}

fn points_multiply_as_in_blstrs(platform: &Platform) {
    let mut rng = rng(1);
    let square = Scalar::from(0xd201_0000_0001_0000).square();
    let half = Scalar::from(2).invert().unwrap();
    let edges = [Scalar::ZERO, Scalar::from(8), Scalar::ONE.shl(127), half, square, square * half];
    let edges = edges.into_iter().chain([square.square() * half, (square.square() + square) * half]);
    let near = edges.flat_map(|edge| [edge - Scalar::ONE, edge, edge + Scalar::ONE]).flat_map(|k| [k, -k]);
    let every_digit = (0..64).map(|digit| Scalar::from(digit / 8) + Scalar::from(digit % 8) * square);
    let scalars: Vec<_> = near.chain((0..40).map(|_| Scalar::random(&mut rng))).chain(every_digit).collect();
    let mut points: Vec<_> = scalars.iter().map(|_| G1::random(&mut rng)).collect();
    points[60] = G1::identity();
    let expected: Vec<_> = points.iter().zip(&scalars).map(|(point, k)| point * k).collect();

    let arithmetic = open(platform);
    let found = after(&arithmetic, &points, |vector| vector.multiply(&scalars)).unwrap();
    assert_eq!(first_difference(&found, &expected), None);
    assert!(after(&arithmetic, &points[1..], |vector| vector.multiply(&scalars)).is_err());
    assert!(arithmetic.g1_vector(CAPACITY + 1).is_err());
    let off_curve = G1::from_raw_unchecked(points[70].x(), points[71].y(), Fp::ONE);
    let error = after(&arithmetic, &[off_curve], |_| Ok(())).unwrap_err();
    assert!(error.to_string().contains("not on the curve"), "{error}");
}

fn transforms_agree_with_the_cpu(platform: &Platform) {
    let mut rng = rng(2);
    let arithmetic = open(platform);
    let mut points: Vec<_> = (0..64).map(|_| G1::random(&mut rng)).collect();
    // A first level meets equal points, opposite ones and infinity.
    (points[32], points[33], points[2], points[35]) = (points[0], -points[1], G1::identity(), G1::identity());
    for (len, stride) in [(64, 1), (8, 4), (2, 1), (1, 2)] {
        let root = Scalar::ROOT_OF_UNITY.pow_vartime([(1 << Scalar::S) / len as u64]);
        for (root, reversed) in [(root, Reversed::Output), (root.invert().unwrap(), Reversed::Input)] {
            let transforms = Transforms { len, stride, root, reversed };
            let transform = |vector: &mut dyn PointVector| vector.transform(transforms);
            let found = after(&arithmetic, &points, transform).unwrap();
            let expected = after(&CpuPointArithmetic::new(), &points, transform).unwrap();
            assert_eq!(first_difference(&found, &expected), None, "{transforms:?}");
            assert!(after(&arithmetic, &points[..len * stride / 2], transform).is_err());
        }
    }
}

fn multiples_and_msms_agree_with_blstrs(platform: &Platform) {
    let mut rng = rng(3);
    let mut points: Vec<_> = (0..9).map(|_| G1::random(&mut rng)).collect();
    (points[1], points[2]) = (-points[0], G1::identity());
    let [one, eight, half] = [Scalar::ONE, Scalar::from(8), Scalar::TWO_INV];
    let edges = [Scalar::ZERO, one, eight, half, one.shl(254), one.shl(254) - one];
    // Terms that double, that cancel, that are at infinity, and none at all.
    let mut sums =
        vec![vec![(0, half), (0, half)], vec![(0, half), (1, half)], vec![(2, half), (3, one)], vec![]];
    sums.extend(edges.into_iter().flat_map(|edge| [vec![(4, edge)], vec![(5, -edge)]]));
    sums.extend([3, 70].map(|len| (0..len).map(|term| (term % 9, Scalar::random(&mut rng))).collect()));
    let value =
        |terms: &[(u32, Scalar)]| terms.iter().map(|&(index, k)| points[index as usize] * k).sum::<G1>();
    let starts = Vec::from_iter(points.iter().copied().cycle().take(sums.len()));
    let expected = Vec::from_iter(starts.iter().zip(&sums).map(|(start, terms)| start + value(terms)));

    let all = sums.concat();
    let coefficients = Vec::from_iter(all.iter().map(|&(_, k)| k));
    let owners = (0..).zip(&sums).flat_map(|(sum, terms)| terms.iter().map(move |&(point, _)| (sum, point)));
    let terms = Vec::from_iter(owners.zip(0..).map(|((sum, point), coefficient)| Multiple {
        sum,
        point,
        coefficient,
    }));
    let unsorted = Vec::from_iter(terms.iter().copied().rev());
    let multiples = Multiples { points: &encode(&points), coefficients: &coefficients, terms: &terms };
    let bases = encode(&Vec::from_iter(all.iter().map(|&(index, _)| points[index as usize])));
    for arithmetic in [&open(platform) as &dyn PointArithmetic, &CpuPointArithmetic::new()] {
        let add = |starts, multiples| after(arithmetic, starts, |vector| vector.add_multiples(multiples));
        assert_eq!(first_difference(&add(&starts, multiples).unwrap(), &expected), None);
        assert!(add(&starts[1..], multiples).is_err());
        assert!(add(&starts, Multiples { points: &multiples.points[96..], ..multiples }).is_err());
        assert!(add(&starts, Multiples { coefficients: &coefficients[1..], ..multiples }).is_err());
        assert!(add(&starts, Multiples { terms: &unsorted, ..multiples }).is_err());

        assert_eq!(arithmetic.msm(&bases, &coefficients).unwrap(), value(&all));
        assert!(arithmetic.msm(&bases, &coefficients[1..]).is_err());
    }
}

fn rows_of_any_number_add_up(platform: &Platform) {
    let mut rng = rng(5);
    // Its memory holds only some of the rows at a time.
    let arithmetic = CudaPointArithmetic::on(|| Ok(platform.gpu(0)), 16, 24 << 10).unwrap();
    let row = [G2::random(&mut rng), G2::identity(), G2::random(&mut rng)];
    let times = |k: u64| row.map(|point| (point * Scalar::from(k)).to_uncompressed()).concat();
    let mut sums = arithmetic.g2_sums(row.len()).unwrap();
    let mut found = times(0);
    for (rows, total) in [(20, 20), (0, 20), (1, 21)] {
        sums.add(&times(1).repeat(rows)).unwrap();
        sums.store(&mut found).unwrap();
        assert!(found == times(total), "{total}");
    }
    assert!(sums.add(&found[192..]).is_err() && sums.store(&mut found[192..]).is_err());
}

fn only_points_of_the_group_pass(platform: &Platform) {
    let mut rng = rng(4);
    let arithmetic = open(platform);
    let mut points: Vec<_> = (0..9).map(|_| G1::random(&mut rng)).collect();
    points[2] = G1::identity();
    assert_eq!(arithmetic.find_outside_group(&encode(&points)).unwrap(), None);

    // The first has order three.
    let with_x =
        |x: Fp| Some(G1Affine::from_raw_unchecked(x, (x.cube() + Fp::from(4)).sqrt().into_option()?, false));
    let outsiders = (0..).map(Fp::from).filter_map(with_x).take(4);
    for (index, outsider) in outsiders.flat_map(|point| [point.into(), G1::generator() + point]).enumerate() {
        let mut points = points.clone();
        points[index] = outsider;
        assert_eq!(arithmetic.find_outside_group(&encode(&points)).unwrap(), Some(index));
    }
}

fn a_derived_key_is_the_trapdoors(platform: &Platform) {
    let circuit = RandomCircuit::new(Family::Mixed, if platform.is_real { 2000 } else { 14 }, 1);
    let fixture = Fixture::new(circuit).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let key = fixture.key(RowSource::Pce).unwrap();
    let derivation = Derivation::open(&key, &fixture.lagrange_hints(), &folder).unwrap();
    let arithmetic = open(platform);
    let derived = derivation.finish(&arithmetic, &|_, _| ()).unwrap();
    check_lagrange_key(&key, &derived, &arithmetic, &|_, _| ()).unwrap();
    let mut found = MemorySrs::copy_of(&*derived).unwrap();
    let mut expected = fixture.lagrange_points().unwrap();
    for query in Query::ALL {
        assert!(found.bytes_mut(query) == expected.bytes_mut(query), "{query:?}");
    }
}
