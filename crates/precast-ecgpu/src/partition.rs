//! One partition's arithmetic, as a queue of tasks that each take a step at most.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::{Duration, Instant};

use blstrs::{G1Projective, G2Projective, Scalar};
use ff::{Field, PrimeField};
use group::Group;
use precast_groth16::{Assignment, KeyId, ProvingKey, Stage, Sums};
use precast_pce::Matrix;
use precast_srs::Query;
use precast_witness::Value;
use rayon::prelude::*;

use crate::Result;
use crate::memory::{Chunk, LoadedKey, Memory};
use crate::msm::{self, Curve, Cut};
use crate::ntt::{self, Operation, inverse};
use crate::workspace::{SCALAR_BYTES, upload_scalars};

/// The rows that a host thread evaluates in about 20 ms, and the most that a task uploads.
const THREAD_ROWS: usize = 1 << 16;
const MOST_ROWS: usize = 1 << 21;
/// The points whose values a host thread looks up at a time.
const THREAD_POINTS: usize = 1 << 14;

/// The workspace's vectors.
const X: usize = 0;
const Y: usize = 1;

pub(crate) type Times = BTreeMap<Stage, Duration>;

enum Task {
    Rows { matrix: Matrix, vector: usize, piece: Range<usize> },
    Ntt(Operation),
    Sum(Chunk),
}

/// A partition under way.
pub(crate) struct Partition {
    id: KeyId,
    key: ProvingKey,
    assignment: Assignment,
    tasks: VecDeque<Task>,
    pub(crate) sums: Sums,
}

/// The tasks that leave the quotient's coefficients in X, as exponents.
///
/// On the coset of `g`, `AB` interpolates to `h * (g^n - 1) + C`, so C is needed as coefficients only.
fn quotient(n: usize) -> VecDeque<Task> {
    let size = MOST_ROWS.min(THREAD_ROWS * rayon::current_num_threads());
    let over_n = inverse(Scalar::from(n as u64));
    let factor = over_n * inverse(Scalar::MULTIPLICATIVE_GENERATOR.pow_vartime([n as u64]) - Scalar::ONE);
    let product = [vec![Operation::Multiply], ntt::interpolate_from_coset(X, n, factor)].concat();
    let difference = vec![Operation::Twist { vector: Y, base: Scalar::ONE, factor }, Operation::Difference];
    let plan = [
        (Matrix::A, X, ntt::evaluate_on_coset(X, n, over_n)),
        (Matrix::B, Y, [ntt::evaluate_on_coset(Y, n, over_n), product].concat()),
        (Matrix::C, Y, difference),
    ];
    let tasks = plan.into_iter().flat_map(|(matrix, vector, then)| {
        let rows =
            (0..n).step_by(size).map(move |i| Task::Rows { matrix, vector, piece: i..n.min(i + size) });
        rows.chain(ntt::interpolate(vector, n).into_iter().chain(then).map(Task::Ntt))
    });
    tasks.collect()
}

impl Partition {
    /// Plans the work for an assignment that the key has checked.
    pub(crate) fn new(id: KeyId, key: &LoadedKey, assignment: Assignment) -> Self {
        let mut tasks = quotient(key.sizes.domain);
        let wanted = key.chunks().filter(|chunk| chunk.query != Query::B1 || assignment.needs_b1());
        tasks.extend(wanted.map(Task::Sum));
        let (g1, b2) = (G1Projective::identity(), G2Projective::identity());
        Self {
            id,
            key: key.proving.clone(),
            assignment,
            tasks,
            sums: Sums { h: g1, l: g1, a: g1, b1: g1, b2 },
        }
    }

    /// The stage of the next task, or `None` when the sums are complete.
    pub(crate) fn stage(&self) -> Option<Stage> {
        self.tasks.front().map(|task| match task {
            Task::Rows { .. } => Stage::Rows,
            Task::Ntt(_) => Stage::Ntt,
            Task::Sum(chunk) if chunk.query == Query::H => Stage::MsmH,
            Task::Sum(_) => Stage::MsmBits,
        })
    }

