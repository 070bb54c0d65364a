//! `supraseal PARTITION RUNS BATCH`: the call that bellperson's `cuda-supraseal` makes after synthesis.
//!
//! It proves the partition alone `RUNS` times, then `BATCH` copies of it at once, as it would a sector. The
//! copies share their rows, so they fit where distinct partitions would not.

use std::ffi::{c_int, c_uint, c_void};
use std::io::Read;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Result, anyhow};
use bellperson::groth16::Proof;
use blstrs::{Bls12, Scalar};
use ff::Field;
use precast_pce::Matrix;
use precast_peers::{Partition, argument, warm_median};
use rand::rngs::OsRng;
use rayon::prelude::*;
use serde_json::json;
use supraseal_c2::{Assignment, SRS, generate_groth16_proofs};

fn main() -> Result<()> {
    let partition = Partition::open(&argument::<PathBuf>(1, "a partition file")?)?;
    let runs: NonZeroUsize = argument(2, "the number of runs")?;
    let batch: usize = argument(3, "the partitions in a batch")?;

    let started = Instant::now();
    let (srs, values) = std::thread::scope(|scope| {
        let values = scope.spawn(|| Values::new(&partition));
        let srs = SRS::try_new(partition.params_path.clone(), false);
        (srs, values.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let prover = Prover { srs: srs.map_err(|error| anyhow!("{error}"))?, partition: &partition, values };
    let pinned = prover.values.rows.iter().all(|rows| pin(rows));
    println!("{}", json!({ "rows_pinned": pinned, "preparation_seconds": started.elapsed().as_secs_f64() }));

    // The first run also waits for the parameters, which are read in the background.
    let mut seconds = vec![prover.prove(1)?];
    for _ in 1..runs.get().max(2) {
        seconds.push(prover.prove(1)?);
        println!("{}", json!({ "seconds": warm_median(&seconds), "runs": seconds }));
    }
    if batch > 1 {
        let sampler = Utilization::start();
        let seconds = prover.prove(batch)?;
        let share = sampler.and_then(Utilization::mean);
        println!("{}", json!({ "batch": batch, "batch_seconds": seconds, "batch_kernel_share": share }));
    }
    // The process ends sooner than tens of gibibytes are unpinned.
    std::mem::forget(prover);
    Ok(())
}

/// What a synthesis would leave.
struct Values {
    rows: [Vec<Scalar>; 3],
    aux: Vec<Scalar>,
}

impl Values {
    fn new(Partition { pce, witness, .. }: &Partition) -> Self {
        let rows = Matrix::ALL.map(|matrix| {
            let mut values: Vec<_> = rayon::iter::repeat_n(Scalar::ZERO, pce.shape().rows()).collect();
            pce.evaluate(witness, matrix, 0, &mut values);
            values
        });
        Self { rows, aux: (0..witness.aux_len()).into_par_iter().map(|i| witness.aux(i)).collect() }
    }
}

struct Prover<'a> {
    srs: SRS,
    partition: &'a Partition,
    values: Values,
}

impl Prover<'_> {
    /// The seconds that `copies` proofs take, if they verify.
    fn prove(&self, copies: usize) -> Result<f64> {
        let assignments: Vec<_> = (0..copies).map(|_| self.assignment()).collect();
        let [r, s] = [(); 2].map(|()| (0..copies).map(|_| Scalar::random(OsRng)).collect::<Vec<_>>());
        let blank = Proof::<Bls12> { a: Default::default(), b: Default::default(), c: Default::default() };
        let mut proofs = vec![blank; copies];
        let started = Instant::now();
        generate_groth16_proofs(&assignments, &r, &s, &mut proofs, &self.srs);
        let seconds = started.elapsed().as_secs_f64();
        self.partition.check(&proofs).map(|()| seconds)
    }

    fn assignment(&self) -> Assignment<Scalar> {
        let (shape, inputs) = (self.partition.pce.shape(), self.partition.witness.inputs());
        let (a_aux, b_inputs, b_aux) = (shape.a().aux(), shape.b().inputs(), shape.b().aux());
        let Values { rows: [a, b, c], aux } = &self.values;
        Assignment {
            a_aux_density: a_aux.bits().words().as_ptr().cast(),
            a_aux_bit_len: aux.len(),
            a_aux_popcount: a_aux.count(),
            b_inp_density: b_inputs.bits().words().as_ptr().cast(),
            b_inp_bit_len: inputs.len(),
            b_inp_popcount: b_inputs.count(),
            b_aux_density: b_aux.bits().words().as_ptr().cast(),
            b_aux_bit_len: aux.len(),
            b_aux_popcount: b_aux.count(),
            a: a.as_ptr(),
            b: b.as_ptr(),
            c: c.as_ptr(),
            abc_size: a.len(),
            inp_assignment_data: inputs.as_ptr(),
            inp_assignment_size: inputs.len(),
            aux_assignment_data: aux.as_ptr(),
            aux_assignment_size: aux.len(),
        }
    }
}

/// Page-locks `values`. supraseal-c2 takes rows from the host only, and this is the fastest way from there.
fn pin(values: &[Scalar]) -> bool {
    unsafe extern "C" {
        fn cudaHostRegister(start: *const c_void, bytes: usize, flags: c_uint) -> c_int;
    }
    // SAFETY: the range is live, and stays so until the process ends. Its contents do not change.
    unsafe { cudaHostRegister(values.as_ptr().cast(), size_of_val(values), 0) == 0 }
}

/// Samples the share of the time in which a kernel runs, as the driver counts it.
struct Utilization(Child);

impl Utilization {
    fn start() -> Option<Self> {
        let query =
            ["--id=0", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=100"];
        Command::new("nvidia-smi").args(query).stdout(Stdio::piped()).spawn().ok().map(Self)
    }

    /// `None` from too few samples to trust.
    fn mean(mut self) -> Option<f64> {
        unsafe extern "C" {
            safe fn kill(process: u32, signal: c_int) -> c_int;
        }
        // Unlike `Child::kill`, this lets it flush its output.
        const SIGTERM: c_int = 15;
        (kill(self.0.id(), SIGTERM) == 0).then_some(())?;
        let mut text = String::new();
        self.0.stdout.take()?.read_to_string(&mut text).ok()?;
        let samples: Vec<f64> = text.lines().filter_map(|line| line.trim().parse().ok()).collect();
        (samples.len() >= 50).then(|| samples.iter().sum::<f64>() / samples.len() as f64 / 100.0)
    }
}

impl Drop for Utilization {
    fn drop(&mut self) {
        // It has ended already, unless the proof failed.
        let _ = (self.0.kill(), self.0.wait());
    }
}
