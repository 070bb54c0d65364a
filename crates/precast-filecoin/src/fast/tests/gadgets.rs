//! Each gadget against the stock one.

use bellperson::gadgets::boolean::{AllocatedBit, Boolean};
use bellperson::gadgets::multieq::MultiEq;
use bellperson::gadgets::num::AllocatedNum;
use bellperson::gadgets::uint32::UInt32;
use bellperson::util_cs::witness_cs::WitnessCS;
use bellperson::{ConstraintSystem, gadgets};
use blstrs::Scalar;
use ff::Field;
use filecoin_hashers::sha256::Sha256Function;
use filecoin_hashers::{HashFunction, POSEIDON_CONSTANTS_2, POSEIDON_CONSTANTS_8, POSEIDON_CONSTANTS_11};
use neptune::circuit::poseidon_hash;
use precast_witness::{Run, WitnessBuilder};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use storage_proofs_core::gadgets::insertion;
use storage_proofs_core::util::reverse_bit_numbering;
use storage_proofs_update::constants::POSEIDON_CONSTANTS_GEN_RANDOMNESS;

use crate::fast::word::{Sum, Word};
use crate::fast::{merkle, poseidon, sha256};

type System = WitnessCS<Scalar>;

/// Asserts that `fast` pushes what `stock` allocates, and returns the same. Operands live in another system.
#[track_caller]
fn assert_same<T: PartialEq + std::fmt::Debug>(
    stock: impl FnOnce(&mut System) -> Option<T>,
    fast: impl FnOnce(&mut Run) -> T,
) {
    let mut system = System::new();
    let mut builder = WitnessBuilder::default();
    assert_eq!(Some(builder.push_run(fast)), stock(&mut system));
    let mut expected = WitnessBuilder::default();
    system.aux_slice().iter().for_each(|&value| _ = expected.push(value));
    assert_eq!(builder.finish().first_difference(&expected.finish()), None);
}

fn number(value: Scalar) -> AllocatedNum<Scalar> {
    AllocatedNum::alloc(System::new(), || Ok(value)).unwrap()
}

fn numbers(values: &[Scalar]) -> Vec<AllocatedNum<Scalar>> {
    values.iter().copied().map(number).collect()
}

fn bit(value: bool) -> Boolean {
    AllocatedBit::alloc(System::new(), Some(value)).unwrap().into()
}

fn index_bits(index: usize, count: u32) -> Vec<Boolean> {
    (0..count).map(|i| bit(index >> i & 1 == 1)).collect()
}

/// Field elements, the extreme ones among them.
fn scalars(rng: &mut ChaCha8Rng, count: usize) -> Vec<Scalar> {
    let extremes = [Scalar::ZERO, Scalar::ONE, -Scalar::ONE];
    (0..count)
        .map(|_| extremes.get(rng.gen_range(0..12)).copied().unwrap_or(Scalar::random(&mut *rng)))
        .collect()
}

/// A word in both forms: all constants, all variables, one constant bit or any mixture, often with negations.
fn word(rng: &mut ChaCha8Rng) -> (Word, UInt32) {
    let value: u32 = rng.r#gen();
    let variable = [0, !0, !(1 << rng.gen_range(0..32)), rng.r#gen()][rng.gen_range(0..4)];
    let negated = [0, rng.r#gen::<u32>()][rng.gen_range(0..2)];
    let boolean = |i: u32| match [value, variable, negated].map(|bits| bits >> i & 1 == 1) {
        [value, false, _] => Boolean::constant(value),
        [value, true, false] => bit(value),
        [value, true, true] => bit(!value).not(),
    };
    (
        Word::new(value, variable).negating(negated),
        UInt32::from_bits(&(0..32).map(boolean).collect::<Vec<_>>()),
    )
}

/// A stock word's value, constants and negations.
fn convert(word: UInt32) -> Word {
    let bits = word.into_bits_be();
    let mask = |test: fn(&Boolean) -> bool| bits.iter().fold(0, |mask, bit| mask << 1 | u32::from(test(bit)));
    Word::new(mask(|bit| bit.get_value().unwrap()), !mask(Boolean::is_constant))
        .negating(mask(|bit| matches!(bit, Boolean::Not(_))))
}

#[test]
fn xor_rotation_and_shift() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for by in (0..32).cycle().take(500) {
        let [(a, stock_a), (b, stock_b)] = [(); 2].map(|()| word(&mut rng));
        assert_same(
            |cs| stock_a.rotr(by).xor(cs, &stock_b.shr(by)).ok().map(convert),
            |run| a.rotr(by as u32).xor(run, b.shr(by as u32)),
        );
    }
}

#[test]
fn choice_majority_and_addition() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for addends in (0..9).cycle().take(2000) {
        let [(a, stock_a), (b, stock_b), (c, stock_c)] = [(); 3].map(|()| word(&mut rng));
        let (words, mut operands): (Vec<_>, Vec<_>) = (0..addends).map(|_| word(&mut rng)).unzip();
        assert_same(
            |cs| {
                operands.push(UInt32::sha256_ch(&mut *cs, &stock_a, &stock_b, &stock_c).ok()?);
                operands.push(UInt32::sha256_maj(&mut *cs, &stock_a, &stock_b, &stock_c).ok()?);
                UInt32::addmany(MultiEq::new(cs), &operands).ok().map(convert)
            },
            |run| {
                let sum = Sum::ch(run, a, b, c) + Sum::maj(run, a, b, c);
                words.iter().fold(sum, |sum, &word| sum + word).allocate(run)
            },
        );
    }
}

