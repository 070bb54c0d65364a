//! What a key's batches ask of the device's memory.

/// Sizes in bytes, for any witness.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryNeeds {
    /// The working memory in which every batch runs.
    pub(crate) least: usize,
    /// The working memory past which one partition gets no faster.
    pub(crate) most: usize,
    /// What a full batch holds besides.
    pub(crate) results: usize,
    /// The memory in which a batch's witness sums may run beside its partitions, so that their parameters stream
    /// while the device is busy. `None` if they need not stream, or if the card cannot spare it.
    pub(crate) overlap: Option<usize>,
}
