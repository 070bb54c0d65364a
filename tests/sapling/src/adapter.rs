//! A bellman circuit as a bellpepper-core one. Both number variables alike; only their types differ.

use bellman::{Index, LinearCombination, SynthesisError, Variable};
use bellpepper_core as pepper;
use bls12_381::Scalar as Theirs;
use blstrs::Scalar;

pub(crate) fn scalar(value: Theirs) -> Scalar {
    Scalar::from_bytes_le(&value.to_bytes()).expect("both crates have the same field")
}

pub(crate) struct Adapted<C>(pub(crate) C);

impl<C: bellman::Circuit<Theirs>> pepper::Circuit<Scalar> for Adapted<C> {
    fn synthesize<CS: pepper::ConstraintSystem<Scalar>>(
        self,
        cs: &mut CS,
    ) -> Result<(), pepper::SynthesisError> {
        self.0.synthesize(&mut Forward(cs)).map_err(our_error)
    }
}

struct Forward<'a, CS>(&'a mut CS);

fn our_error(error: SynthesisError) -> pepper::SynthesisError {
    std::io::Error::other(error).into()
}

fn their_variable(
    variable: Result<pepper::Variable, pepper::SynthesisError>,
) -> Result<Variable, SynthesisError> {
    Ok(Variable::new_unchecked(match variable.map_err(std::io::Error::other)?.0 {
        pepper::Index::Input(i) => Index::Input(i),
        pepper::Index::Aux(i) => Index::Aux(i),
    }))
}

type Sum = LinearCombination<Theirs>;

fn our_sum(build: impl FnOnce(Sum) -> Sum) -> pepper::LinearCombination<Scalar> {
    let term = |&(variable, coefficient): &(Variable, Theirs)| {
        let index = match variable.get_unchecked() {
            Index::Input(i) => pepper::Index::Input(i),
            Index::Aux(i) => pepper::Index::Aux(i),
        };
        (scalar(coefficient), pepper::Variable(index))
    };
    build(Sum::zero()).as_ref().iter().map(term).fold(Default::default(), |sum, term| sum + term)
}

impl<CS: pepper::ConstraintSystem<Scalar>> bellman::ConstraintSystem<Theirs> for Forward<'_, CS> {
    type Root = Self;

    fn alloc<F, A, AR>(&mut self, _: A, value: F) -> Result<Variable, SynthesisError>
    where
        F: FnOnce() -> Result<Theirs, SynthesisError>,
    {
        their_variable(self.0.alloc(|| "", || value().map(scalar).map_err(our_error)))
    }

    fn alloc_input<F, A, AR>(&mut self, _: A, value: F) -> Result<Variable, SynthesisError>
    where
        F: FnOnce() -> Result<Theirs, SynthesisError>,
    {
        their_variable(self.0.alloc_input(|| "", || value().map(scalar).map_err(our_error)))
    }

    fn enforce<A, AR, LA, LB, LC>(&mut self, _: A, a: LA, b: LB, c: LC)
    where
        LA: FnOnce(Sum) -> Sum,
        LB: FnOnce(Sum) -> Sum,
        LC: FnOnce(Sum) -> Sum,
    {
        self.0.enforce(|| "", |_| our_sum(a), |_| our_sum(b), |_| our_sum(c));
    }

    fn push_namespace<NR, N>(&mut self, _: N) {}

    fn pop_namespace(&mut self) {}

    fn get_root(&mut self) -> &mut Self {
        self
    }
}
