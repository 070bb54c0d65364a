//! The points that a sum reads: a whole query, or its first blocks and a row of tail sums.

use std::ops::Range;
use std::sync::Arc;

use precast_srs::{Query, Srs, read_points, read_points_or_infinity};

use super::field::Affine;
use crate::{LagrangeKey, ProverError, ProvingKey};

/// Consecutive stored points, which stand for consecutive points of a query.
#[derive(Clone)]
pub(super) struct Segment {
    /// The query's points, which name the scalars.
    pub(super) points: Range<usize>,
    query: Query,
    source: Arc<dyn Srs>,
    /// Where the first lies in `source`.
    first_stored: usize,
    /// Whether they are a Lagrange key's. In parameters, a point at infinity is damage.
    may_be_infinite: bool,
}

impl Segment {
    /// All that a sum over `query` reads, if the witness repeats from block `tail_start` on.
    pub(super) fn all(key: &ProvingKey, query: Query, tail_start: Option<usize>) -> Vec<Self> {
        let lagrange = key.lagrange_key();
        let source = lagrange.map_or(key.srs(), LagrangeKey::srs);
        let may_be_infinite = lagrange.is_some_and(|key| key.replaces(query));
        let direct = |points: Range<usize>| Self {
            first_stored: points.start,
            points,
            query,
            source: source.clone(),
            may_be_infinite,
        };
        let tail = lagrange.and_then(LagrangeKey::tail).zip(tail_start);
        let Some((tail, start, row)) =
            tail.and_then(|(tail, start)| Some((tail, start, tail.row(query, start)?)))
        else {
            return vec![direct(0..source.points(query))];
        };
        let summed = |points, first_stored| Self {
            points,
            query,
            source: tail.sums().clone(),
            first_stored,
            may_be_infinite: true,
        };
        let [head_inputs, head_aux] = tail.points(query, 0..start);
        let [inputs, aux] = tail.points(query, start..start + 1);
        let first_aux_sum = row.start + inputs.len();
        vec![
            direct(0..head_inputs.end),
            direct(head_aux),
            summed(inputs, row.start),
            summed(aux, first_aux_sum),
        ]
    }

    /// The part of it at `range`, counted from its start.
    pub(super) fn part(&self, range: Range<usize>) -> Self {
        let points = self.points.start + range.start..self.points.start + range.end;
        Self { points, first_stored: self.first_stored + range.start, ..self.clone() }
    }

    /// The finite ones among some of its `points`, each with what `with` has for it.
    pub(super) fn read<P: Affine, T>(
        &self,
        mut points: Vec<usize>,
        with: Vec<T>,
    ) -> Result<(Vec<P>, Vec<T>), ProverError> {
        points.iter_mut().for_each(|point| *point = *point - self.points.start + self.first_stored);
        if !self.may_be_infinite {
            return Ok((read_points(&*self.source, self.query, &points)?, with));
        }
        let points = read_points_or_infinity::<P>(&*self.source, self.query, &points)?;
        Ok(points.into_iter().zip(with).filter(|(point, _)| !bool::from(point.is_identity())).unzip())
    }
}
