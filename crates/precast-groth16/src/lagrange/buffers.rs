//! The memory that a thread uses for one piece after another, since fresh pages cost more than filling them.

use blstrs::Scalar;

use super::sums::Batch;

#[derive(Default)]
pub(super) struct Buffers {
    /// Encoded points.
    pub(super) points: Vec<u8>,
    pub(super) other_points: Vec<u8>,
    pub(super) scalars: Vec<Scalar>,
    pub(super) batch: Batch,
}

/// Makes `buffer` hold these `items`, and no others.
pub(super) fn refill<T>(buffer: &mut Vec<T>, items: impl Iterator<Item = T>) -> &[T] {
    buffer.clear();
    items.for_each(|item| buffer.push(item));
    buffer
}
