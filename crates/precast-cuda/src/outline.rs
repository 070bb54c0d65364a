//! A witness's outline on the device, where a kernel computes its wide values.

use std::ops::Range;

use precast_groth16::Assignment;
use precast_witness::{Instruction, Operand, Outline};

use crate::Result;
use crate::gpu::{Arena, Gpu, Span, Stream, Uploader};
use crate::kernels::{self, Call, Fr, RunProgram};
use crate::key::LoadedKey;
use crate::points::scalars;

#[derive(Clone)]
struct DeviceProgram {
    instructions: Span<kernels::Instruction>,
    constants: Span<Fr>,
    calls: Span<Call>,
}

#[derive(Clone)]
pub(crate) struct DeviceOutline {
    programs: Vec<DeviceProgram>,
    seeds: Span<Fr>,
    /// The kernel sets it if a requirement of the outline fails.
    broken: Span<u32>,
}

impl DeviceOutline {
    /// The working memory that is counted for an outline: a sixty-fourth of the values, and the programs.
    pub(crate) fn most_bytes(key: &LoadedKey) -> usize {
        Arena::measure(|arena| {
            arena.take::<u8>(key.shape().aux() * size_of::<Fr>() / 64 + key.tuning.program_bytes)
        })
    }

    /// The assignment's outline, if the device is to complete it. The host completes one that saves too little.
    pub(crate) fn wanted<'a>(key: &LoadedKey, assignment: &'a Assignment) -> Option<&'a Outline> {
        let size = |outline| Arena::measure(|arena| Self::new(arena, outline));
        assignment.outline().filter(|outline| size(outline) <= Self::most_bytes(key))
    }

    pub(crate) fn new(arena: &mut Arena, outline: &Outline) -> Self {
        let programs = outline.programs().iter().enumerate().map(|(index, program)| DeviceProgram {
            instructions: arena.take(program.instructions().len()),
            constants: arena.take(program.constants().len()),
            calls: arena.take(calls_of(outline, index).count()),
        });
        Self { programs: programs.collect(), seeds: arena.take(outline.seeds().len()), broken: arena.take(1) }
    }

    pub(crate) fn upload(&self, uploader: &mut Uploader, outline: &Outline) -> Result<()> {
        uploader.gpu().zero(self.broken)?;
        for (index, (device, program)) in self.programs.iter().zip(outline.programs()).enumerate() {
            let instructions: Vec<_> = program.instructions().iter().copied().map(encode).collect();
            uploader.copy(device.instructions, &instructions)?;
            uploader.send(Stream::Compute, device.constants.bytes(), &scalars(&[program.constants()]))?;
            uploader.copy(device.calls, &calls_of(outline, index).collect::<Vec<_>>())?;
        }
        uploader.send(Stream::Compute, self.seeds.bytes(), &scalars(&[outline.seeds()]))
    }

    /// Waits for the device, and says whether a requirement has failed in what it has computed.
    pub(crate) fn is_broken(&self, gpu: &Gpu) -> Result<bool> {
        Ok(gpu.download(self.broken)? != [0])
    }

    /// Writes the wide values of these `ranks`, in which the inputs come first, to `out`.
    pub(crate) fn compute(
        &self,
        uploader: &mut Uploader,
        outline: &Outline,
        ranks: Range<usize>,
        out: Span<Fr>,
    ) -> Result<()> {
        let count = outline.inputs().len();
        let inputs = &outline.inputs()[ranks.start.min(count)..ranks.end.min(count)];
        let out = out.first(ranks.len());
        uploader.send(Stream::Compute, out.first(inputs.len()).bytes(), &scalars(&[inputs]))?;
        let programs = self.programs.iter().zip(outline.programs());
        for (device, program) in programs.filter(|(_, program)| !program.instructions().is_empty()) {
            let arguments = RunProgram {
                instructions: device.instructions.ptr(),
                constants: device.constants.ptr(),
                calls: device.calls.ptr(),
                seeds: self.seeds.ptr(),
                out: out.skip(inputs.len()).ptr(),
                broken: self.broken.ptr(),
                length: program.instructions().len() as u32,
                outputs: program.outputs() as u32,
                first_value: ranks.start.saturating_sub(count) as u32,
                end_value: ranks.end.saturating_sub(count) as u32,
            };
            uploader.gpu().launch(kernels::RUN_PROGRAM, device.calls.len(), arguments)?;
        }
        Ok(())
    }
}

fn calls_of(outline: &Outline, program: usize) -> impl Iterator<Item = Call> {
    outline.calls().iter().filter(move |call| call.program == program).map(|call| Call {
        selector: call.selector,
        first_seed: call.first_seed as u32,
        first_output: call.first_output as u32,
    })
}

/// The kernel reads all three operands, so one that an instruction lacks is its first again.
fn encode(instruction: Instruction) -> kernels::Instruction {
    let (kind, to, bit, operands) = match instruction {
        Instruction::MultiplyAdd { to, a, b, c } => (kernels::OP_MULTIPLY_ADD, to, 0, [a, b, c]),
        Instruction::Add { to, a, b } => (kernels::OP_ADD, to, 0, [a, b, a]),
        Instruction::Select { to, bit, a, b } => (kernels::OP_SELECT, to, bit, [a, b, a]),
        Instruction::Emit { a } => (kernels::OP_EMIT, 0, 0, [a, a, a]),
        Instruction::Require { a, b } => (kernels::OP_REQUIRE, 0, 0, [a, b, a]),
    };
    let [a, b, c] = operands.map(|operand| match operand {
        Operand::Register(index) => index,
        Operand::Seed(index) => kernels::SEED_OPERAND | index,
        Operand::Constant(index) => kernels::CONSTANT_OPERAND | index,
    });
    kernels::Instruction { kind, to: to as u8, bit: bit as u8, padding: 0, a, b, c }
}
