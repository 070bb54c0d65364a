//! Sums of points on ec-gpu's multi-exponentiation.
//!
//! That kernel cuts the points into groups and the exponents into windows, most significant first. A thread
//! sums one group in one window with buckets of its own, and the host adds up the threads' results.

use blst::blst_fp;
use blstrs::{Fp, Fp2, G1Affine, G1Projective, G2Affine, G2Projective, Scalar};
use group::Group;
use precast_srs::Point;
use rayon::prelude::*;

use crate::Result;
use crate::gpu::{Buffer, Gpu, View};
use crate::workspace::{Sizes, Workspace};

const EXPONENT_BITS: usize = 256;
const MOST_WIDTH: usize = 10;
/// The least points in a group. The host's share of the additions is one in as many.
const WIDE_GROUP: usize = 16;
const BITS_GROUP: usize = 128;

/// G1 or G2, with its kernels.
pub(crate) trait Curve: Group<Scalar = Scalar> {
    type Affine: Point;
    const DECODE: &str;
    const MULTIEXP: &str;
    const JACOBIAN_BYTES: usize = Self::Affine::BYTES / 2 * 3;

    /// Reads a point as the kernels leave it. They and blst both take `z = 0` for infinity.
    fn from_jacobian(bytes: &[u8]) -> Self;
}

/// Element `index` of an array of base field elements in Montgomery form.
fn fp(bytes: &[u8], index: usize) -> Fp {
    blst_fp { l: bytemuck::pod_read_unaligned(&bytes[48 * index..][..48]) }.into()
}

impl Curve for G1Projective {
    type Affine = G1Affine;
    const DECODE: &str = "G1_decode";
    const MULTIEXP: &str = "G1_multiexp";

    fn from_jacobian(bytes: &[u8]) -> Self {
        Self::from_raw_unchecked(fp(bytes, 0), fp(bytes, 1), fp(bytes, 2))
    }
}

impl Curve for G2Projective {
    type Affine = G2Affine;
    const DECODE: &str = "G2_decode";
    const MULTIEXP: &str = "G2_multiexp";

    fn from_jacobian(bytes: &[u8]) -> Self {
        let [x, y, z] = [0, 2, 4].map(|i| Fp2::new(fp(bytes, i), fp(bytes, i + 1)));
        Self::from_raw_unchecked(x, y, z)
    }
}

/// How one launch cuts its work.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut {
    pub(crate) points: usize,
    pub(crate) groups: usize,
    pub(crate) windows: usize,
    pub(crate) width: usize,
}

impl Cut {
    /// The cut of whole exponents whose threads finish soonest, among those whose buckets fit.
    pub(crate) fn wide<C: Curve>(points: usize, sizes: Sizes) -> Self {
        let cut = |width: usize| {
            let windows = EXPONENT_BITS.div_ceil(width);
            let threads = sizes.threads.min(sizes.bucket_bytes() / (C::JACOBIAN_BYTES * ((1 << width) - 1)));
            Self { points, groups: (threads / windows).min(points.div_ceil(WIDE_GROUP)), windows, width }
        };
        // A point costs a mixed addition of 11 products, and a bucket two full ones of 16.
        let cost = |cut: &Self| 11 * points.div_ceil(cut.groups) + (32 << cut.width);
        let cuts = (1..=MOST_WIDTH).map(cut).filter(|cut| cut.groups > 0);
        cuts.min_by_key(cost).expect("there is a point, and a thread for each bit")
    }

    /// Reads only the exponents' top bit: one addition a point.
    pub(crate) fn bits(points: usize, sizes: Sizes) -> Self {
        Self { points, groups: sizes.threads.min(points.div_ceil(BITS_GROUP)), windows: 1, width: 1 }
    }

    pub(crate) fn run<C: Curve>(
        self,
        gpu: &Gpu,
        work: &Workspace,
        points: View,
        exponents: View,
    ) -> Result<C> {
        let threads = self.groups * self.windows;
        let buffers = [points, work.buckets.as_view(), work.results.as_view(), exponents];
        gpu.launch(C::MULTIEXP, threads, &buffers, &[self.points, self.groups, self.windows, self.width])?;
        let results = gpu.download(&work.results, threads * C::JACOBIAN_BYTES)?;
        let window_sum = |window: usize| -> C {
            let result =
                |group| C::from_jacobian(&results[(group * self.windows + window) * C::JACOBIAN_BYTES..]);
            (0..self.groups).into_par_iter().with_min_len(256).map(result).sum()
        };
        let sums: Vec<C> = (0..self.windows).into_par_iter().map(window_sum).collect();
        Ok(sums.into_iter().enumerate().fold(C::identity(), |above, (window, sum)| {
            let width = self.width.min(EXPONENT_BITS - window * self.width);
            (0..width).fold(above, |point, _| point.double()) + sum
        }))
    }
}

/// Uploads points in a parameter file's encoding and decodes them. Returns the first that is not on the curve.
pub(crate) fn decode<C: Curve>(gpu: &Gpu, to: &mut Buffer, bytes: &[u8]) -> Result<Option<usize>> {
    let count = bytes.len() / C::Affine::BYTES;
    let none = u32::MAX;
    let mut fault = gpu.allocate(size_of::<u32>())?;
    gpu.upload(&mut fault, 0, &none.to_le_bytes())?;
    gpu.upload(to, 0, bytes)?;
    gpu.launch(C::DECODE, count, &[to.as_view(), fault.as_view()], &[count])?;
    let first: u32 = bytemuck::pod_read_unaligned(&gpu.download(&fault, size_of::<u32>())?);
    Ok((first != none).then_some(first as usize))
}

/// Sums a chunk's points at `indices`: times `exponents` if there are any, else once each. The chunk is
/// `resident`, or else the streamed one.
pub(crate) fn sum<C: Curve>(
    gpu: &Gpu,
    work: &mut Workspace,
    resident: Option<&Buffer>,
    indices: &[u32],
    exponents: Option<&[[u8; 32]]>,
) -> Result<C> {
    if indices.is_empty() {
        return Ok(C::identity());
    }
    gpu.upload(&mut work.indices, 0, bytemuck::cast_slice(indices))?;
    let words = C::Affine::BYTES / size_of::<u32>();
    let buffers = [&work.gathered, resident.unwrap_or(&work.streamed), &work.indices].map(Buffer::as_view);
    gpu.launch("gather", indices.len() * words, &buffers, &[words, indices.len() * words])?;
    let (cut, exponents) = match exponents {
        Some(exponents) => {
            gpu.upload(&mut work.exponents, 0, exponents.as_flattened())?;
            (Cut::wide::<C>(indices.len(), work.sizes), &work.exponents)
        }
        None => (Cut::bits(indices.len(), work.sizes), &work.ones),
    };
    cut.run(gpu, work, work.gathered.as_view(), exponents.as_view())
}
