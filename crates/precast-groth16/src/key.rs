//! What a backend is given: a circuit with its parameters.

mod contents;
mod lagrange;
mod sizes;
mod tail;

use std::ops::Range;
use std::sync::Arc;

use precast_pce::{Density, Matrix, Pce, Shape};
use precast_srs::{Query, Srs};
use precast_witness::{Value, Witness};

pub(crate) use self::contents::Contents;
pub use self::lagrange::LagrangeKey;
use self::sizes::check_sizes;
pub(crate) use self::tail::Blocks;
pub use self::tail::Tail;
use crate::{Assignment, ProverError};

/// The most partitions in one batch: their bits name a bucket together.
pub const MAX_BATCH: usize = 16;

/// A circuit and parameters whose sizes agree. Cheap to clone.
#[derive(Clone)]
pub struct ProvingKey {
    shape: Arc<Shape>,
    pce: Option<Arc<Pce>>,
    srs: Arc<dyn Srs>,
    lagrange: Option<Arc<LagrangeKey>>,
}

impl ProvingKey {
    /// Pairs a compiled circuit with its parameters.
    pub fn new(pce: Arc<Pce>, srs: Arc<dyn Srs>) -> Result<Self, ProverError> {
        let key = Self::without_pce(pce.shape().clone(), srs)?;
        Ok(Self { pce: Some(pce), ..key })
    }

    /// A key for assignments that bring their own rows.
    pub fn without_pce(shape: Arc<Shape>, srs: Arc<dyn Srs>) -> Result<Self, ProverError> {
        let sizes = [
            ("inputs", srs.verifying_key().ic.len(), shape.inputs()),
            ("H points", srs.points(Query::H), shape.domain() - 1),
            ("L points", srs.points(Query::L), shape.aux()),
            ("A points", srs.points(Query::A), shape.a().count()),
            ("B1 points", srs.points(Query::B1), shape.b().count()),
            ("B2 points", srs.points(Query::B2), shape.b().count()),
        ];
        check_sizes(&*srs, &sizes)?;
        Ok(Self { shape, pce: None, srs, lagrange: None })
    }

    /// Adds the Lagrange key of these parameters. It needs a PCE.
    pub fn with_lagrange(self, key: Arc<dyn Srs>) -> Result<Self, ProverError> {
        if self.pce.is_none() {
            return Err(ProverError::Misuse("a Lagrange key needs a PCE"));
        }
        Ok(Self { lagrange: Some(Arc::new(LagrangeKey::new(&self.shape, &key, &self.srs)?)), ..self })
    }

    /// The circuit's sizes and densities.
    pub fn shape(&self) -> &Arc<Shape> {
        &self.shape
    }

    /// The compiled circuit, if there is one.
    pub fn pce(&self) -> Option<&Arc<Pce>> {
        self.pce.as_ref()
    }

    /// The parameters.
    pub fn srs(&self) -> &Arc<dyn Srs> {
        &self.srs
    }

    /// The Lagrange key, if there is one. A backend may use it in place of [`srs`](Self::srs).
    pub fn lagrange_key(&self) -> Option<&LagrangeKey> {
        self.lagrange.as_deref()
    }

    /// The points that a backend reads if it uses the [Lagrange key](Self::lagrange_key): that key's if there is one,
    /// and else the [parameters](Self::srs).
    pub fn effective_srs(&self) -> &Arc<dyn Srs> {
        self.lagrange_key().map_or(&self.srs, LagrangeKey::srs)
    }

    /// Each point in a `piece` of the parameters' L, A or B, with the value of its variable in a witness that fits.
    pub fn terms<'a>(
        &'a self,
        witness: &'a Witness,
        query: Query,
        piece: Range<usize>,
    ) -> impl Iterator<Item = (usize, Value<'a>)> {
        terms(witness, self.density(query), piece)
    }

    /// The variables that have a point in the parameters' A or B.
    pub(crate) fn density(&self, query: Query) -> Option<&Density> {
        match query {
            Query::A => Some(self.shape.a()),
            Query::B1 | Query::B2 => Some(self.shape.b()),
            Query::H | Query::L => None,
        }
    }

    /// Checks that `batch` can be proved with this key. Every backend does so before it indexes anything.
    pub fn check(&self, batch: &[Assignment]) -> Result<(), ProverError> {
        if !(1..=MAX_BATCH).contains(&batch.len()) {
            return Err(ProverError::Misuse("a batch holds 1 to 16 partitions"));
        }
        for assignment in batch {
            let rows = match (assignment.rows(), &self.pce) {
                (Some(rows), _) => rows.of(Matrix::A).len(),
                (None, Some(_)) => self.shape.rows(),
                (None, None) => return Err(ProverError::Misuse("a key without a PCE needs ready rows")),
            };
            let (inputs, aux) = assignment.counts();
            let found = (inputs, aux, rows);
            let needed = (self.shape.inputs(), self.shape.aux(), self.shape.rows());
            if found != needed {
                return Err(ProverError::Mismatch(format!(
                    "the witness has (inputs, auxiliary variables, rows) = {found:?} where the circuit has {needed:?}"
                )));
            }
        }
        Ok(())
    }
}

/// Each point in a `piece` of a query, with the value of its variable. Without a `density`, the points are those
/// of all auxiliary variables.
pub(crate) fn terms<'a>(
    witness: &'a Witness,
    density: Option<&'a Density>,
    piece: Range<usize>,
) -> impl Iterator<Item = (usize, Value<'a>)> {
    let inputs = density.into_iter().flat_map(|density| density.inputs().bits().ones()).skip(piece.start);
    let first_aux = density.map_or(piece.start, |density| {
        density.aux().select(piece.start.saturating_sub(density.inputs().count()))
    });
    let aux = (first_aux..witness.aux_len()).filter(move |&i| density.is_none_or(|d| d.aux().bits().get(i)));
    piece.zip(inputs.map(|i| Value::Wide(&witness.inputs()[i])).chain(aux.map(|i| witness.value(i))))
}
