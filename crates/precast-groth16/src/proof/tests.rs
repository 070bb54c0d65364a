//! Proofs without B1, against those with it. Every point has a known logarithm, so the distribution of the
//! proofs can be read off the scalars.

use std::collections::HashSet;

use blstrs::{G1Projective as G1, G2Projective as G2};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::*;

/// A key and sums, with the logarithms of the unblinded A and B, and of delta.
struct Case {
    key: VerifyingKey,
    sums: Sums,
    a: Scalar,
    b: Scalar,
    delta: Scalar,
}

fn case(rng: &mut ChaCha8Rng) -> Case {
    let [alpha, beta, delta, a, b, h, l] = [(); 7].map(|()| Scalar::random(&mut *rng));
    let g1 = |logarithm: Scalar| G1::generator() * logarithm;
    let g2 = |logarithm: Scalar| G2::generator() * logarithm;
    let key = VerifyingKey {
        alpha_g1: g1(alpha).into(),
        beta_g1: g1(beta).into(),
        beta_g2: g2(beta).into(),
        gamma_g2: G2::generator().into(),
        delta_g1: g1(delta).into(),
        delta_g2: g2(delta).into(),
        ic: Vec::new(),
    };
    let sums = Sums { h: g1(h), l: g1(l), a: g1(a), b1: g1(b), b2: g2(b) };
    Case { key, sums, a: alpha + a, b: beta + b, delta }
}

/// Each blinding of the stock prover has exactly one pair `(t, s)` that gives the same proof, and the map between
/// them is one to one. Uniform scalars therefore give the stock prover's distribution.
#[test]
fn every_stock_proof_is_one_rerandomized_proof() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..8 {
        let Case { key, sums, a, b, delta } = case(&mut rng);
        let blinding = Blinding { r: Scalar::random(&mut rng), s: Scalar::random(&mut rng) };
        let t = a * (a + blinding.r * delta).invert().unwrap();
        let s = ((b + blinding.s * delta) * t.invert().unwrap() - b) * delta.invert().unwrap();
        let without_b1 = Sums { b1: G1::identity(), ..sums };
        assert_eq!(rerandomize(&key, &without_b1, t, s), Some(assemble(&key, &sums, &blinding)));
    }
}

#[test]
fn no_point_repeats_or_leaves_unblinded() {
    let Case { key, sums, .. } = case(&mut ChaCha8Rng::seed_from_u64(2));
    let unblinded = assemble(&key, &sums, &Blinding { r: Scalar::ZERO, s: Scalar::ZERO });
    let fresh = (0..20).map(|_| assemble_without_b1(&key, &sums).unwrap());
    let mut seen = HashSet::new();
    for proof in fresh.chain([unblinded]) {
        assert!(seen.insert(proof.a.to_compressed().to_vec()));
        assert!(seen.insert(proof.b.to_compressed().to_vec()));
        assert!(seen.insert(proof.c.to_compressed().to_vec()));
    }
}

#[test]
fn the_scale_is_never_zero_or_one() {
    let mut draws = [1, 0, 1, 7].map(Scalar::from).into_iter();
    assert_eq!(draw_scale(|| draws.next().unwrap()), Scalar::from(7));
}

#[test]
fn an_a_that_cannot_be_hidden_is_refused() {
    let Case { key, sums, .. } = case(&mut ChaCha8Rng::seed_from_u64(3));
    assert_eq!(assemble_without_b1(&key, &Sums { a: -G1::from(key.alpha_g1), ..sums }), None);
}
