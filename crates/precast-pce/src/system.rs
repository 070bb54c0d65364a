//! The one constraint system behind recording and direct synthesis.
//!
//! Circuits are generic over their system, so one type means that a circuit is compiled once, and that
//! all uses number its variables alike.

use bellpepper_core::{Circuit, ConstraintSystem, Index, LinearCombination, SynthesisError, Variable};
use blstrs::Scalar;
use ff::Field;

use crate::PceError;

/// The linear combinations A, B and C of one constraint.
pub(crate) type Row = [LinearCombination<Scalar>; 3];

/// The variables allocated so far.
#[derive(Clone, Copy)]
pub(crate) struct Counts {
    /// The constant one is among them.
    pub(crate) inputs: usize,
    pub(crate) aux: usize,
}

impl Counts {
    pub(crate) const INITIAL: Self = Self { inputs: 1, aux: 0 };
}

/// What listens to a circuit. Rows that reach it use allocated variables only.
pub(crate) trait Sink: Send {
    fn row(&mut self, row: &Row, counts: Counts);

    /// Whether [`value`](Self::value) is to be called. A blank circuit has none to give.
    fn wants_values(&self) -> bool {
        false
    }

    fn value(&mut self, _variable: Index, _value: Scalar) {}

    fn enter_namespace(&mut self, _counts: Counts) {}

    fn leave_namespace(&mut self, _counts: Counts) {}
}

/// Runs `circuit` into `sink`.
pub(crate) fn run<C: Circuit<Scalar>>(circuit: C, sink: &mut dyn Sink) -> Result<Counts, PceError> {
    let counts = Counts::INITIAL;
    let mut system = System { wants_values: sink.wants_values(), sink, counts, unknown_variable: false };
    circuit.synthesize(&mut system)?;
    if system.unknown_variable { Err(PceError::UnknownVariable) } else { Ok(system.counts) }
}

/// Appends `input * 0 = 0` for each input, which makes the inputs' polynomials independent.
pub(crate) fn append_input_rows(sink: &mut dyn Sink, counts: Counts) {
    for input in 0..counts.inputs {
        let a = LinearCombination::from_coeff(Variable(Index::Input(input)), Scalar::ONE);
        sink.row(&[a, LinearCombination::zero(), LinearCombination::zero()], counts);
    }
}

/// Never extensible, like the witness's system: a circuit then allocates in one sequence.
struct System<'a> {
    sink: &'a mut dyn Sink,
    wants_values: bool,
    counts: Counts,
    unknown_variable: bool,
}

impl System<'_> {
    #[inline(never)]
    fn row(&mut self, row: Row) {
        let Counts { inputs, aux } = self.counts;
        let known = |lc: &LinearCombination<Scalar>| {
            lc.iter_inputs().all(|(&i, _)| i < inputs) && lc.iter_aux().all(|(&i, _)| i < aux)
        };
        if row.iter().all(known) {
            self.sink.row(&row, self.counts);
        } else {
            self.unknown_variable = true;
        }
    }
}

impl ConstraintSystem<Scalar> for System<'_> {
    type Root = Self;

    fn alloc<F, A, AR>(&mut self, _: A, value: F) -> Result<Variable, SynthesisError>
    where
        F: FnOnce() -> Result<Scalar, SynthesisError>,
    {
        let index = Index::Aux(self.counts.aux);
        if self.wants_values {
            self.sink.value(index, value()?);
        }
        self.counts.aux += 1;
        Ok(Variable(index))
    }

    fn alloc_input<F, A, AR>(&mut self, _: A, value: F) -> Result<Variable, SynthesisError>
    where
        F: FnOnce() -> Result<Scalar, SynthesisError>,
    {
        let index = Index::Input(self.counts.inputs);
        if self.wants_values {
            self.sink.value(index, value()?);
        }
        self.counts.inputs += 1;
        Ok(Variable(index))
    }

    fn enforce<A, AR, LA, LB, LC>(&mut self, _: A, a: LA, b: LB, c: LC)
    where
        LA: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
        LB: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
        LC: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
    {
        let zero = LinearCombination::zero;
        self.row([a(zero()), b(zero()), c(zero())]);
    }

    fn push_namespace<NR, N>(&mut self, _: N) {
        self.sink.enter_namespace(self.counts);
    }

    fn pop_namespace(&mut self) {
        self.sink.leave_namespace(self.counts);
    }

    fn get_root(&mut self) -> &mut Self {
        self
    }
}
