//! Straight-line programs that compute a run of a witness's variables from a few given values.

use std::collections::HashMap;

use blstrs::Scalar;
use ff::Field;

use crate::Bitmap;

/// What an instruction reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// The result that was last written to this register.
    Register(u32),
    /// One of the values that the call was given.
    Seed(u32),
    /// One of the program's [constants](Program::constants).
    Constant(u32),
}

/// One step of a program. `to` is the register that takes the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Instruction {
    /// `a * b + c`.
    MultiplyAdd { to: u32, a: Operand, b: Operand, c: Operand },
    /// `a + b`.
    Add { to: u32, a: Operand, b: Operand },
    /// `a` if bit `bit` of the call's selector is set, and `b` otherwise.
    Select { to: u32, bit: u32, a: Operand, b: Operand },
    /// `a` is the next wide value.
    Emit { a: Operand },
    /// `a` equals `b`, or else the witness does not satisfy its circuit.
    Require { a: Operand, b: Operand },
}

impl Instruction {
    /// The register that it writes, and what it reads.
    fn parts(&mut self) -> (Option<&mut u32>, Vec<&mut Operand>) {
        match self {
            Self::MultiplyAdd { to, a, b, c } => (Some(to), vec![a, b, c]),
            Self::Add { to, a, b } | Self::Select { to, a, b, .. } => (Some(to), vec![a, b]),
            Self::Emit { a } => (None, vec![a]),
            Self::Require { a, b } => (None, vec![a, b]),
        }
    }
}

/// Computes consecutive auxiliary variables from some seeds and a selector of 64 bits. It has no branches, so a
/// GPU runs thousands of calls of it in step.
#[derive(Debug, Default)]
pub struct Program {
    instructions: Vec<Instruction>,
    constants: Vec<Scalar>,
    pub(crate) seeds: usize,
    /// Which of its variables are wide.
    pub(crate) wide: Bitmap,
    /// The place of each other variable, and the bit of the selector that it equals.
    pub(crate) bits: Vec<(usize, u32)>,
}

impl Program {
    /// The registers that a program may use.
    pub const REGISTERS: usize = 32;

    /// Its steps.
    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// The values of [`Operand::Constant`].
    pub fn constants(&self) -> &[Scalar] {
        &self.constants
    }

    /// The wide values that a call emits.
    pub fn outputs(&self) -> usize {
        self.wide.len() - self.bits.len()
    }

    /// Fills `out`, whether or not the requirements hold.
    pub(crate) fn run(&self, seeds: &[Scalar], selector: u64, out: &mut [Scalar]) {
        let mut registers = [Scalar::ZERO; Self::REGISTERS];
        let mut out = out.iter_mut();
        for &instruction in &self.instructions {
            let read = |operand| match operand {
                Operand::Register(i) => registers[i as usize],
                Operand::Seed(i) => seeds[i as usize],
                Operand::Constant(i) => self.constants[i as usize],
            };
            match instruction {
                Instruction::MultiplyAdd { to, a, b, c } => {
                    registers[to as usize] = read(a) * read(b) + read(c)
                }
                Instruction::Add { to, a, b } => registers[to as usize] = read(a) + read(b),
                Instruction::Select { to, bit, a, b } => {
                    registers[to as usize] = read(if selector >> bit & 1 == 1 { a } else { b });
                }
                Instruction::Emit { a } => *out.next().expect("there is room for every output") = read(a),
                Instruction::Require { .. } => {}
            }
        }
    }
}

/// Writes a [`Program`]. Its operands are good only in the builder that gave them.
#[derive(Debug, Default)]
pub struct ProgramBuilder {
    /// Until it is finished, instruction `i` writes register `i`.
    program: Program,
    constants: HashMap<[u8; 32], Operand>,
}

impl ProgramBuilder {
    /// The next of the values that a call is given.
    pub fn seed(&mut self) -> Operand {
        self.program.seeds += 1;
        Operand::Seed(self.program.seeds as u32 - 1)
    }

    /// A value that is the same in every call.
    pub fn constant(&mut self, value: Scalar) -> Operand {
        *self.constants.entry(value.to_bytes_le()).or_insert_with(|| {
            self.program.constants.push(value);
            Operand::Constant(self.program.constants.len() as u32 - 1)
        })
    }

    /// `a * b + c`.
    pub fn multiply_add(&mut self, a: Operand, b: Operand, c: Operand) -> Operand {
        self.compute(|to| Instruction::MultiplyAdd { to, a, b, c })
    }

    /// `a + b`.
    pub fn add(&mut self, a: Operand, b: Operand) -> Operand {
        self.compute(|to| Instruction::Add { to, a, b })
    }

    /// `if_set` or `if_clear`, by one of the selector's 64 bits.
    pub fn select(&mut self, bit: u32, if_set: Operand, if_clear: Operand) -> Operand {
        assert!(bit < u64::BITS, "a selector has 64 bits");
        if if_set == if_clear {
            return if_set;
        }
        self.compute(|to| Instruction::Select { to, bit, a: if_set, b: if_clear })
    }

    /// Makes `value` the next variable, and returns it.
    pub fn emit(&mut self, value: Operand) -> Operand {
        self.program.instructions.push(Instruction::Emit { a: value });
        self.program.wide.push(1, 1);
        value
    }

    /// Makes one of the selector's 64 bits the next variable.
    pub fn emit_bit(&mut self, bit: u32) {
        assert!(bit < u64::BITS, "a selector has 64 bits");
        self.program.bits.push((self.program.wide.len(), bit));
        self.program.wide.push(0, 1);
    }

    /// Lets a backend stop early if `a` and `b` differ. The circuit must require as much.
    pub fn require_equal(&mut self, a: Operand, b: Operand) {
        self.program.instructions.push(Instruction::Require { a, b });
    }

    /// Gives each result a register, which is free again after the result's last use.
    ///
    /// # Panics
    /// If more than [`Program::REGISTERS`] results are needed at once.
    pub fn finish(mut self) -> Program {
        let mut free: Vec<u32> = (0..Program::REGISTERS as u32).rev().collect();
        let mut assigned = vec![None; self.program.instructions.len()];
        // Backwards, so that the first use that is met is the last.
        for instruction in self.program.instructions.iter_mut().rev() {
            let (to, operands) = instruction.parts();
            if let Some(to) = to {
                free.extend(assigned[*to as usize]);
                *to = *free.last().expect("the program needs too many registers");
            }
            for operand in operands {
                if let Operand::Register(result) = operand {
                    let take = || free.pop().expect("the program needs too many registers");
                    *result = *assigned[*result as usize].get_or_insert_with(take);
                }
            }
        }
        self.program
    }

    fn compute(&mut self, instruction: impl FnOnce(u32) -> Instruction) -> Operand {
        let result = self.program.instructions.len() as u32;
        self.program.instructions.push(instruction(result));
        Operand::Register(result)
    }
}