/// One variable in a word decides whether a sum is allocated, so each case gets a word to itself.
#[test]
fn choice_and_majority_fold_to_constants_as_stock() {
    for case in 0..64u32 {
        let operand = |i: u32| {
            let value = case >> (2 * i) & 1;
            let variable = case >> (2 * i + 1) & 1;
            let mut bits = vec![Boolean::constant(false); 32];
            bits[0] = if variable == 1 { bit(value == 1) } else { Boolean::constant(value == 1) };
            (Word::new(value, variable), UInt32::from_bits(&bits))
        };
        let [(a, stock_a), (b, stock_b), (c, stock_c)] = [0, 1, 2].map(operand);
        for majority in [false, true] {
            assert_same(
                |cs| {
                    let gadget = if majority { UInt32::sha256_maj } else { UInt32::sha256_ch };
                    let result = gadget(&mut *cs, &stock_a, &stock_b, &stock_c).ok()?;
                    UInt32::addmany(MultiEq::new(cs), &[result, UInt32::constant(0)]).ok().map(convert)
                },
                |run| {
                    let gadget = if majority { Sum::maj } else { Sum::ch };
                    (gadget(run, a, b, c) + Word::constant(0)).allocate(run)
                },
            );
        }
    }
}

#[test]
fn sha256_of_every_length_of_padding() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    for len in 0..=33 {
        let (message, stock): (Vec<_>, Vec<_>) = (0..len).map(|_| word(&mut rng)).unzip();
        let bits: Vec<_> = stock.into_iter().flat_map(UInt32::into_bits_be).collect();
        assert_same(
            |cs| {
                let digest = reverse_bit_numbering(gadgets::sha256::sha256(&mut *cs, &bits).ok()?);
                gadgets::multipack::pack_bits(cs, &digest).ok()?.get_value()
            },
            |run| sha256::hash(run, &message),
        );
    }
}

#[test]
fn sha256_of_two_field_elements() {
    for &[a, b] in scalars(&mut ChaCha8Rng::seed_from_u64(4), 24).as_chunks().0 {
        assert_same(
            |cs| Sha256Function::hash2_circuit(cs, &number(a), &number(b)).ok()?.get_value(),
            |run| sha256::hash_pair(run, [a, b]),
        );
    }
}

#[test]
fn poseidon_of_every_arity_and_tag() {
    let mut rng = ChaCha8Rng::seed_from_u64(5);
    for _ in 0..10 {
        let values = scalars(&mut rng, 11);
        let stock = |count: usize| numbers(&values[..count]);
        assert_same(
            |cs| poseidon_hash(cs, stock(2), &POSEIDON_CONSTANTS_2).ok()?.get_value(),
            |run| poseidon::ARITY_2.hash(run, &values[..2]),
        );
        assert_same(
            |cs| poseidon_hash(cs, stock(2), &POSEIDON_CONSTANTS_GEN_RANDOMNESS).ok()?.get_value(),
            |run| poseidon::RANDOMNESS.hash(run, &values[..2]),
        );
        assert_same(
            |cs| poseidon_hash(cs, stock(8), &POSEIDON_CONSTANTS_8).ok()?.get_value(),
            |run| poseidon::ARITY_8.hash(run, &values[..8]),
        );
        assert_same(
            |cs| poseidon_hash(cs, stock(11), &POSEIDON_CONSTANTS_11).ok()?.get_value(),
            |run| poseidon::ARITY_11.hash(run, &values),
        );
    }
}

#[test]
fn tree_levels_at_every_position() {
    let values: Vec<_> = (10..18).map(Scalar::from).collect();
    for (bits, position) in [1, 3].into_iter().flat_map(|bits| (0..1 << bits).map(move |at| (bits, at))) {
        let node = values[0];
        let siblings = &values[1..1 << bits];
        assert_same(
            |cs| {
                let position = index_bits(position, bits);
                let children = insertion::insert(cs, &number(node), &position, &numbers(siblings)).ok()?;
                match bits {
                    1 => poseidon_hash(cs, children, &POSEIDON_CONSTANTS_2).ok()?.get_value(),
                    _ => poseidon_hash(cs, children, &POSEIDON_CONSTANTS_8).ok()?.get_value(),
                }
            },
            |run| merkle::Tree::Replica(bits).climb(run, node, position as u64, siblings),
        );
    }
}

#[test]
fn selection_of_every_index() {
    let values: Vec<_> = (10..26).map(Scalar::from).collect();
    for index in 0..16 {
        assert_same(
            |cs| insertion::select(cs, &numbers(&values), &index_bits(index, 4)).ok()?.get_value(),
            |run| merkle::select(run, &values, index),
        );
    }
}
