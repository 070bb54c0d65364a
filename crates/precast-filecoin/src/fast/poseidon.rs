//! The variables of neptune's `circuit::poseidon_hash`, the older of its two gadgets.
//!
//! The gadget runs the optimized permutation (keys moved behind the S-boxes, sparse matrices in the partial
//! rounds) and allocates only around S-boxes, so the linear layers may be computed in any way.

use std::sync::LazyLock;

use blstrs::Scalar;
use ff::Field;
use filecoin_hashers::{POSEIDON_CONSTANTS_2, POSEIDON_CONSTANTS_8, POSEIDON_CONSTANTS_11};
use neptune::Arity;
use neptune::poseidon::PoseidonConstants;
use precast_witness::Run;
use storage_proofs_update::constants::POSEIDON_CONSTANTS_GEN_RANDOMNESS;

use super::dot::Weights;

/// Commitments, binary tree levels and columns of two layers.
pub(super) static ARITY_2: LazyLock<Poseidon> = LazyLock::new(|| Poseidon::new(&POSEIDON_CONSTANTS_2));
/// Tree levels.
pub(super) static ARITY_8: LazyLock<Poseidon> = LazyLock::new(|| Poseidon::new(&POSEIDON_CONSTANTS_8));
/// Columns of eleven layers.
pub(super) static ARITY_11: LazyLock<Poseidon> = LazyLock::new(|| Poseidon::new(&POSEIDON_CONSTANTS_11));
/// SnapDeals' challenges and encoding factors: arity 2 with a domain tag of its own.
pub(super) static RANDOMNESS: LazyLock<Poseidon> =
    LazyLock::new(|| Poseidon::new(&POSEIDON_CONSTANTS_GEN_RANDOMNESS));

const MAX_WIDTH: usize = 12;

/// Partial rounds in a [`Stretch`]. More of them lengthen each round's sum; fewer make for more updates.
const STRETCH: usize = 6;

/// One instance of the hash, with its constants arranged for [`Weights::dot`].
pub(super) struct Poseidon {
    width: usize,
    /// The output of the first S-box, whose input is the domain tag.
    tag_output: Scalar,
    keys: RoundKeys,
    mds: Vec<Weights>,
    /// Takes the place of `mds` in the last round before the partial ones.
    pre_sparse: Vec<Weights>,
    stretches: Vec<Stretch>,
}

/// The constants that the optimized permutation adds.
pub(super) struct RoundKeys {
    /// Before the first S-boxes.
    pub(super) first: Vec<Scalar>,
    /// After the S-boxes of each full round; zero for the last round.
    pub(super) full: Vec<Vec<Scalar>>,
    /// After the S-box of each partial round.
    pub(super) partial: Vec<Scalar>,
}

impl RoundKeys {
    pub(super) fn of<A: Arity<Scalar>>(constants: &PoseidonConstants<Scalar, A>) -> Self {
        let width = constants.width();
        let (first, keys) = constants.compressed_round_constants.split_at(width);
        let (early, keys) = keys.split_at(width * constants.half_full_rounds);
        let (partial, late) = keys.split_at(constants.partial_rounds);
        let full = [early, late, &[Scalar::ZERO; MAX_WIDTH][..width]].concat();
        Self {
            first: first.to_vec(),
            full: full.chunks(width).map(<[_]>::to_vec).collect(),
            partial: partial.to_vec(),
        }
    }

    /// The output of the first S-box. It is a constant, so the gadget allocates nothing for it.
    pub(super) fn tag_output(&self, domain_tag: Scalar) -> Scalar {
        let input = domain_tag + self.first[0];
        input.square().square() * input + self.full[0][0]
    }
}

/// Consecutive partial rounds.
///
/// A partial round adds a multiple of its S-box's output to each of the other elements. Those additions wait
/// until the stretch ends, where they make one sum an element; meanwhile the weights make up for them.
struct Stretch {
    /// Each round's key, and the next S-box's input in terms of the other elements and the outputs so far.
    rounds: Vec<(Scalar, Weights)>,
    /// What each of the other elements gains, in terms of the outputs.
    gains: Vec<Weights>,
}

/// A partial round's key, and its matrix's first column and the rest of its first row.
type PartialRound<'a> = (Scalar, &'a [Scalar], &'a [Scalar]);

