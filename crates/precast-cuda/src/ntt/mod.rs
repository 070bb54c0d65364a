//! Number-theoretic transforms (NTTs), cut into passes. `cuda/ntt/` explains stages, twiddles and twists.
//!
//! Coefficients are in natural order and evaluations in bit-reversed order.

mod matrices;
mod tables;

use std::iter::repeat_n;

use tables::Tables;

use crate::Result;
use crate::gpu::{Arena, Gpu, Span, Uploader};
use crate::kernels::{self, Fr, Kernel, NttPass, Ptr, RowCodes};

/// The stages of a full pass. A pass that twists needs an odd number.
const PASS_STAGES: u32 = 9;
/// The smallest domain that uses the tensor cores. Their table takes 48 MiB, which a smaller one would not repay.
const LEAST_TENSOR_SIZE: usize = 1 << 22;

/// An ordinary kernel, and the one that does the same on the tensor cores.
type Kernels = [Kernel<NttPass>; 2];
const FORWARD: Kernels = [kernels::NTT_FORWARD, kernels::TENSOR_NTT_FORWARD];
const INVERSE: Kernels = [kernels::NTT_INVERSE, kernels::TENSOR_NTT_INVERSE];
const DERIVATIVE: Kernels = [kernels::NTT_DERIVATIVE, kernels::TENSOR_NTT_DERIVATIVE];

/// What the last pass does with each result `x`.
#[derive(Clone, Copy)]
pub(crate) enum Finish {
    Store,
    /// Stores its product with a row. The wide rows are in the buffer.
    Multiply(RowCodes, Span<Fr>),
    /// Adds its product with a row to the buffer. Where the row is wide, stores `x` instead.
    Accumulate(RowCodes, Span<Fr>),
    /// Replaces coefficient `k` of the buffer, `y`, by `(y - k x) / 2^32`.
    SubtractDerivative(Span<Fr>),
}

/// One launch: a pass over all the data.
#[derive(Clone, Copy)]
pub(crate) struct Pass {
    pub(crate) kernel: Kernel<NttPass>,
    arguments: NttPass,
}

impl Pass {
    pub(crate) fn launch(&self, gpu: &Gpu) -> Result<()> {
        let NttPass { tables, stages, log_columns, .. } = self.arguments;
        gpu.launch(self.kernel, 1 << (tables.log_size - stages - log_columns), self.arguments)
    }
}

/// The transforms of one domain.
#[derive(Clone, Copy)]
pub(crate) struct Ntt {
    log_size: u32,
    /// Bit `s` is set if a pass has `s` stages after it.
    strides: u32,
    uses_tensor_cores: bool,
    tables: Tables,
}

impl Ntt {
    /// All passes are full but the first.
    pub(crate) fn new(arena: &mut Arena, gpu: &Gpu, size: usize) -> Self {
        let full_passes = size.ilog2().saturating_sub(1) / PASS_STAGES;
        let mut stages = vec![size.ilog2() - full_passes * PASS_STAGES];
        stages.extend(repeat_n(PASS_STAGES, full_passes as usize));
        Self::with_passes(arena, &stages, size >= LEAST_TENSOR_SIZE && gpu.has(kernels::TENSOR_NTT_FORWARD))
    }

    /// A domain whose evaluation has passes of these `stages`. Short ones give it the shape of a larger domain.
    pub(crate) fn with_passes(arena: &mut Arena, stages: &[u32], uses_tensor_cores: bool) -> Self {
        let log_size = stages.iter().sum();
        let strides = (1..=stages.len()).map(|next| 1 << stages[next..].iter().sum::<u32>()).sum();
        let two_passes = stages.windows(2).map(|pair| pair[0] + pair[1]).max().unwrap_or(log_size);
        let blocks = (1usize << two_passes).div_ceil(2);
        let tables = Tables::new(arena, log_size, blocks, stages.len() > 2, uses_tensor_cores);
        Self { log_size, strides, uses_tensor_cores, tables }
    }

    pub(crate) fn upload(&self, uploader: &mut Uploader) -> Result<()> {
        self.tables.upload(uploader)
    }

