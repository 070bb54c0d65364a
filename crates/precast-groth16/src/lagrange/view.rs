//! A Lagrange key and its parameters, read as one.

use std::sync::Arc;

use precast_srs::{Query, Srs, SrsError, VerifyingKey};

/// The key's H and L, with the parameters' A, B1 and B2.
pub(crate) struct View {
    key: Arc<dyn Srs>,
    parameters: Arc<dyn Srs>,
    name: String,
}

impl View {
    pub(crate) fn new(key: Arc<dyn Srs>, parameters: Arc<dyn Srs>) -> Self {
        Self { name: format!("{} or {}", parameters.name(), key.name()), key, parameters }
    }

    fn source(&self, query: Query) -> &dyn Srs {
        match query {
            Query::H | Query::L => &*self.key,
            Query::A | Query::B1 | Query::B2 => &*self.parameters,
        }
    }
}

impl Srs for View {
    fn name(&self) -> &str {
        &self.name
    }

    fn origin(&self, query: Query) -> &str {
        self.source(query).origin(query)
    }

    fn verifying_key(&self) -> &VerifyingKey {
        self.parameters.verifying_key()
    }

    fn points(&self, query: Query) -> usize {
        self.source(query).points(query)
    }

    fn read(&self, query: Query, first: usize, out: &mut [u8]) -> Result<(), SrsError> {
        self.source(query).read(query, first, out)
    }
}
