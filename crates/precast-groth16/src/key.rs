//! What a backend is given: a circuit with its parameters.

use std::ops::Range;
use std::sync::Arc;

use precast_pce::{Matrix, Pce, Shape};
use precast_srs::{Query, Srs};
use precast_witness::{Value, Witness};

use crate::lagrange::View;
use crate::{Assignment, MAX_BATCH, ProverError};

/// A circuit and parameters whose sizes agree. Cheap to clone.
#[derive(Clone)]
pub struct ProvingKey {
    shape: Arc<Shape>,
    pce: Option<Arc<Pce>>,
    srs: Arc<dyn Srs>,
    lagrange: Option<Arc<dyn Srs>>,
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

    /// Adds the Lagrange key of these parameters, of which only H and L are read. It needs a PCE.
    pub fn with_lagrange(self, key: Arc<dyn Srs>) -> Result<Self, ProverError> {
        if self.pce.is_none() {
            return Err(ProverError::Misuse("a Lagrange key needs a PCE"));
        }
        let sizes = [
            ("H points", key.points(Query::H), self.shape.domain()),
            ("L points", key.points(Query::L), self.shape.inputs() + self.shape.aux()),
        ];
        check_sizes(&*key, &sizes)?;
        if key.verifying_key() != self.srs.verifying_key() {
            let message = format!("{} was made from other parameters than {}", key.name(), self.srs.name());
            return Err(ProverError::Mismatch(message));
        }
        Ok(Self { lagrange: Some(Arc::new(View::new(key, self.srs.clone()))), ..self })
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

    /// The parameters with the Lagrange key's H and L, if there is such a key. A backend may use them in place
    /// of [`srs`](Self::srs), and then takes its rows from the PCE; `h + l` of its [`Sums`](crate::Sums) is the same.
    ///
    /// H has a point for each row of the domain, in bit-reversed order. The row's scalar is `a Db + b Da`, where
    /// `a` and `b` leave out the constant one, and `D` multiplies coefficient `k` of their polynomials by `k`.
    /// L has a point for every input and then for every auxiliary variable. Points of both may be at infinity.
    pub fn lagrange(&self) -> Option<&Arc<dyn Srs>> {
        self.lagrange.as_ref()
    }

    /// Each point in a `piece` of L, A or B, with the value of its variable in a witness that fits.
    pub fn terms<'a>(
        &'a self,
        witness: &'a Witness,
        query: Query,
        piece: Range<usize>,
    ) -> impl Iterator<Item = (usize, Value<'a>)> {
        let shape = self.shape();
        let density = match query {
            Query::A => Some(shape.a()),
            Query::B1 | Query::B2 => Some(shape.b()),
            Query::H | Query::L => None,
        };
        let inputs = density.into_iter().flat_map(|density| density.inputs().bits().ones()).skip(piece.start);
        let first_aux = density.map_or(piece.start, |density| {
            density.aux().select(piece.start.saturating_sub(density.inputs().count()))
        });
        let aux = (first_aux..shape.aux()).filter(move |&i| density.is_none_or(|d| d.aux().bits().get(i)));
        piece.zip(inputs.map(|i| Value::Wide(&witness.inputs()[i])).chain(aux.map(|i| witness.value(i))))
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
            let witness = assignment.witness();
            let found = (witness.inputs().len(), witness.aux_len(), rows);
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

/// Each size is what is counted, how many `srs` has, and how many the circuit needs.
fn check_sizes(srs: &dyn Srs, sizes: &[(&str, usize, usize)]) -> Result<(), ProverError> {
    match sizes.iter().find(|(_, found, needed)| found != needed) {
        Some((what, found, needed)) => Err(ProverError::Mismatch(format!(
            "{} is for another circuit: it has {found} {what} where this one needs {needed}",
            srs.name()
        ))),
        None => Ok(()),
    }
}
