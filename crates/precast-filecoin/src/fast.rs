//! The fast path: the witnesses of the Filecoin circuits, without running their gadgets.
//!
//! Each function pushes the values that its stock counterpart allocates, in the same order, and tests hold it
//! to that. The witness contains every hash of the vanilla proof, so checking that the paths reach their
//! roots is free: a proof that would leave a constraint unsatisfied is an error that says where.

pub(crate) mod centre;
mod dot;
mod merkle;
pub(crate) mod outline;
pub(crate) mod porep;
mod poseidon;
pub(crate) mod post;
mod sha256;
pub(crate) mod snap;
#[cfg(test)]
mod tests;
mod word;

use std::fmt::Display;

use blstrs::Scalar;
use precast_witness::{Outline, Run, UnevenRuns, Witness};

use crate::claim::Claim;
use crate::claim::porep::PoRep;
use crate::claim::post::Post;
use crate::claim::snap::Snap;
use crate::claim::wire::Node;
use crate::error::require;
use crate::{Kind, RequestError};

type Result<T> = std::result::Result<T, RequestError>;

impl From<UnevenRuns> for RequestError {
    fn from(error: UnevenRuns) -> Self {
        Self::new(error)
    }
}

/// A claim whose witness the fast path makes.
pub(crate) trait FastWitness {
    /// The witness of partition `k`.
    fn witness(&self, k: usize) -> Result<Witness>;

    /// The outline of partition `k`, for a kind whose witness is better left to a device.
    fn outline(&self, _k: usize) -> Option<Result<Outline>> {
        None
    }
}

impl FastWitness for PoRep {
    fn witness(&self, k: usize) -> Result<Witness> {
        porep::witness(self, k)
    }
}

impl FastWitness for Snap {
    fn witness(&self, k: usize) -> Result<Witness> {
        snap::witness(self, k)
    }
}

impl FastWitness for Post {
    fn witness(&self, _: usize) -> Result<Witness> {
        post::witness(self)
    }

    fn outline(&self, _: usize) -> Option<Result<Outline>> {
        (self.circuit_id().kind() == Kind::WindowPost).then(|| outline::outline(self))
    }
}

/// Runs `step`, and says in its error that it happened at `place`.
fn within<T>(place: impl Display, step: impl FnOnce() -> Result<T>) -> Result<T> {
    step().map_err(|error| error.within(place))
}

fn require_count(what: &str, found: usize, expected: usize) -> Result<()> {
    require!(found == expected, "it has {found} {what} where the circuit takes {expected}");
    Ok(())
}

fn scalars(nodes: &[Node]) -> Vec<Scalar> {
    nodes.iter().map(|node| node.scalar()).collect()
}

/// Allocates each of `values`.
fn push_all(run: &mut Run, values: &[Scalar]) {
    values.iter().for_each(|&value| _ = run.push_wide(value));
}

/// Allocates `value` and makes it a public input too.
fn push_public(run: &mut Run, value: Scalar) -> Scalar {
    run.push_input(value);
    run.push_wide(value)
}

/// Allocates the hash that binds a replica's commitment, called `name`, to its two roots.
fn open_commitment(run: &mut Run, name: &str, comm_r: Scalar, roots: [Scalar; 2]) -> Result<()> {
    require!(poseidon::ARITY_2.hash(run, &roots) == comm_r, "it does not open to its {name}");
    Ok(())
}