    /// Does the next task, and waits for the device.
    pub(crate) fn advance(&mut self, memory: &mut Memory, times: &mut Times) -> Result<()> {
        let (Some(stage), Some(task)) = (self.stage(), self.tasks.pop_front()) else { return Ok(()) };
        let started = Instant::now();
        let mut wide = Duration::ZERO;
        if let Task::Sum(chunk) = task {
            memory.fetch(self.id, chunk)?;
        }
        let (gpu, work, resident) = memory.work(self.id)?;
        match task {
            Task::Rows { matrix, vector, piece } => {
                upload_scalars(gpu, &mut work.vectors[vector], piece.start, &self.rows(matrix, piece))?;
            }
            Task::Ntt(operation) => operation.run(gpu, work)?,
            Task::Sum(chunk) => match chunk.query {
                Query::H => {
                    let points = resident.get(&chunk).unwrap_or(&work.streamed).as_view();
                    let exponents = work.vectors[X].slice(chunk.first * SCALAR_BYTES..);
                    let cut = Cut::wide::<G1Projective>(chunk.points, work.sizes);
                    self.sums.h += cut.run::<G1Projective>(gpu, work, points, exponents)?;
                }
                Query::L => self.sums.l += self.witness_sum::<G1Projective>(memory, chunk, &mut wide)?,
                Query::A => self.sums.a += self.witness_sum::<G1Projective>(memory, chunk, &mut wide)?,
                Query::B1 => self.sums.b1 += self.witness_sum::<G1Projective>(memory, chunk, &mut wide)?,
                Query::B2 => self.sums.b2 += self.witness_sum::<G2Projective>(memory, chunk, &mut wide)?,
            },
        }
        memory.gpu.wait()?;
        *times.entry(stage).or_default() += started.elapsed().saturating_sub(wide);
        if stage == Stage::MsmBits {
            *times.entry(Stage::MsmWide).or_default() += wide;
        }
        Ok(())
    }

    /// A piece of the domain's rows, with zeros past the circuit's last.
    fn rows(&self, matrix: Matrix, piece: Range<usize>) -> Vec<Scalar> {
        let mut values: Vec<_> = rayon::iter::repeat_n(Scalar::ZERO, piece.len()).collect();
        let end = self.key.shape().rows();
        let rows = piece.start.min(end)..piece.end.min(end);
        let out = &mut values[..rows.len()];
        if let Some(ready) = self.assignment.rows() {
            out.copy_from_slice(&ready.of(matrix)[rows]);
        } else {
            let pce = self.key.pce().expect("the key has checked the assignment");
            pce.evaluate(self.assignment.witness(), matrix, rows.start, out);
        }
        values
    }

    /// The sum over a fetched chunk of L, A or B. `wide` gets the time that its wide values took.
    fn witness_sum<C: Curve>(&self, memory: &mut Memory, chunk: Chunk, wide: &mut Duration) -> Result<C> {
        let sort = |start: usize| {
            let mut ones = Vec::new();
            let mut places = Vec::new();
            let mut exponents = Vec::new();
            let piece = start..chunk.range().end.min(start + THREAD_POINTS);
            for (point, value) in self.key.terms(self.assignment.witness(), chunk.query, piece) {
                let place = (point - chunk.first) as u32;
                match value {
                    Value::Bit(false) => {}
                    Value::Bit(true) => ones.push(place),
                    Value::Wide(scalar) => {
                        places.push(place);
                        exponents.push(scalar.to_bytes_le());
                    }
                }
            }
            (ones, (places, exponents))
        };
        let (ones, (places, exponents)): (Vec<_>, (Vec<_>, Vec<_>)) =
            chunk.range().into_par_iter().step_by(THREAD_POINTS).map(sort).unzip();

        let (gpu, work, resident) = memory.work(self.id)?;
        let bits: C = msm::sum(gpu, work, resident.get(&chunk), &ones.concat(), None)?;
        let started = Instant::now();
        let rest: C = msm::sum(gpu, work, resident.get(&chunk), &places.concat(), Some(&exponents.concat()))?;
        *wide = started.elapsed();
        Ok(bits + rest)
    }
}
