//! A witness whose wide values are still to be computed.

use std::ops::Range;
use std::sync::Arc;

use blstrs::Scalar;
use ff::Field;
use rayon::prelude::*;

use crate::{Bitmap, Program, RankedBitmap, Witness, WitnessBuilder};

/// One run of a [`Program`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// Its program's place in [`Outline::programs`].
    pub program: usize,
    /// Where its seeds start in [`Outline::seeds`].
    pub first_seed: usize,
    /// The bits by which it selects.
    pub selector: u64,
    /// The rank of its first output among the witness's wide values.
    pub first_output: usize,
}

/// A witness of equal blocks, with calls of programs in place of its wide values. A witness of hashes is then
/// about a seventieth of its size, and a GPU fills in the rest faster than it could be uploaded.
#[derive(Debug)]
pub struct Outline {
    /// It has no wide values.
    layout: Witness,
    programs: Vec<Arc<Program>>,
    calls: Vec<Call>,
    seeds: Vec<Scalar>,
    /// The inputs and the auxiliary variables of the last block, and how many copies of it end the witness.
    last_block: (usize, usize),
    copies: usize,
}

impl Outline {
    /// As [`Witness::inputs`].
    pub fn inputs(&self) -> &[Scalar] {
        self.layout.inputs()
    }

    /// As [`Witness::bits`].
    pub fn bits(&self) -> &Bitmap {
        self.layout.bits()
    }

    /// As [`Witness::wide`].
    pub fn wide(&self) -> &RankedBitmap {
        self.layout.wide()
    }

    /// The programs that it calls.
    pub fn programs(&self) -> &[Arc<Program>] {
        &self.programs
    }

    /// The calls in the order of their outputs, which are all the wide values.
    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// The seeds of all calls.
    pub fn seeds(&self) -> &[Scalar] {
        &self.seeds
    }

    /// How many blocks of this shape at its end are known to have the same values.
    pub fn equal_last_blocks(&self, block_inputs: usize, block_aux: usize) -> usize {
        if self.last_block == (block_inputs, block_aux) { 1 + self.copies } else { 1 }
    }

    /// The heap memory that it takes beside its programs.
    pub fn size_in_bytes(&self) -> usize {
        self.layout.size_in_bytes() + size_of_val(self.calls()) + size_of_val(self.seeds())
    }

    /// Runs every call, on the current rayon pool.
    pub fn complete(&self) -> Witness {
        let mut values = vec![Scalar::ZERO; self.wide().count()];
        let mut rest = &mut values[..];
        let room = |call: &Call| rest.split_off_mut(..self.programs[call.program].outputs());
        let rooms: Vec<_> = self.calls.iter().map(room).collect();
        self.calls.par_iter().zip(rooms).for_each(|(call, room)| {
            let room = room.expect("the calls' outputs are the wide values");
            self.programs[call.program].run(&self.seeds[call.first_seed..], call.selector, room);
        });
        self.layout.clone().with_wide_values(values)
    }
}

/// Collects an [`Outline`] in the order in which its circuit allocates variables.
#[derive(Debug, Default)]
pub struct OutlineBuilder {
    layout: WitnessBuilder,
    programs: Vec<Arc<Program>>,
    calls: Vec<Call>,
    /// The seeds that the calls so far take, and the values that they emit.
    seeds: usize,
    outputs: usize,
    /// The inputs, the auxiliary variables and the calls before the current block.
    block_start: (usize, usize, usize),
}

impl OutlineBuilder {
    /// Starts the next block.
    pub fn start_block(&mut self) {
        self.block_start = (self.layout.inputs.len(), self.layout.bits.len(), self.calls.len());
    }

    /// Appends a public input.
    pub fn push_input(&mut self, value: Scalar) {
        self.layout.push_input(value);
    }

    /// Appends the variables that `program` emits. Its seeds follow those of the call before.
    pub fn call(&mut self, program: &Arc<Program>, selector: u64) {
        let known = self.programs.iter().position(|other| Arc::ptr_eq(other, program));
        let index = known.unwrap_or_else(|| {
            self.programs.push(program.clone());
            self.programs.len() - 1
        });
        self.append(Call { program: index, first_seed: self.seeds, selector, first_output: 0 });
        self.seeds += program.seeds;
    }

    /// The outline that ends in `copies` more copies of the current block. The `seeds` of all calls come at once, so
    /// that other threads can make them meanwhile.
    ///
    /// # Panics
    /// If the calls take another number of seeds.
    pub fn finish(mut self, seeds: Vec<Scalar>, copies: usize) -> Outline {
        assert_eq!(seeds.len(), self.seeds, "the calls take another number of seeds");
        let (first_input, first_aux, first_call) = self.block_start;
        let inputs: Range<usize> = first_input..self.layout.inputs.len();
        let last_block = (inputs.len(), self.layout.bits.len() - first_aux);
        let calls = first_call..self.calls.len();
        for _ in 0..copies {
            self.layout.inputs.extend_from_within(inputs.clone());
            calls.clone().for_each(|call| self.append(self.calls[call]));
        }
        let Self { layout, programs, calls, .. } = self;
        Outline { layout: layout.finish(), programs, calls, seeds, last_block, copies }
    }

    fn append(&mut self, call: Call) {
        let (program, WitnessBuilder { bits, wide, .. }) = (&self.programs[call.program], &mut self.layout);
        let first = wide.len();
        wide.append(&program.wide);
        bits.pad_to(wide.len());
        for &(place, _) in program.bits.iter().filter(|(_, bit)| call.selector >> bit & 1 == 1) {
            bits.set(first + place);
        }
        self.calls.push(Call { first_output: self.outputs, ..call });
        self.outputs += program.outputs();
    }
}
