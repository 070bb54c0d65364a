//! A PoSt's witness as an outline: the walk of `post.rs` as programs, which a GPU runs.

use std::sync::{Arc, LazyLock};

use blstrs::Scalar;
use ff::Field;
use filecoin_hashers::{POSEIDON_CONSTANTS_2, POSEIDON_CONSTANTS_8};
use neptune::Arity;
use neptune::poseidon::PoseidonConstants;
use precast_witness::{Operand, Outline, OutlineBuilder, Program, ProgramBuilder};
use rayon::prelude::*;

use super::merkle::{Tree, insertion_steps};
use super::poseidon::RoundKeys;
use super::{Result, require_count, within};
use crate::SectorSize;
use crate::claim::Claim;
use crate::claim::post::{Challenged, Openings, Post};
use crate::claim::wire::{Hash, Node};

/// A path's selector starts with its leaf's index. From this bit on, each level of arity 8 has two more:
/// whether the two low bits of its position are both clear, and whether both are set.
const FIRST_INSERTION_BIT: u32 = 32;

static COMMITMENT: LazyLock<Arc<Program>> = LazyLock::new(|| Arc::new(commitment_program()));

/// The outline of a WindowPoSt. Its paths are not hashed, so one that misses its root is not noticed here.
pub(crate) fn outline(post: &Post) -> Result<Outline> {
    let (builder, seeds) = rayon::join(|| calls(post), || seeds(post));
    Ok(builder?.finish(seeds, post.params.sector_count - post.sectors.len()))
}

/// Each sector calls the commitment's program, and then the path's for each challenge.
fn calls(post: &Post) -> Result<OutlineBuilder> {
    let size = post.circuit_id().size();
    let path_program = Arc::new(path_program(size));
    let mut builder = OutlineBuilder::default();
    for sector in &post.sectors {
        within(sector, || {
            let paths = &sector.openings.paths;
            require_count("challenges", paths.len(), post.params.challenge_count)?;
            builder.start_block();
            builder.push_input(sector.comm_r.scalar());
            builder.call(&COMMITMENT, 0);
            for path in paths.iter() {
                let index = path.position(Hash::Poseidon, size)? as u64;
                builder.push_input(index.into());
                builder.call(&path_program, selector(index, size));
            }
            Ok(())
        })?;
    }
    Ok(builder)
}

/// The seeds of those calls. Each thread converts its sectors' in place.
fn seeds(post: &Post) -> Vec<Scalar> {
    let counts: Vec<_> = post.sectors.par_iter().map(|sector| seeds_of(sector).count()).collect();
    let mut seeds: Vec<_> = rayon::iter::repeat_n(Scalar::ZERO, counts.iter().sum()).collect();
    let mut rest = &mut seeds[..];
    let rooms: Vec<_> = counts.iter().filter_map(|&count| rest.split_off_mut(..count)).collect();
    rooms.into_par_iter().zip(&post.sectors).for_each(|(room, sector)| {
        room.iter_mut().zip(seeds_of(sector)).for_each(|(seed, node)| *seed = node.scalar());
    });
    seeds
}

fn seeds_of(sector: &Challenged) -> impl Iterator<Item = Node> {
    let Openings { paths, comm_c, comm_r_last } = &sector.openings;
    let of_paths =
        paths.iter().flat_map(|path| [path.leaf].into_iter().chain(path.siblings()).chain([*comm_r_last]));
    [*comm_r_last, *comm_c, sector.comm_r].into_iter().chain(of_paths)
}

fn selector(index: u64, size: SectorSize) -> u64 {
    let insertion_bits = |level: u32| {
        let low = index >> (3 * level) & 3;
        (u64::from(low == 0) | u64::from(low == 3) << 1) << (FIRST_INSERTION_BIT + 2 * level)
    };
    (0..size.nodes().ilog2() / 3).map(insertion_bits).fold(index, |selector, bits| selector | bits)
}

/// Its seeds are `comm_r_last`, `comm_c` and `comm_r`.
fn commitment_program() -> Program {
    let mut program = ProgramBuilder::default();
    let [comm_r_last, comm_c, comm_r] = [(); 3].map(|()| emit_seed(&mut program));
    let digest = hash(&mut program, &POSEIDON_CONSTANTS_2, &[comm_c, comm_r_last]);
    program.require_equal(digest, comm_r);
    program.finish()
}