impl Stretch {
    fn new(rounds: &[PartialRound], width: usize) -> Self {
        let round = |(i, &(key, column, _)): (usize, &PartialRound)| {
            let through_others =
                |(_, _, row): &PartialRound| row.iter().zip(&column[1..]).map(|(a, b)| a * b).sum();
            let earlier = rounds[..i].iter().map(through_others);
            (key, column[1..].iter().copied().chain(earlier).chain([column[0]]).collect())
        };
        Self {
            rounds: rounds.iter().enumerate().map(round).collect(),
            gains: (0..width - 1).map(|i| rounds.iter().map(|(_, _, row)| row[i]).collect()).collect(),
        }
    }
}

impl Poseidon {
    fn new<A: Arity<Scalar>>(constants: &PoseidonConstants<Scalar, A>) -> Self {
        let width = constants.width();
        let keys = RoundKeys::of(constants);
        let partial: Vec<PartialRound> = (keys.partial.iter().zip(&constants.sparse_matrixes))
            .map(|(&key, matrix)| (key, &matrix.w_hat[..], &matrix.v_rest[..]))
            .collect();
        let columns =
            |matrix: &[Vec<Scalar>]| (0..width).map(|i| matrix.iter().map(|row| row[i]).collect()).collect();
        Self {
            width,
            tag_output: keys.tag_output(constants.domain_tag),
            keys,
            mds: columns(&constants.mds_matrices.m),
            pre_sparse: columns(&constants.pre_sparse_matrix),
            stretches: partial.chunks(STRETCH).map(|rounds| Stretch::new(rounds, width)).collect(),
        }
    }

    /// Allocates the hash of `preimage`, which is allocated already and as long as the arity.
    pub(super) fn hash(&self, run: &mut Run, preimage: &[Scalar]) -> Scalar {
        // The elements, then the S-box outputs of the current stretch.
        let mut state = [Scalar::ZERO; MAX_WIDTH + STRETCH];
        let mut outputs = [Scalar::ZERO; MAX_WIDTH];
        let half = self.keys.full.len() / 2;
        self.first_sboxes(run, preimage, &mut outputs);
        for (round, keys) in self.keys.full.iter().enumerate().skip(1) {
            let matrix = if round == half { &self.pre_sparse } else { &self.mds };
            for (element, column) in state.iter_mut().zip(matrix) {
                *element = column.dot(&outputs);
            }
            if round == half {
                self.partial_rounds(run, &mut state);
            }
            for ((output, element), key) in outputs.iter_mut().zip(&state).zip(keys) {
                run.push_wide(*element);
                *output = sbox(run, element, key);
            }
        }
        run.push_wide(self.mds[1].dot(&outputs))
    }

    /// The first round allocates no S-box inputs.
    fn first_sboxes(&self, run: &mut Run, preimage: &[Scalar], outputs: &mut [Scalar; MAX_WIDTH]) {
        assert_eq!(preimage.len() + 1, self.width);
        outputs[0] = self.tag_output;
        for (i, element) in (1..).zip(preimage) {
            outputs[i] = sbox(run, &(element + self.keys.first[i]), &self.keys.full[0][i]);
        }
    }

    fn partial_rounds(&self, run: &mut Run, state: &mut [Scalar; MAX_WIDTH + STRETCH]) {
        for stretch in &self.stretches {
            for (i, (key, next)) in stretch.rounds.iter().enumerate() {
                run.push_wide(state[0]);
                state[self.width + i] = sbox(run, &state[0], key);
                state[0] = next.dot(&state[1..]);
            }
            let (elements, outputs) = state.split_at_mut(self.width);
            for (element, gain) in elements[1..].iter_mut().zip(&stretch.gains) {
                *element += &gain.dot(outputs);
            }
        }
    }
}

/// Allocates `x^2`, `x^4` and `x^5 + key`, and returns the last.
#[inline(always)]
fn sbox(run: &mut Run, x: &Scalar, key: &Scalar) -> Scalar {
    let mut power = *x;
    power.square_assign();
    run.push_wide(power);
    power.square_assign();
    run.push_wide(power);
    power *= x;
    power += key;
    run.push_wide(power)
}
