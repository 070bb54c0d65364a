//! Sums of many points by buckets: keys are sorted, points added to their buckets, buckets folded.

mod affine;
mod dense;
mod pass;
mod reduce;
mod rounds;
mod windows;

pub(crate) use affine::AffineSum;
pub(crate) use dense::{DenseSum, XyzzSum};
pub(crate) use pass::Pass;
pub(crate) use reduce::{BitBuckets, DigitBuckets};
pub(crate) use windows::Windows;
