//! Ranges of points, scalars or partitions.

use std::ops::Range;

/// Cuts `range` into pieces of at most `size`.
pub(crate) fn pieces(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}
