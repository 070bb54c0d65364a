//! The Lagrange key: H in the Lagrange basis of the circuit's domain, and L with all that is linear folded in.
//!
//! Let `D` be `x d/dx`, acting on values over the domain of `n` points with root `w`. Differentiating
//! `AB - C = h (x^n - 1)` gives `n h = a Db + b Da - Dc` there. Split `a` into the constant variable's column
//! `A0` and the rest `a~`, and `b` likewise. Row `i` then has the scalar `a~ Db~ + b~ Da~` and the point
//! `P_i = sum_k w^(-ik) H_k / n^2`. All else is linear in the witness, with these weights for the rows:
//!
//! ```text
//! W_A = (D B0) P + D'(B0 P)      W_B = (D A0) P + D'(A0 P)      W_C = -D'P      (D' is D transposed)
//! ```
//!
//! A variable's point in the new L is its old one, if it has one, plus its coefficients times those weights.
//! The constant leaves out `W_B`, which would count the product of `A0` and `B0` a second time.

mod arithmetic;
mod derivation;
mod passes;
mod pieces;
#[cfg(test)]
mod tests;
mod trapdoor;
mod view;
mod workspace;

pub use arithmetic::{Butterfly, CpuPointArithmetic, PointArithmetic};
pub use derivation::Derivation;
pub(crate) use trapdoor::TrapdoorKey;
pub(crate) use view::View;
