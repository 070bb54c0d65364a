//! From a parameter file's bytes to points for the CPU.

use blstrs::{G1Affine, G2Affine};
use rayon::prelude::*;

use crate::error::UNFINISHED;
use crate::{Query, Srs, SrsError};

const COMPRESSED_OR_SIGNED: u8 = 0xa0;
const INFINITY: u8 = 0x40;
/// The fewest points that are worth a thread.
const LEAST_SHARE: usize = 256;

/// A point of G1 or G2, as a parameter file encodes it.
pub trait Point: Copy + Default + Send + Sync {
    /// The size of the encoding.
    const BYTES: usize;

    /// Decodes a finite point on the curve, or says what it is instead. Its subgroup is not checked.
    fn decode(bytes: &[u8]) -> Result<Self, &'static str>;

    /// Like [`decode`](Self::decode), but gives the default value for the point at infinity.
    fn decode_or_infinity(bytes: &[u8]) -> Result<Self, &'static str> {
        match bytes {
            [INFINITY, rest @ ..] if bytes.len() == Self::BYTES && rest.iter().all(|&byte| byte == 0) => {
                Ok(Self::default())
            }
            _ => Self::decode(bytes),
        }
    }

    /// Writes the encoding to `out`, which holds exactly [`BYTES`](Self::BYTES).
    fn encode(&self, out: &mut [u8]);
}

macro_rules! point {
    ($affine:ty) => {
        impl Point for $affine {
            const BYTES: usize = Self::uncompressed_size();

            fn decode(bytes: &[u8]) -> Result<Self, &'static str> {
                let bytes: &[u8; Self::BYTES] = bytes.try_into().map_err(|_| "has the wrong size")?;
                if bytes[0] & COMPRESSED_OR_SIGNED != 0 {
                    return Err("is not an uncompressed point");
                }
                if bytes[0] & INFINITY != 0 {
                    return Err("is the point at infinity");
                }
                // blst refuses coordinates that are not reduced, and points off the curve.
                Self::from_uncompressed_unchecked(bytes).into_option().ok_or("is not a point on the curve")
            }

            fn encode(&self, out: &mut [u8]) {
                out.copy_from_slice(&self.to_uncompressed());
            }
        }
    };
}

point!(G1Affine);
point!(G2Affine);

/// Decodes, in parallel, the points of `query` at `indices`. It also reads those in between.
///
/// # Panics
/// If the query is in the other group.
pub fn read_points<P: Point>(srs: &dyn Srs, query: Query, indices: &[usize]) -> Result<Vec<P>, SrsError> {
    read(srs, query, indices, P::decode)
}

/// Like [`read_points`], for a Lagrange key, whose points may be at infinity.
pub fn read_points_or_infinity<P: Point>(
    srs: &dyn Srs,
    query: Query,
    indices: &[usize],
) -> Result<Vec<P>, SrsError> {
    read(srs, query, indices, P::decode_or_infinity)
}

fn read<P: Point>(
    srs: &dyn Srs,
    query: Query,
    indices: &[usize],
    decode: impl Fn(&[u8]) -> Result<P, &'static str> + Sync,
) -> Result<Vec<P>, SrsError> {
    assert_eq!(P::BYTES, query.point_bytes(), "{query:?} is in the other group");
    let mut points = Vec::new();
    points.par_extend(rayon::iter::repeat_n(P::default(), indices.len()).with_min_len(LEAST_SHARE));
    // Copying the bytes costs as much as decoding them, so each thread reads its own.
    let share = indices.len().div_ceil(rayon::current_num_threads()).max(LEAST_SHARE);
    points.par_chunks_mut(share).zip(indices.par_chunks(share)).try_for_each(|(points, indices)| {
        let (first, last) =
            indices.iter().fold((usize::MAX, 0), |(first, last), &i| (first.min(i), last.max(i)));
        let len = (last - first).saturating_add(1).saturating_mul(P::BYTES);
        srs.check_range(query, first, len)?;
        let mut bytes = vec![0; len];
        srs.read(query, first, &mut bytes)?;
        points.iter_mut().zip(indices).try_for_each(|(point, index)| {
            let encoded = &bytes[(index - first) * P::BYTES..][..P::BYTES];
            *point = decode(encoded).map_err(|fault| {
                let reason = if encoded.iter().all(|&byte| byte == 0) {
                    format!("{query:?} point {index} lies in a hole; {UNFINISHED}")
                } else {
                    format!("{query:?} point {index} {fault}")
                };
                SrsError::damaged(srs.origin(query), reason)
            })?;
            Ok::<_, SrsError>(())
        })
    })?;
    Ok(points)
}
