//! The transforms that turn rows into the quotient. `cuda/ntt/pass.cuh` explains stages and twiddles.

use blstrs::Scalar;
use ff::{Field, PrimeField};

use crate::Result;
use crate::gpu::{Arena, Gpu, Lane, Ptr, Span, Uploader};
use crate::kernels::{self, Combine, Fr, NttPass};
use crate::points::{fr, scalars};

/// The elements in a tile, and the most stages in a pass, as logarithms.
const LOG_TILE: u32 = 10;
const PASS: u32 = 9;

/// The transforms of a quotient. Coefficients are in natural order and evaluations in bit-reversed
/// order. An interpolation leaves its result multiplied by the size of the domain.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Transform {
    Interpolate,
    EvaluateOnCoset,
    InterpolateFromCoset,
    Evaluate,
    /// Evaluates `x f'(x) / 2^32` in place of `f`.
    EvaluateDerivative,
}

impl Transform {
    /// Those with twiddles of their own.
    pub(crate) const ALL: [Self; 4] =
        [Self::Interpolate, Self::EvaluateOnCoset, Self::InterpolateFromCoset, Self::Evaluate];

    /// The primitive 2^32-th root of unity and the coset's shift, both inverted for an interpolation.
    fn root_and_shift(self) -> (Scalar, Scalar) {
        let shift = Scalar::MULTIPLICATIVE_GENERATOR;
        match self {
            Self::Interpolate => (Scalar::ROOT_OF_UNITY_INV, Scalar::ONE),
            Self::EvaluateOnCoset => (Scalar::ROOT_OF_UNITY, shift),
            Self::InterpolateFromCoset => (Scalar::ROOT_OF_UNITY_INV, invert(shift)),
            Self::Evaluate | Self::EvaluateDerivative => (Scalar::ROOT_OF_UNITY, Scalar::ONE),
        }
    }
}

#[derive(Clone, Copy)]
struct Twiddles {
    /// Whole twiddles by heap index: of every stage, or of all but the last pass.
    direct: Span<Fr>,
    /// The last pass's twiddles as `coarse[i >> 9] * fine[i & 511]`; empty if `direct` has them.
    coarse: Span<Fr>,
    fine: Span<Fr>,
}

/// The twiddles of one domain, on the device.
#[derive(Clone, Copy)]
pub(crate) struct Ntt {
    log_size: u32,
    twiddles: [Twiddles; 4],
}

impl Ntt {
    pub(crate) fn new(arena: &mut Arena, size: usize) -> Self {
        let log_size = size.ilog2();
        let (direct, coarse, fine) =
            if log_size >= 2 * PASS { (size >> PASS, size >> PASS, 1 << PASS) } else { (size, 0, 0) };
        let take =
            |_| Twiddles { direct: arena.take(direct), coarse: arena.take(coarse), fine: arena.take(fine) };
        Self { log_size, twiddles: Transform::ALL.map(take) }
    }

    pub(crate) fn upload(&self, uploader: &mut Uploader) -> Result<()> {
        for (transform, tables) in Transform::ALL.into_iter().zip(self.twiddles) {
            let (root, shift) = transform.root_and_shift();
            for (span, values) in [
                (tables.direct, self.heap(root, shift, 0, tables.direct.len())),
                (tables.coarse, self.heap(root, shift, PASS, tables.coarse.len())),
                (tables.fine, block_roots(root, 0, tables.fine.len())),
            ] {
                uploader.send(Lane::Compute, span.bytes(), &scalars(&[&values]))?;
            }
        }
        Ok(())
    }

    /// The first `len` of the twiddles whose heap index is a multiple of `2^skipped`.
    fn heap(&self, root: Scalar, shift: Scalar, skipped: u32, len: usize) -> Vec<Scalar> {
        let roots = block_roots(root, skipped, len / 2);
        let mut heap = vec![Scalar::ZERO];
        for level in 0..len.max(1).ilog2() {
            let scale = square(shift, self.log_size - 1 - (level + skipped));
            heap.extend(roots[..1 << level].iter().map(|root| root * scale));
        }
        heap
    }

