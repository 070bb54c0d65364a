//! `kernels msm|ntt LEAST MOST REPEATS`, `kernels rates`: our kernels beside sppark's, for 2^LEAST to 2^MOST
//! values.
//!
//! Ours run first at every size, so a failure of sppark's loses none of them, and the two never share the card.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::{Result, anyhow, bail, ensure};
use blstrs::{G1Affine, G1Projective, Scalar};
use ff::Field;
use group::Group;
use precast_cuda::CudaFixedBase;
use precast_cuda::bench::{Bench, Method};
use precast_groth16::FixedBase;
use precast_peers::{argument, warm_median};
use precast_srs::Point;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde_json::json;

/// The values that a thread makes at a time.
const PIECE: usize = 1 << 17;

unsafe extern "C" {
    fn timed_msm(
        points: *const G1Affine,
        scalars: *const Scalar,
        count: usize,
        runs: usize,
        sums: *mut G1Projective,
        seconds: *mut f64,
    ) -> sppark::Error;
    fn timed_ntt(values: *mut Scalar, log_count: u32, runs: usize, seconds: *mut f64) -> sppark::Error;
}

fn main() -> Result<()> {
    let compare = match argument::<String>(1, "rates, msm or ntt")?.as_str() {
        "rates" => {
            let rates = Bench::open(0)?.product_rates()?;
            println!("{}", json!({ "fp": rates.fp, "fr": rates.fr }));
            return Ok(());
        }
        "msm" => msm,
        "ntt" => ntt,
        other => bail!("{other:?} is not rates, msm or ntt"),
    };
    compare(argument(2, "the least size")?..=argument(3, "the greatest size")?, argument(4, "the repeats")?)
}

fn msm(sizes: RangeInclusive<u32>, repeats: usize) -> Result<()> {
    let most = *sizes.end();
    let (points, scalars) = (random_points(1 << most)?, random_scalars(1, 1 << most));
    let (mut bench, mut sums) = (Bench::open(0)?, BTreeMap::new());
    for size in sizes {
        let ours = bench.msm(&points[..1 << size], &scalars[..1 << size], Method::Best, repeats)?;
        println!("{}", json!({ size.to_string(): { "seconds": ours.time.as_secs_f64() } }));
        sums.insert(size, ours.sum);
    }
    let xyzz = bench.msm(&points, &scalars, Method::Xyzz, repeats)?;
    ensure!(Some(&xyzz.sum) == sums.get(&most), "our two methods give different sums");
    let figures = json!({
        "size": most,
        "seconds": xyzz.time.as_secs_f64(),
        "accumulation_seconds": xyzz.accumulation.as_secs_f64(),
        "additions": xyzz.additions,
    });
    println!("{}", json!({ "xyzz": figures }));
    drop(bench);

    for (size, ours) in sums {
        let runs = repeats + 1;
        let (mut theirs, mut seconds) = (vec![G1Projective::identity(); runs], vec![0.0; runs]);
        // SAFETY: both inputs hold 2^size values and both outputs `runs`, in blst's layout, which is sppark's.
        succeeded(unsafe {
            timed_msm(
                points.as_ptr(),
                scalars.as_ptr(),
                1 << size,
                runs,
                theirs.as_mut_ptr(),
                seconds.as_mut_ptr(),
            )
        })?;
        report(size, &seconds, theirs.iter().all(|sum| *sum == ours));
    }
    Ok(())
}

fn ntt(sizes: RangeInclusive<u32>, repeats: usize) -> Result<()> {
    let (mut bench, mut transforms) = (Bench::open(0)?, Vec::new());
    for size in sizes {
        let mut values = random_scalars(2, 1 << size);
        let time = bench.ntt(&mut values, repeats)?;
        println!("{}", json!({ size.to_string(): { "seconds": time.as_secs_f64() } }));
        transforms.push((size, values));
    }
    drop(bench);

    for (size, ours) in transforms {
        let (mut theirs, mut seconds) = (random_scalars(2, 1 << size), vec![0.0; repeats + 1]);
        // SAFETY: there are 2^size values in blst's layout, which is sppark's, and a time for each run.
        succeeded(unsafe { timed_ntt(theirs.as_mut_ptr(), size, seconds.len(), seconds.as_mut_ptr()) })?;
        report(size, &seconds, theirs.par_iter().zip(&ours).all(|(theirs, ours)| theirs == ours));
    }
    Ok(())
}

fn succeeded(status: sppark::Error) -> Result<()> {
    ensure!(status.code == 0, "sppark: {status}");
    Ok(())
}

fn report(size: u32, seconds: &[f64], equal: bool) {
    println!("{}", json!({ size.to_string(): { "sppark_seconds": warm_median(seconds), "equal": equal } }));
}

/// Uniform scalars that depend on the seed alone.
fn random_scalars(seed: u64, count: usize) -> Vec<Scalar> {
    let mut scalars: Vec<_> = rayon::iter::repeat_n(Scalar::ZERO, count).collect();
    scalars.par_chunks_mut(PIECE).enumerate().for_each(|(piece, scalars)| {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(piece as u64);
        scalars.fill_with(|| Scalar::random(&mut rng));
    });
    scalars
}

/// Uniform points, which are therefore distinct.
fn random_points(count: usize) -> Result<Vec<G1Affine>> {
    let (base, logarithms) = (CudaFixedBase::open(0)?, random_scalars(0, count));
    let mut points: Vec<_> = rayon::iter::repeat_n(G1Affine::default(), count).collect();
    points.par_chunks_mut(PIECE).zip(logarithms.par_chunks(PIECE)).try_for_each(|(points, logarithms)| {
        let mut bytes = vec![0; points.len() * G1Affine::BYTES];
        base.g1(logarithms, &mut bytes)?;
        points.iter_mut().zip(bytes.chunks(G1Affine::BYTES)).try_for_each(|(point, bytes)| {
            *point = G1Affine::decode(bytes).map_err(|fault| anyhow!("a generated point {fault}"))?;
            anyhow::Ok(())
        })
    })?;
    Ok(points)
}
