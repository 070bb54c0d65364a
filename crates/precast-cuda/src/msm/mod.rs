//! Sums of many points by buckets: keys are sorted, points added to their buckets, buckets folded.

mod pass;
mod reduce;
mod windows;

pub(crate) use pass::Pass;
pub(crate) use reduce::{BitBuckets, DigitBuckets};
pub(crate) use windows::Windows;