    /// Transforms `data` in place, and multiplies the evaluations, whichever end they are, by `factors`.
    pub(crate) fn run(
        &self,
        gpu: &Gpu,
        transform: Transform,
        data: Span<Fr>,
        factors: Option<Span<Fr>>,
    ) -> Result<()> {
        assert_eq!(data.len(), 1 << self.log_size);
        let plain = transform.root_and_shift().1 == Scalar::ONE;
        let differentiate = matches!(transform, Transform::EvaluateDerivative);
        let tables = self.twiddles[if differentiate { Transform::Evaluate } else { transform } as usize];
        let (mut passes, mut kernel) = (self.passes(), kernels::NTT_FORWARD);
        if matches!(transform, Transform::Interpolate | Transform::InterpolateFromCoset) {
            passes.reverse();
            kernel = kernels::NTT_INVERSE;
        }
        for (first_stage, stages) in passes {
            let log_stride = self.log_size - first_stage - stages;
            let log_columns = log_stride.min(LOG_TILE - stages);
            let factored = log_stride == 0 && tables.fine.len() > 0;
            let arguments = NttPass {
                data: data.ptr(),
                factors: factors.filter(|_| log_stride == 0).map_or(Ptr::NULL, Span::ptr),
                twiddles: if factored { tables.coarse.ptr() } else { tables.direct.ptr() },
                fine: if factored { tables.fine.ptr() } else { Ptr::NULL },
                log_size: self.log_size,
                first_stage,
                stages,
                log_columns,
                plain: plain.into(),
                differentiate: (differentiate && first_stage == 0).into(),
            };
            gpu.launch(kernel, data.len() >> (stages + log_columns), arguments)?;
        }
        Ok(())
    }

    /// Each pass's first stage and its number of stages. The last is full; the others share the rest evenly.
    fn passes(&self) -> Vec<(u32, u32)> {
        let upper = self.log_size.saturating_sub(PASS);
        let count = upper.div_ceil(PASS);
        let start = |pass| upper * pass / count;
        let passes = (0..count).map(|pass| (start(pass), start(pass + 1) - start(pass)));
        passes.chain([(upper, self.log_size - upper)]).collect()
    }

    /// What the result of an interpolation and then [`Transform::EvaluateDerivative`] lacks of `x f'(x)`.
    pub(crate) fn derivative_scale(size: usize) -> Scalar {
        Scalar::from((1 << 32) / size as u64)
    }

    /// Leaves the quotient's coefficients in `product`.
    ///
    /// With `AB = low + x^n h`, the coset gives `product = n^3 (low + g^n h)` and the domain gives
    /// `c = n (low + h)`. So `c` needs no trip to the coset.
    pub(crate) fn divide(&self, gpu: &Gpu, product: Span<Fr>, c: Span<Fr>) -> Result<()> {
        let size = Scalar::from(1 << self.log_size);
        let y_scale = invert(size * (square(Scalar::MULTIPLICATIVE_GENERATOR, self.log_size) - Scalar::ONE));
        let x_scale = y_scale * invert(size.square());
        let arguments = Combine { x_scale: fr(x_scale), y_scale: fr(y_scale), x: product.ptr(), y: c.ptr() };
        gpu.launch(kernels::COMBINE, product.len(), arguments)
    }
}

/// The roots of unity of the first `len` blocks whose number is a multiple of `2^skipped`. Bit `b` of a
/// block's number contributes a primitive 2^(b + 2)-th root.
fn block_roots(root: Scalar, skipped: u32, len: usize) -> Vec<Scalar> {
    let mut roots = vec![Scalar::ONE];
    while roots.len() < len {
        let factor = square(root, Scalar::S - (roots.len().ilog2() + skipped + 2));
        roots.extend_from_within(..);
        let half = roots.len() / 2;
        roots[half..].iter_mut().for_each(|root| *root *= factor);
    }
    roots
}

fn square(x: Scalar, times: u32) -> Scalar {
    (0..times).fold(x, |x, _| x.square())
}

fn invert(x: Scalar) -> Scalar {
    x.invert().expect("the generator, the domain's size and its vanishing value are not zero")
}
