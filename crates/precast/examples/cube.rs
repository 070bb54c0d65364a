//! Proves knowledge of cube roots: a circuit that has nothing to do with Filecoin.
//!
//! `cargo run --example cube [BACKEND]`

use precast::backends::Choice;
use precast::bellpepper_core::num::AllocatedNum;
use precast::bellpepper_core::{Circuit, ConstraintSystem, SynthesisError};
use precast::{CompiledCircuit, Parameters, Prover, Scalar};

/// The cube is public, and its root is not.
struct Cube {
    root: Option<u64>,
}

impl Circuit<Scalar> for Cube {
    fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        let value = || self.root.map(Scalar::from).ok_or(SynthesisError::AssignmentMissing);
        let root = AllocatedNum::alloc(cs.namespace(|| "root"), value)?;
        let square = root.square(cs.namespace(|| "square"))?;
        let cube = square.mul(cs.namespace(|| "cube"), &root)?;
        cube.inputize(cs.namespace(|| "public"))
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let circuit = CompiledCircuit::new(Cube { root: None })?;
    // A real program calls `Parameters::open` on the outcome of a ceremony.
    let parameters = Parameters::insecure(&circuit)?;
    let choice = Choice::new(std::env::args().nth(1).as_deref(), &[])?;
    let mut prover = Prover::new(&circuit, &parameters, &choice)?;

    let proof = prover.prove(precast::witness(Cube { root: Some(3) })?)?;
    assert!(parameters.verify(&[Scalar::from(27)], &proof));
    assert!(!parameters.verify(&[Scalar::from(28)], &proof));

    let witnesses = (1..=4).map(|root| precast::witness(Cube { root: Some(root) }));
    let proofs = prover.prove_batch(witnesses.collect::<Result<Vec<_>, _>>()?)?;
    println!("proved one cube root, then {} in a batch, on {}", proofs.len(), choice.name());
    if let Some(why) = choice.fallback() {
        println!("({why})");
    }
    Ok(())
}