/// Its seeds are the leaf, each level's siblings, and the root.
fn path_program(size: SectorSize) -> Program {
    let mut program = ProgramBuilder::default();
    let mut node = emit_seed(&mut program);
    for (level, arity) in (0..).zip(Tree::Replica(size.nodes().ilog2()).arities()) {
        // Only the top level can be binary.
        let first_bit = 3 * level;
        (first_bit..first_bit + arity.ilog2()).for_each(|bit| program.emit_bit(bit));
        let siblings: Vec<_> = (1..arity).map(|_| emit_seed(&mut program)).collect();
        node = if arity == 8 {
            (0..2).for_each(|bit| program.emit_bit(FIRST_INSERTION_BIT + 2 * level + bit));
            let children = insert_among_seven(&mut program, node, first_bit, &siblings);
            hash(&mut program, &POSEIDON_CONSTANTS_8, &children)
        } else {
            let pair = [(siblings[0], node), (node, siblings[0])].map(|(if_right, if_left)| {
                let child = program.select(first_bit, if_right, if_left);
                program.emit(child)
            });
            hash(&mut program, &POSEIDON_CONSTANTS_2, &pair)
        };
    }
    let root = program.seed();
    program.require_equal(node, root);
    program.finish()
}

fn emit_seed(program: &mut ProgramBuilder) -> Operand {
    let seed = program.seed();
    program.emit(seed)
}

/// The position is the three bits of the selector from `first_bit` on.
fn insert_among_seven(
    program: &mut ProgramBuilder,
    node: Operand,
    first_bit: u32,
    siblings: &[Operand],
) -> [Operand; 8] {
    std::array::from_fn(|child| {
        let by_position: Vec<Vec<_>> =
            (0..8).map(|position| insertion_steps(child, position, node, siblings).collect()).collect();
        let emit_step = |step: usize| {
            let mut choices: Vec<_> = by_position.iter().map(|steps| steps[step]).collect();
            for bit in first_bit..first_bit + 3 {
                choices = choices.chunks(2).map(|pair| program.select(bit, pair[1], pair[0])).collect();
            }
            program.emit(choices[0])
        };
        (0..by_position[0].len()).map(emit_step).reduce(|_, last| last).expect("a child takes steps")
    })
}

/// The variables of `poseidon.rs`, by the optimized permutation as it stands.
fn hash<A: Arity<Scalar>>(
    program: &mut ProgramBuilder,
    constants: &PoseidonConstants<Scalar, A>,
    preimage: &[Operand],
) -> Operand {
    let keys = RoundKeys::of(constants);
    let width = constants.width();
    let mut outputs = vec![program.constant(keys.tag_output(constants.domain_tag))];
    for (i, &element) in (1..).zip(preimage) {
        let key = program.constant(keys.first[i]);
        let input = program.add(element, key);
        outputs.push(sbox(program, input, keys.full[0][i]));
    }
    for (round, round_keys) in keys.full.iter().enumerate().skip(1) {
        let is_middle = round == constants.half_full_rounds;
        let matrix = if is_middle { &constants.pre_sparse_matrix } else { &constants.mds_matrices.m };
        let mut state: Vec<_> =
            (0..width).map(|i| dot(program, &outputs, matrix.iter().map(|row| row[i]))).collect();
        for (&key, matrix) in keys.partial.iter().zip(&constants.sparse_matrixes).filter(|_| is_middle) {
            program.emit(state[0]);
            let output = sbox(program, state[0], key);
            state[0] = output;
            state[0] = dot(program, &state, matrix.w_hat.iter().copied());
            for (element, &weight) in state[1..].iter_mut().zip(&matrix.v_rest) {
                let weight = program.constant(weight);
                *element = program.multiply_add(output, weight, *element);
            }
        }
        for ((output, &element), &key) in outputs.iter_mut().zip(&state).zip(round_keys) {
            program.emit(element);
            *output = sbox(program, element, key);
        }
    }
    let digest = dot(program, &outputs, constants.mds_matrices.m.iter().map(|row| row[1]));
    program.emit(digest)
}

fn dot(program: &mut ProgramBuilder, values: &[Operand], weights: impl Iterator<Item = Scalar>) -> Operand {
    let zero = program.constant(Scalar::ZERO);
    values.iter().zip(weights).fold(zero, |sum, (&value, weight)| {
        let weight = program.constant(weight);
        program.multiply_add(value, weight, sum)
    })
}

/// Emits `x^2`, `x^4` and `x^5 + key`, and returns the last.
fn sbox(program: &mut ProgramBuilder, x: Operand, key: Scalar) -> Operand {
    let [zero, key] = [Scalar::ZERO, key].map(|value| program.constant(value));
    let mut emit_product = |a, b, plus| {
        let value = program.multiply_add(a, b, plus);
        program.emit(value)
    };
    let square = emit_product(x, x, zero);
    let fourth = emit_product(square, square, zero);
    emit_product(fourth, x, key)
}
