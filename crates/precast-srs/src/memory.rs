//! Parameters held in memory.

use crate::{LagrangeLayout, Query, Srs, SrsError, VerifyingKey};

/// Parameters in host memory, for circuits small enough: tests, mostly.
#[derive(Clone)]
pub struct MemorySrs {
    name: String,
    verifying_key: VerifyingKey,
    queries: [Vec<u8>; 5],
    lagrange_layout: Option<LagrangeLayout>,
}

impl MemorySrs {
    /// Takes the encoded points of each query, in the order of [`Query::ALL`].
    pub fn new(name: impl Into<String>, verifying_key: VerifyingKey, queries: [Vec<u8>; 5]) -> Self {
        Self { name: name.into(), verifying_key, queries, lagrange_layout: None }
    }

    /// Reads all of `source`, once.
    pub fn copy_of(source: &dyn Srs) -> Result<Self, SrsError> {
        let mut queries = Query::ALL.map(|query| vec![0; source.points(query) * query.point_bytes()]);
        for (query, bytes) in Query::ALL.into_iter().zip(&mut queries) {
            source.read(query, 0, bytes)?;
        }
        let copy = Self::new(source.name(), source.verifying_key().clone(), queries);
        Ok(Self { lagrange_layout: source.lagrange_layout().cloned(), ..copy })
    }

    /// The encoded points of `query`, for a test to damage.
    pub fn bytes_mut(&mut self, query: Query) -> &mut [u8] {
        &mut self.queries[query as usize]
    }
}

impl Srs for MemorySrs {
    fn name(&self) -> &str {
        &self.name
    }

    fn verifying_key(&self) -> &VerifyingKey {
        &self.verifying_key
    }

    fn lagrange_layout(&self) -> Option<&LagrangeLayout> {
        self.lagrange_layout.as_ref()
    }

    fn points(&self, query: Query) -> usize {
        self.queries[query as usize].len() / query.point_bytes()
    }

    fn read(&self, query: Query, first: usize, out: &mut [u8]) -> Result<(), SrsError> {
        self.check_range(query, first, out.len())?;
        out.copy_from_slice(&self.queries[query as usize][first * query.point_bytes()..][..out.len()]);
        Ok(())
    }
}