    /// Replaces coefficients by their evaluations. A proof does so only as part of
    /// [`differentiate`](Self::differentiate).
    #[cfg(any(feature = "bench", feature = "conformance"))]
    pub(crate) fn evaluate(&self, data: Span<Fr>) -> Vec<Pass> {
        connect(RowCodes::ALL_WIDE, self.passes(FORWARD, data), Finish::Store)
    }

    /// From evaluations to their coefficients times the size of the domain. The evaluations are `rows`, of
    /// which the wide ones are in `data`.
    pub(crate) fn interpolate(&self, rows: RowCodes, data: Span<Fr>, finish: Finish) -> Vec<Pass> {
        connect(rows, self.passes(INVERSE, data).rev(), finish)
    }

    /// From the evaluations of `f`, given as for [`interpolate`](Self::interpolate), to those of `x f'(x)`.
    ///
    /// The interpolation's last pass and the evaluation's first have the same tiles, so they are one launch.
    pub(crate) fn differentiate(&self, rows: RowCodes, data: Span<Fr>, finish: Finish) -> Vec<Pass> {
        let inverse = self.passes(INVERSE, data).skip(1).rev();
        let middle = self.passes(DERIVATIVE, data).take(1);
        let forward = self.passes(FORWARD, data).skip(1);
        connect(rows, inverse.chain(middle).chain(forward), finish)
    }

    /// The passes in the order of an evaluation.
    fn passes(&self, [ordinary, tensor]: Kernels, data: Span<Fr>) -> std::vec::IntoIter<Pass> {
        assert_eq!(data.len(), 1 << self.log_size);
        let mut passes = Vec::new();
        let mut done = 0;
        let mut stages_before = 0;
        for log_stride in (0..u32::BITS).rev().filter(|bit| self.strides >> bit & 1 == 1) {
            let stages = self.log_size - done - log_stride;
            // A tile's columns must share their twiddles. In the last pass only the stages that come before
            // the pass before it make such columns.
            let most_log_columns = if log_stride > 0 { log_stride } else { done - stages_before };
            let fits_tensor_tile =
                stages == kernels::TENSOR_STAGES && most_log_columns >= kernels::TENSOR_LOG_COLUMNS;
            let (kernel, log_columns) = if self.uses_tensor_cores && fits_tensor_tile {
                (tensor, kernels::TENSOR_LOG_COLUMNS)
            } else if done == 0 {
                (ordinary, most_log_columns.min(kernels::NTT_TILE.ilog2() - stages))
            } else {
                (ordinary, most_log_columns.min(1))
            };
            let arguments = NttPass {
                tables: self.tables.arguments(),
                data: data.ptr(),
                other: Ptr::NULL,
                input: RowCodes::ALL_WIDE,
                factors: RowCodes::ALL_WIDE,
                stages,
                stages_before,
                log_stride,
                log_columns,
                finish: kernels::FINISH_CONTINUE,
                padding: 0,
            };
            passes.push(Pass { kernel, arguments });
            done += stages;
            stages_before = stages;
        }
        passes.into_iter()
    }
}

/// Tells the first of `passes` where its input is, and the last what to do with its result.
fn connect(input: RowCodes, passes: impl Iterator<Item = Pass>, finish: Finish) -> Vec<Pass> {
    let mut passes: Vec<_> = passes.collect();
    passes[0].arguments.input = input;
    let (number, factors, other) = match finish {
        Finish::Store => (kernels::FINISH_STORE, RowCodes::ALL_WIDE, Ptr::NULL),
        Finish::Multiply(factors, wide) => (kernels::FINISH_MULTIPLY, factors, wide.ptr()),
        Finish::Accumulate(factors, sum) => (kernels::FINISH_ACCUMULATE, factors, sum.ptr()),
        Finish::SubtractDerivative(minuend) => {
            (kernels::FINISH_SUBTRACT_DERIVATIVE, RowCodes::ALL_WIDE, minuend.ptr())
        }
    };
    let last = &mut passes.last_mut().expect("a transform has a pass").arguments;
    *last = NttPass { finish: number, factors, other, ..*last };
    passes
}
