//! `bellperson PARTITION RUNS`: bellperson's own prover, on the CPU or, with the feature `cuda`, on the GPU.
//!
//! The clock runs from the end of synthesis to the proof, with the parameters decoded beforehand.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bellpepper_core::{Circuit, ConstraintSystem, Index, LinearCombination, SynthesisError, Variable};
use bellperson::groth16::{Parameters, create_random_proof};
use blstrs::{Bls12, Scalar};
use ff::Field;
use precast_pce::{Density, Matrix};
use precast_peers::{Partition, argument, warm_median};
use precast_srs::{Point, Query, Srs, read_points};
use rand::rngs::OsRng;
use rayon::prelude::*;
use serde_json::json;

/// The rows that are evaluated at a time, and the points that a thread reads at a time.
const PIECE: usize = 1 << 16;

fn main() -> Result<()> {
    let partition = Partition::open(&argument::<PathBuf>(1, "a partition file")?)?;
    let runs: std::num::NonZeroUsize = argument(2, "the number of runs")?;
    ensure!(partition.pce.shape().b().inputs().bits().get(0), "the B matrix must use the constant one");
    if cfg!(feature = "cuda") {
        log::set_logger(&NoFallback).ok().context("a logger is already set")?;
        log::set_max_level(log::LevelFilter::Warn);
    }

    let parameters = parameters(&partition)?;
    let mut seconds = Vec::new();
    for _ in 0..runs.get() {
        let synthesized = OnceLock::new();
        let circuit = Replay { partition: &partition, synthesized: &synthesized };
        let proof = create_random_proof(circuit, &parameters, &mut OsRng)?;
        seconds.push(synthesized.get().context("nothing was synthesized")?.elapsed().as_secs_f64());
        partition.check(&[proof])?;
        println!("{}", json!({ "seconds": warm_median(&seconds), "runs": seconds }));
    }
    Ok(())
}

fn parameters(partition: &Partition) -> Result<Parameters<Bls12>> {
    let file = &partition.params;
    Ok(Parameters {
        vk: partition.verifying_key()?,
        h: points(file, Query::H)?,
        l: points(file, Query::L)?,
        a: points(file, Query::A)?,
        b_g1: points(file, Query::B1)?,
        b_g2: points(file, Query::B2)?,
    })
}

fn points<P: Point>(srs: &dyn Srs, query: Query) -> Result<Arc<Vec<P>>> {
    let mut points: Vec<P> = rayon::iter::repeat_n(P::default(), srs.points(query)).collect();
    points.par_chunks_mut(PIECE).enumerate().try_for_each(|(piece, points)| {
        let indices: Vec<_> = (piece * PIECE..).take(points.len()).collect();
        read_points(srs, query, &indices).map(|read| points.copy_from_slice(&read))
    })?;
    Ok(Arc::new(points))
}

/// bellperson answers a GPU's failure with a warning, and goes on on the CPU. That time would be no GPU's.
struct NoFallback;

impl log::Log for NoFallback {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("bellperson::gpu")
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            eprintln!("Error: {}", record.args());
            std::process::exit(1);
        }
    }

    fn flush(&self) {}
}

/// Leaves bellperson with the real circuit's witness, rows and densities, which are all that it keeps of a
/// synthesis, at a fraction of the cost: a row is its value times the constant one.
struct Replay<'a> {
    partition: &'a Partition,
    synthesized: &'a OnceLock<Instant>,
}

impl Circuit<Scalar> for Replay<'_> {
    fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        let Partition { pce, witness, .. } = self.partition;
        for &input in &witness.inputs()[1..] {
            cs.alloc_input(|| "", || Ok(input))?;
        }
        for i in 0..witness.aux_len() {
            cs.alloc(|| "", || Ok(witness.aux(i)))?;
        }
        // bellperson appends the inputs' own rows.
        let rows = pce.shape().rows() - pce.shape().inputs();
        let [mut in_a, mut in_b] = [pce.shape().a(), pce.shape().b()].map(|density| self.variables(density));
        for first in (0..rows).step_by(PIECE) {
            let [a, b, c] = Matrix::ALL.map(|matrix| {
                let mut values = vec![Scalar::ZERO; PIECE.min(rows - first)];
                pce.evaluate(witness, matrix, first, &mut values);
                values
            });
            for i in 0..a.len() {
                // Each variable of a density must occur once. The last row takes what is left.
                let share = if first + i + 1 == rows { usize::MAX } else { 1 };
                cs.enforce(
                    || "",
                    |lc| with_value(lc, a[i], in_a.by_ref().take(share)),
                    |lc| with_value(lc, b[i], in_b.by_ref().take(share)),
                    |lc| with_value(lc, c[i], std::iter::empty()),
                );
            }
        }
        self.synthesized.get_or_init(Instant::now);
        Ok(())
    }
}

impl Replay<'_> {
    /// The variables of a density other than the constant one, with their values.
    fn variables<'a>(&'a self, density: &'a Density) -> impl Iterator<Item = (Index, Scalar)> + 'a {
        let witness = &self.partition.witness;
        let inputs = density.inputs().bits().ones().filter(|&i| i > 0);
        let inputs = inputs.map(|i| (Index::Input(i), witness.inputs()[i]));
        inputs.chain(density.aux().bits().ones().map(|i| (Index::Aux(i), witness.aux(i))))
    }
}

/// The sum of the variables, plus the constant that brings it to `value`.
fn with_value(
    mut lc: LinearCombination<Scalar>,
    mut value: Scalar,
    variables: impl Iterator<Item = (Index, Scalar)>,
) -> LinearCombination<Scalar> {
    for (index, own) in variables {
        lc = lc + Variable(index);
        value -= own;
    }
    if value.is_zero_vartime() { lc } else { lc + (value, Variable(Index::Input(0))) }
}
