//! Where a derivation finds each list of points, and the finished key that is read from there.

use std::sync::{Arc, OnceLock};

use precast_srs::{LagrangeLayout, Query, Srs, SrsError, VerifyingKey};

use super::lists::List;
use super::plan::Plan;
use super::tail_sums::{SUMMED, tail_sums};
use super::threads;
use super::workspace::{Vector, Workspace};
use crate::{PointArithmetic, ProverError};

/// All that a derivation reads.
pub(super) struct Sources {
    pub(super) plan: Plan,
    pub(super) parameters: Arc<dyn Srs>,
    pub(super) workspace: Workspace,
}

impl Sources {
    pub(super) fn work(&self, vector: Vector) -> Result<List<'_>, SrsError> {
        self.workspace.open(vector).map(List::Work)
    }

    pub(super) fn original(&self, query: Query) -> List<'_> {
        List::Parameters(&*self.parameters, query)
    }

    /// The points of a query, before linear variables are folded.
    pub(super) fn unfolded(&self, query: Query) -> Result<List<'_>, SrsError> {
        match query {
            Query::H => self.work(Vector::P),
            Query::L => self.work(Vector::Y),
            _ => Ok(self.original(query)),
        }
    }

    /// The vector that holds a query once linear variables are folded, if any of its are.
    pub(super) fn folded_vector(&self, query: Query) -> Option<Vector> {
        self.plan.linear.as_ref()?;
        match query {
            Query::L => Some(Vector::FoldedL),
            Query::A if self.plan.contents.own_points(query) > 0 => Some(Vector::FoldedA),
            _ => None,
        }
    }

    /// The points of a query as a backend will use them.
    fn finished(&self, query: Query) -> Result<List<'_>, SrsError> {
        self.folded_vector(query).map_or_else(|| self.unfolded(query), |vector| self.work(vector))
    }
}

/// The key in a finished derivation's folder.
pub(super) struct Derived {
    sources: Sources,
    /// For each query that has some. They take only additions, and are made anew by a run that resumes.
    tail_sums: [OnceLock<Vec<u8>>; 5],
}

impl Derived {
    pub(super) fn new(sources: Sources, arithmetic: &dyn PointArithmetic) -> Result<Self, ProverError> {
        let key = Self { sources, tail_sums: Default::default() };
        if let Some(blocks) = &key.sources.plan.contents.blocks {
            threads::for_each(SUMMED.into_iter(), |(), query| {
                let sums = tail_sums(blocks, query, &key.sources.finished(query)?, arithmetic)?;
                key.tail_sums[query as usize].get_or_init(|| sums);
                Ok::<_, ProverError>(())
            })?;
        }
        Ok(key)
    }
}

impl Srs for Derived {
    fn name(&self) -> &str {
        "the derived Lagrange key"
    }

    fn verifying_key(&self) -> &VerifyingKey {
        self.sources.parameters.verifying_key()
    }

    fn lagrange_layout(&self) -> Option<&LagrangeLayout> {
        Some(&self.sources.plan.layout)
    }

    fn points(&self, query: Query) -> usize {
        self.sources.plan.contents.stored_points(query)
    }

    fn read(&self, query: Query, first: usize, out: &mut [u8]) -> Result<(), SrsError> {
        self.check_range(query, first, out.len())?;
        let (own, first_sum, sums) = self.sources.plan.contents.split(query, first, out);
        if let Some(all) = self.tail_sums[query as usize].get() {
            sums.copy_from_slice(&all[first_sum * query.point_bytes()..][..sums.len()]);
        }
        if own.is_empty() { Ok(()) } else { self.sources.finished(query)?.read(first, own) }
    }
}
