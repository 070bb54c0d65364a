//! A circuit of equal blocks, as a WindowPoSt is of sectors, with bits to centre and linear variables to fold.

use std::sync::Arc;

use bellpepper_core::{Circuit, ConstraintSystem, LinearCombination, SynthesisError, Variable};
use blstrs::Scalar;
use ff::Field;
use precast_pce::{Pce, PceError, record_repeated};
use precast_witness::{Operand, Outline, OutlineBuilder, Program, ProgramBuilder};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// A satisfied circuit whose blocks share only the constant one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockCircuit {
    pub(crate) blocks: usize,
    /// The blocks with values of their own. The others repeat the last of those.
    pub(crate) distinct: usize,
}

impl BlockCircuit {
    pub(crate) fn record(self) -> Result<Pce, PceError> {
        record_repeated(Self { blocks: 1, distinct: 1 }, self.blocks)
    }

    /// The same witness as an outline. With `broken`, a requirement of its last distinct block fails.
    pub(crate) fn outline(self, broken: bool) -> Outline {
        let program = Arc::new(block_program());
        let mut builder = OutlineBuilder::default();
        let mut seeds = Vec::new();
        for index in 0..self.distinct {
            let (bits, value) = draw(index as u64);
            let copy = if broken && index == self.distinct - 1 { -value } else { value };
            builder.start_block();
            builder.push_input(value);
            seeds.extend([value, copy]);
            builder.call(&program, u64::from(bits[0]) | u64::from(bits[1]) << 40);
        }
        builder.finish(seeds, self.blocks - self.distinct)
    }
}

impl Circuit<Scalar> for BlockCircuit {
    fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        (0..self.blocks).try_for_each(|index| block(cs, index.min(self.distinct - 1) as u64))
    }
}

type Known = (Variable, Scalar);
/// A linear combination, as small coefficients and their variables.
type Sum<'a> = &'a [(u64, Known)];

/// A block's bits and its input.
fn draw(seed: u64) -> ([bool; 2], Scalar) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    ([rng.r#gen(), rng.r#gen()], Scalar::random(rng))
}

fn block<CS: ConstraintSystem<Scalar>>(cs: &mut CS, seed: u64) -> Result<(), SynthesisError> {
    let (bits, value) = draw(seed);
    let one = (CS::one(), Scalar::ONE);
    let first_bit = bit(cs, bits[0])?;
    let second_bit = bit(cs, bits[1])?;
    let input = (cs.alloc_input(|| "input", || Ok(value))?, value);
    // This row is linear, but reads a variable from outside the block.
    let x = product(cs, &[(1, input)], &[(1, one)], 1)?;
    let y = product(cs, &[(1, x), (1, first_bit)], &[(1, x)], 1)?;
    let z = product(cs, &[(1, y)], &[(1, x), (1, second_bit)], 1)?;
    // The first linear variable with a constant term stays, and the three after it fold.
    let first = product(cs, &[(3, y), (5, z), (7, one)], &[(1, one)], 1)?;
    let second = product(cs, &[(1, one)], &[(2, y), (1, first_bit), (4, one)], 2)?;
    let third = product(cs, &[(1, y), (9, z)], &[(3, one)], 1)?;
    let fourth = product(cs, &[(6, z), (1, one)], &[(1, one)], 1)?;
    // This one stays, since it reads one that folds.
    let fifth = product(cs, &[(1, third), (1, y)], &[(1, one)], 1)?;
    product(cs, &[(1, first), (2, second)], &[(1, fourth), (1, fifth)], 1).map(drop)
}

/// The variables of [`block`]. Its seeds are the input and a copy of it.
fn block_program() -> Program {
    let mut program = ProgramBuilder::default();
    let [zero, one] = [Scalar::ZERO, Scalar::ONE].map(|value| program.constant(value));
    let [first_bit, second_bit] = [0, 40].map(|bit| {
        program.emit_bit(bit);
        program.select(bit, one, zero)
    });
    let [input, copy] = [(); 2].map(|()| program.seed());
    program.require_equal(input, copy);
    let x = program.emit(copy);
    let x_plus_bit = program.add(x, first_bit);
    let mut product = |a: &[(u64, Operand)], b: &[(u64, Operand)], factor: u64| {
        let [a, b] = [a, b].map(|sum| {
            sum.iter().fold(zero, |total, &(times, value)| {
                let times = program.constant(times.into());
                program.multiply_add(times, value, total)
            })
        });
        let over_factor = program.constant(Scalar::from(factor).invert().expect("the factor is not zero"));
        let scaled = program.multiply_add(a, over_factor, zero);
        let value = program.multiply_add(scaled, b, zero);
        program.emit(value)
    };
    let y = product(&[(1, x_plus_bit)], &[(1, x)], 1);
    let z = product(&[(1, y)], &[(1, x), (1, second_bit)], 1);
    let first = product(&[(3, y), (5, z), (7, one)], &[(1, one)], 1);
    let second = product(&[(1, one)], &[(2, y), (1, first_bit), (4, one)], 2);
    let third = product(&[(1, y), (9, z)], &[(3, one)], 1);
    let fourth = product(&[(6, z), (1, one)], &[(1, one)], 1);
    let fifth = product(&[(1, third), (1, y)], &[(1, one)], 1);
    product(&[(1, first), (2, second)], &[(1, fourth), (1, fifth)], 1);
    program.finish()
}

fn bit<CS: ConstraintSystem<Scalar>>(cs: &mut CS, is_set: bool) -> Result<Known, SynthesisError> {
    let value = Scalar::from(u64::from(is_set));
    let bit = cs.alloc(|| "bit", || Ok(value))?;
    cs.enforce(|| "booleanity", |lc| lc + CS::one() - bit, |lc| lc + bit, |lc| lc);
    Ok((bit, value))
}

/// Allocates `out` such that `a * b = factor * out`.
fn product<CS: ConstraintSystem<Scalar>>(
    cs: &mut CS,
    a: Sum,
    b: Sum,
    factor: u64,
) -> Result<Known, SynthesisError> {
    let value_of =
        |sum: Sum| sum.iter().map(|&(times, (_, value))| Scalar::from(times) * value).sum::<Scalar>();
    let value = value_of(a) * value_of(b) * Scalar::from(factor).invert().expect("the factor is not zero");
    let out = (cs.alloc(|| "product", || Ok(value))?, value);
    cs.enforce(|| "product", |_| combination(a), |_| combination(b), |_| combination(&[(factor, out)]));
    Ok(out)
}

fn combination(sum: Sum) -> LinearCombination<Scalar> {
    sum.iter()
        .fold(LinearCombination::zero(), |lc, &(times, (variable, _))| lc + (Scalar::from(times), variable))
}
