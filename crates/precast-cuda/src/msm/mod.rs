//! MSMs by Pippenger's method: keys are sorted, points added to their buckets, buckets folded.

mod affine;
mod dense;
mod pass;
mod plan;
mod point_table;
mod reduce;
mod rounds;
mod sorter;
mod terms;
mod windows;

pub(crate) use dense::DenseSum;
pub(crate) use pass::Pass;
pub(crate) use plan::{Demand, Method, Msm, Plan};
pub(crate) use point_table::Points;
pub(crate) use reduce::{BitBuckets, Folded};
pub(crate) use sorter::FULL_PASS;
pub(crate) use terms::Terms;
pub(crate) use windows::Windows;
