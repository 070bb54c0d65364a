//! The stages below a whole proof.

use blstrs::{G1Affine, G2Affine, Scalar};
use ff::Field;
use group::prime::PrimeCurveAffine;
use precast_pce::Matrix;
use precast_srs::Query;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::reference::{self, Points, Terms};
use super::{Contender, Miss, Suite};
use crate::conformance::{self, Failure, Family, Fixture, Primitives, RandomCircuit, RowSource};
use crate::{Backend, ProverError};

const TERMS: [(&str, Terms); 6] = [
    ("dense", Terms::Dense),
    ("sparse", Terms::Sparse),
    ("all ones", Terms::AllOnes),
    ("extreme scalars", Terms::Extreme),
    ("repeated points", Terms::Repeated),
    ("opposite points", Terms::Opposite),
];

type Msm<P> = fn(&mut dyn Primitives, &[P], &[Scalar]) -> Result<<P as PrimeCurveAffine>::Curve, ProverError>;
type Check = fn(&mut dyn Backend) -> Result<(), Failure>;

fn compare(what: impl std::fmt::Display, found: &[Scalar], expected: &[Scalar]) -> Result<(), Miss> {
    match (0..found.len().max(expected.len())).find(|&i| found.get(i) != expected.get(i)) {
        Some(index) => Err(Failure(format!("{what}: element {index} is wrong")).into()),
        None => Ok(()),
    }
}

impl Suite<'_> {
    /// Checks each stage alone, and then on random circuits. `large` adds sizes that fill a GPU.
    /// An error is the suite's own: no backend is at fault.
    pub fn check_stages(&mut self, large: bool) -> Result<(), Failure> {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        self.check_rows()?;
        self.check_transforms(&[0, 1, 2, 5, 8, 9, 10, 13], &mut rng);
        if large {
            self.check_transforms(&[17, 19], &mut rng);
        }
        let sizes = |big| if large { vec![1, 2, 3, 127, 765, big] } else { vec![1, 2, 3, 127] };
        self.check_msm::<G1Affine>("msm_g1", &sizes(65_537), |b, points, s| b.msm_g1(points, s), &mut rng);
        self.check_msm::<G2Affine>("msm_g2", &sizes(16_383), |b, points, s| b.msm_g2(points, s), &mut rng);

        let rows = if large { 20_000 } else { 200 };
        self.check_sums("msm_h", Family::Mixed, rows, &[Query::H])?;
        self.check_sums("msm_wide", Family::Wide, rows, &Query::ALL)?;
        self.check_sums("msm_bits", Family::Bits, rows, &Query::ALL)?;
        self.check_sums("streaming", Family::Mixed, rows, &Query::ALL)?;
        self.check_lagrange(rows)?;

        let checks: [(_, _, Check); 6] = [
            ("circuits", "every family, with and without PCE", conformance::check_families),
            ("circuits", "sizes around powers of two", conformance::check_sizes),
            ("circuits", "batches of 3 and 16", conformance::check_batches),
            ("steps", "interleaved batches", conformance::check_interleaving),
            ("steps", "aborted batches", conformance::check_abort),
            ("steps", "refused batches", conformance::check_refusals),
        ];
        for (stage, case, check) in checks {
            self.check(stage, case, |contender| Ok(check(&mut *contender.backend)?));
        }
        Ok(())
    }

    /// Whether a GPU is among the backends that are left.
    pub fn has_gpu(&self) -> bool {
        self.contenders().any(Contender::is_gpu)
    }

    fn check_rows(&mut self) -> Result<(), Failure> {
        let prepare = |&family| -> Result<_, Failure> {
            let circuit = RandomCircuit::new(family, 2300, 1);
            Ok((family, precast_pce::record(circuit)?, precast_pce::synthesize(circuit)?))
        };
        let cases = Family::ALL.iter().map(prepare).collect::<Result<Vec<_>, _>>()?;
        self.check("rows", "every family", |contender| {
            for (family, pce, (shape, witness, rows)) in &cases {
                for matrix in Matrix::ALL {
                    let mut expected = rows.of(matrix).to_vec();
                    expected.resize(shape.domain(), Scalar::ZERO);
                    let found = contender.backend.rows(pce, witness, matrix)?;
                    compare(format_args!("{matrix:?} of {family:?}"), &found, &expected)?;
                }
            }
            Ok(())
        });
        Ok(())
    }

    fn check_transforms(&mut self, sizes: &[u32], rng: &mut ChaCha8Rng) {
        let cases: Vec<_> = sizes.iter().flat_map(|&bits| reference::transforms(bits, rng)).collect();
        self.check("ntt", &format!("2^{} to 2^{}", sizes[0], sizes[sizes.len() - 1]), |contender| {
            cases.iter().try_for_each(|(transform, input, expected)| {
                let found = contender.backend.ntt(*transform, input)?;
                compare(format_args!("{transform:?} of {}", input.len()), &found, expected)
            })
        });
    }

    fn check_msm<P: PrimeCurveAffine<Scalar = Scalar>>(
        &mut self,
        stage: &'static str,
        sizes: &[usize],
        msm: Msm<P>,
        rng: &mut ChaCha8Rng,
    ) {
        let most = sizes[sizes.len() - 1];
        let points = Points::<P>::new(most, rng);
        for (name, terms) in TERMS {
            let cases: Vec<_> = sizes.iter().map(|&count| points.sum(terms, count, rng)).collect();
            self.check(stage, &format!("{name}, 1 to {most}"), |contender| {
                for (points, scalars, expected) in &cases {
                    if msm(&mut *contender.backend, points, scalars)? != *expected {
                        return Err(Failure(format!("the sum of {} points is wrong", points.len())).into());
                    }
                }
                Ok(())
            });
        }
    }

    /// Proves a batch with a Lagrange key, which a GPU keeps and then streams.
    fn check_lagrange(&mut self, rows: usize) -> Result<(), Failure> {
        let fixture = Fixture::new(RandomCircuit::new(Family::Mixed, rows, 2))?;
        let key = fixture.lagrange_key()?;
        let case = fixture.lagrange_case(2)?;
        for (how, streamed) in [("", false), (", streamed", true)] {
            self.check("lagrange", &format!("Mixed circuit of {rows} rows{how}"), |contender| {
                Ok(case.compare(&contender.prove(&key, case.assignments(), streamed)?)?)
            });
        }
        Ok(())
    }

    /// Proves a batch of a circuit that leans on `stage`, and looks at the sums over `queries`.
    fn check_sums(
        &mut self,
        stage: &'static str,
        family: Family,
        rows: usize,
        queries: &[Query],
    ) -> Result<(), Failure> {
        let fixture = Fixture::new(RandomCircuit::new(family, rows, 2))?;
        let key = fixture.key(RowSource::Pce)?;
        let case = fixture.case(2, RowSource::Pce)?;
        self.check(stage, &format!("{family:?} circuit of {rows} rows"), |contender| {
            let outcome = contender.prove(&key, case.assignments(), stage == "streaming")?;
            Ok(case.compare_over(queries, &outcome)?)
        });
        Ok(())
    }
}
