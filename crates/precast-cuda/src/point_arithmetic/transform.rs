//! Multiplies a vector's points, and transforms them in split radix (Duhamel and Hollmann).
//!
//! Each level adds and subtracts the halves of every block, as in radix 2. A block is *whole* if it is a transform of
//! its own, and then its second half is not. Such a half has its own second half turned by a fourth root of unity
//! before the level, and all its points multiplied after it, which leaves two whole blocks. So a level multiplies a
//! third of the points, and turns a sixth for under a third of that cost each.

use blstrs::{G1Projective as G1, Scalar};
use ff::Field;
use precast_groth16::{ProverError, Reversed, Transforms};

use super::Worker;
use super::digits::{ALIGNED, Digits, SLIDING, U};
use super::vector::Vector;
use crate::Result;
use crate::kernels::{
    self, AddAndSubtract, ElementFactor, Elements, MultiplyPoints, SplitScalar, TurnPoints,
};

/// Multiplies each point by the scalar at its index.
pub(super) fn multiply_each(vector: &mut Vector<G1>, scalars: &[Scalar]) -> Result<()> {
    if scalars.len() != vector.points.len() {
        return Err(ProverError::Misuse("each point needs one scalar"));
    }
    let elements = Elements { points: vector.points.ptr(), log_count: 0, log_length: 0, log_stride: 0 };
    let changed = scalars.iter().enumerate().filter(|&(_, scalar)| *scalar != Scalar::ONE);
    multiply(vector, elements, &ALIGNED, changed.map(|(element, scalar)| (element, ALIGNED.split(scalar))))
}

pub(super) fn run(vector: &mut Vector<G1>, transforms: Transforms) -> Result<()> {
    transforms.check(vector.points.len())?;
    let Transforms { len, stride, root, reversed } = transforms;
    let log = |size: usize| u64::from(size.ilog2());
    let elements = Elements {
        points: vector.points.ptr(),
        log_count: log(vector.points.len() / len),
        log_length: log(len),
        log_stride: log(stride),
    };
    let powers = std::iter::successors(Some(Scalar::ONE), |power| Some(power * root));
    let twiddles = Vec::from_iter(powers.take(len - len / 4).map(|power| SLIDING.split(&power)));
    let is_negative = root.pow_vartime([len as u64 / 4]) != Scalar::from(U).cube();

    let steps = (0..len.ilog2()).flat_map(|level| Step::ALL.map(|step| (level, step)));
    let mut steps = Vec::from_iter(steps);
    // A transform is its own transpose, which takes the same steps backwards.
    if reversed == Reversed::Input {
        steps.reverse();
    }
    for (level, step) in steps {
        let half = len >> level >> 1;
        let not_whole = (0..1_usize << level).filter(|block| block.trailing_ones() % 2 == 1);
        let starts = not_whole.map(|block| 2 * half * block);
        match step {
            Step::Turn => {
                turn(vector, elements, is_negative, starts.flat_map(|start| start + half..start + 2 * half))?
            }
            Step::AddAndSubtract => {
                let arguments = AddAndSubtract { points: elements.points, log_half: log(half * stride) };
                vector.worker.uploader.gpu().launch(
                    kernels::ADD_AND_SUBTRACT,
                    vector.points.len() / 2,
                    arguments,
                )?;
            }
            Step::Multiply => {
                let halves = starts.flat_map(|start| [(start, 1), (start + half, 3)]);
                let exponents =
                    halves.flat_map(|(start, k)| (1..half).map(move |j| (start + j, (j * k) << level >> 1)));
                multiply(vector, elements, &SLIDING, exponents.map(|(element, k)| (element, twiddles[k])))?;
            }
        }
    }
    Ok(())
}

/// What a level does, with a kernel each.
#[derive(Clone, Copy)]
enum Step {
    Turn,
    AddAndSubtract,
    Multiply,
}

impl Step {
    const ALL: [Self; 3] = [Self::Turn, Self::AddAndSubtract, Self::Multiply];
}

/// Multiplies some elements of every transform, each by a scalar that is written in these `digits`.
fn multiply(
    vector: &mut Vector<G1>,
    elements: Elements,
    digits: &Digits,
    scalars: impl Iterator<Item = (usize, SplitScalar)>,
) -> Result<()> {
    let Worker { uploader, beta, factors, .. } = &mut *vector.worker;
    factors.clear();
    factors.extend(scalars.map(|(element, scalar)| ElementFactor { scalar, element: element as u32 }));
    let on_device = vector.scratch.clone().take(factors.len());
    uploader.copy(on_device, factors)?;
    let arguments = MultiplyPoints { beta: *beta, elements, factors: on_device.ptr(), walk: digits.walk };
    uploader.gpu().launch(kernels::MULTIPLY_POINTS, factors.len() << elements.log_count, arguments)
}

/// Multiplies some elements of every transform by `u^3` or its negative.
fn turn(
    vector: &mut Vector<G1>,
    elements: Elements,
    is_negative: bool,
    turned: impl Iterator<Item = usize>,
) -> Result<()> {
    let Worker { uploader, beta, .. } = &mut *vector.worker;
    let turned = Vec::from_iter(turned.map(|element| element as u32));
    let on_device = vector.scratch.clone().take(turned.len());
    uploader.copy(on_device, &turned)?;
    let arguments =
        TurnPoints { beta: *beta, elements, turned: on_device.ptr(), is_negative: is_negative.into() };
    uploader.gpu().launch(kernels::TURN_POINTS, turned.len() << elements.log_count, arguments)
}
