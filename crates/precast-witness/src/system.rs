//! The general path: any circuit's witness, through its own gadgets.

use bellpepper_core::{Circuit, ConstraintSystem, Index, LinearCombination, SynthesisError, Variable};
use blstrs::Scalar;

use crate::{Witness, WitnessBuilder};

/// Runs `circuit` for its values alone; no constraint is built or checked.
pub fn generate<C: Circuit<Scalar>>(circuit: C) -> Result<Witness, SynthesisError> {
    let mut system = WitnessSystem(WitnessBuilder::default());
    circuit.synthesize(&mut system)?;
    Ok(system.0.finish())
}

/// Never extensible, like the recorder: a circuit then allocates in one sequence, so the two cannot
/// number its variables differently.
struct WitnessSystem(WitnessBuilder);

impl ConstraintSystem<Scalar> for WitnessSystem {
    type Root = Self;

    fn alloc<F, A, AR>(&mut self, _: A, value: F) -> Result<Variable, SynthesisError>
    where
        F: FnOnce() -> Result<Scalar, SynthesisError>,
    {
        Ok(Variable(Index::Aux(self.0.push(value()?))))
    }

    fn alloc_input<F, A, AR>(&mut self, _: A, value: F) -> Result<Variable, SynthesisError>
    where
        F: FnOnce() -> Result<Scalar, SynthesisError>,
    {
        Ok(Variable(Index::Input(self.0.push_input(value()?))))
    }

    fn enforce<A, AR, LA, LB, LC>(&mut self, _: A, _: LA, _: LB, _: LC)
    where
        LA: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
    {
    }

    fn push_namespace<NR, N>(&mut self, _: N) {}

    fn pop_namespace(&mut self) {}

    fn get_root(&mut self) -> &mut Self {
        self
    }
}
