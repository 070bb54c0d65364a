//! The Lagrange key: H in the Lagrange basis of the circuit's domain, and L with all that is linear folded in.
//!
//! Let `D` be `x d/dx`, acting on values over the domain of `n` points with root `w`. Differentiating
//! `AB - C = h (x^n - 1)` gives `n h = a Db + b Da - Dc` there. Split `a` into `A0`, the part of the constant one
//! and of the key's centre, and the rest `a~`, and `b` likewise. Row `i` then has the scalar `a~ Db~ + b~ Da~` and
//! the point `P_i = sum_k w^(-ik) H_k / n^2`. All else is linear in the witness, with these weights for the rows:
//!
//! ```text
//! W_A = (D B0) P + D'(B0 P)      W_B = (D A0) P + D'(A0 P)      W_C = -D'P      (D' is D transposed)
//! ```
//!
//! A variable's point in the new L is its old one, if it has one, plus its coefficients times those weights.
//! That counts the product of `A0` and `B0` twice, so `B0` times `W_B` is subtracted from the constant's point.
//!
//! A matrix may keep the constant one in its rows. Without a centre its `A0` or `B0` is then zero, and so is a weight.
//!
//! Two more steps need no transform: the points of linear variables are folded into those of their sources, and
//! the points of a circuit's last blocks are summed.

mod arithmetic;
mod buffers;
mod check;
mod cpu;
mod derivation;
mod fold;
mod lists;
mod passes;
mod pieces;
mod plan;
mod sources;
mod sums;
mod tail_sums;
#[cfg(test)]
mod tests;
mod threads;
mod trapdoor;
mod workspace;

pub use arithmetic::{Multiple, Multiples, PointArithmetic, PointSums, PointVector, Reversed, Transforms};
pub use check::{CheckError, check_lagrange_key};
pub use cpu::CpuPointArithmetic;
pub use derivation::Derivation;
pub use plan::LagrangeHints;
