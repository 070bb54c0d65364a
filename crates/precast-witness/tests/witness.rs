//! Bitmaps, packing and parallel runs against plain vectors.

use std::sync::atomic::{AtomicUsize, Ordering};

use bellpepper_core::boolean::AllocatedBit;
use bellpepper_core::num::AllocatedNum;
use bellpepper_core::{Circuit, ConstraintSystem, Index, SynthesisError};
use blstrs::Scalar;
use ff::Field;
use precast_witness::{Bitmap, RankedBitmap, Run, UnevenRuns, Value, Witness, WitnessBuilder, generate};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[derive(Clone, Copy, Debug)]
enum Push {
    Input(u64),
    Bits(u64, u32),
    /// A stretch of consecutive numbers, each stored wide.
    Wide(u64, u64),
}

fn pushes() -> impl Strategy<Value = Vec<Push>> {
    let push = prop_oneof![
        (0..9u64).prop_map(Push::Input),
        (any::<u64>(), 0..=64u32).prop_map(|(bits, count)| Push::Bits(bits, count)),
        (0..3u64, 0..140u64).prop_map(|(first, count)| Push::Wide(first, count)),
    ];
    vec(push, 0..12)
}

/// Plays `pushes` with every value offset by `salt`, so that runs differ.
fn play(run: &mut Run, pushes: &[Push], salt: u64) {
    for &push in pushes {
        match push {
            Push::Input(value) => run.push_input((value + salt).into()),
            Push::Bits(bits, count) => run.push_bits(bits ^ salt, count),
            Push::Wide(first, count) => (0..count).for_each(|i| _ = run.push_wide((first + i + salt).into())),
        }
    }
}

/// The inputs and auxiliary values that [`play`] stands for.
fn model((inputs, aux): &mut (Vec<Scalar>, Vec<Scalar>), pushes: &[Push], salt: u64) {
    for &push in pushes {
        match push {
            Push::Input(value) => inputs.push((value + salt).into()),
            Push::Bits(bits, count) => aux.extend((0..count).map(|i| Scalar::from((bits ^ salt) >> i & 1))),
            Push::Wide(first, count) => aux.extend((0..count).map(|i| Scalar::from(first + i + salt))),
        }
    }
}

fn decode(witness: &Witness) -> (Vec<Scalar>, Vec<Scalar>) {
    (witness.inputs().to_vec(), (0..witness.aux_len()).map(|i| witness.aux(i)).collect())
}

fn bitmap(bits: &[bool]) -> Bitmap {
    let mut bitmap = Bitmap::zeros(bits.len());
    (0..bits.len()).filter(|&i| bits[i]).for_each(|i| bitmap.set(i));
    bitmap
}

fn witness(inputs: &[u64], aux: &[u64], all_wide: bool) -> Witness {
    let mut builder = WitnessBuilder::default();
    inputs.iter().for_each(|&value| _ = builder.push_input(value.into()));
    for &value in aux {
        if all_wide { builder.push_wide(value.into()) } else { _ = builder.push(value.into()) }
    }
    builder.finish()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn pushing_takes_the_low_bits(words in vec((any::<u64>(), 0..=64u32), 0..12)) {
        let mut pushed = Bitmap::default();
        words.iter().for_each(|&(bits, count)| pushed.push(bits, count));
        let bits: Vec<_> =
            words.iter().flat_map(|&(bits, count)| (0..count).map(move |i| bits >> i & 1 == 1)).collect();
        prop_assert_eq!(pushed, bitmap(&bits));
    }

    #[test]
    fn appending_concatenates(bits in vec(any::<bool>(), 0..260)) {
        for cut in 0..=bits.len() {
            let mut joined = bitmap(&bits[..cut]);
            joined.append(&bitmap(&bits[cut..]));
            prop_assert_eq!(joined, bitmap(&bits));
        }
    }

    #[test]
    fn rank_and_select_count_set_bits(bits in vec(prop::bool::weighted(0.05), 0..400)) {
        let ones: Vec<_> = (0..bits.len()).filter(|&i| bits[i]).collect();
        let ranked = RankedBitmap::new(bitmap(&bits));
        prop_assert_eq!(&ranked.bits().ones().collect::<Vec<_>>(), &ones);
        prop_assert_eq!(ranked.count(), ones.len());
        for i in 0..=bits.len() {
            prop_assert_eq!(ranked.rank(i), ones.partition_point(|&one| one < i));
            prop_assert_eq!(ranked.select(i), ones.get(i).copied().unwrap_or(bits.len()));
        }
    }

    #[test]
    fn runs_join_in_order(head in pushes(), body in pushes(), count in 1..6usize, repeats in 0..4usize) {
        let mut builder = WitnessBuilder::default();
        builder.push_run(|run| play(run, &head, 0));
        builder.push_runs::<UnevenRuns>(count, repeats, &|i, run| {
            play(run, &body, i as u64);
            Ok(())
        })?;
        builder.push(5.into());
        let witness = builder.finish();

        let mut expected = (vec![Scalar::ONE], vec![]);
        model(&mut expected, &head, 0);
        (0..count + repeats).for_each(|i| model(&mut expected, &body, i.min(count - 1) as u64));
        expected.1.push(5.into());
        prop_assert_eq!(decode(&witness), expected);
        prop_assert_eq!(witness.wide().count(), witness.wide_values().len());
        prop_assert!(witness.wide().bits().ones().all(|i| !witness.bits().get(i)));
    }

    #[test]
    fn equality_ignores_packing_and_finds_the_first_difference(
        aux in vec(prop_oneof![99 => 0..2u64, 1 => 2..9u64], 1..300),
        at in any::<prop::sample::Index>(),
        all_wide in any::<bool>(),
    ) {
        let original = witness(&[7], &aux, false);
        let at = at.index(aux.len());
        prop_assert_eq!(&original, &witness(&[7], &aux, all_wide));

        let changed: Vec<_> = aux.iter().enumerate().map(|(i, value)| value ^ u64::from(i >= at)).collect();
        for (other, difference) in [
            (witness(&[7], &changed, all_wide), Index::Aux(at)),
            (witness(&[7], &aux[..at], all_wide), Index::Aux(at)),
            (witness(&[8], &changed, all_wide), Index::Input(1)),
            (witness(&[7, 0], &aux, all_wide), Index::Input(2)),
        ] {
            prop_assert_eq!(original.first_difference(&other), Some(difference));
            prop_assert_eq!(other.first_difference(&original), Some(difference));
        }
    }
}

#[test]
fn uneven_runs_are_refused_and_append_nothing() {
    for (wide, bits, message) in [
        (2, 2, "run 1 holds 2 wide values, but the last run holds 3"),
        (4, 0, "run 1 holds 4 wide values, but the last run holds 3"),
        (3, 0, "run 1 holds 3 variables, but the last run holds 4"),
        (3, 64, "run 1 holds 67 variables, but the last run holds 4"),
    ] {
        let mut builder = WitnessBuilder::default();
        let error = builder.push_runs::<UnevenRuns>(4, 1, &|i, run| {
            let (wide, bits) = if i == 1 || i == 2 { (wide, bits) } else { (3, 1) };
            play(run, &[Push::Input(1), Push::Wide(0, wide), Push::Bits(!0, bits)], 0);
            Ok(())
        });
        assert_eq!(error.unwrap_err().to_string(), message);
        let witness = builder.finish();
        assert_eq!((decode(&witness), witness.wide_values()), ((vec![Scalar::ONE], vec![]), &[][..]));
    }
}

#[test]
fn a_node_that_comes_again_is_copied_and_not_hashed() {
    let hashes = AtomicUsize::new(0);
    let mut builder = WitnessBuilder::default();
    let fill = |_, run: &mut Run| {
        for last_child in [1, 2, 1, 2, 3] {
            let children = [0, 0, 0, 0, 0, 0, 0, last_child].map(Scalar::from);
            let hash = run.push_node(children, |run, children| {
                hashes.fetch_add(1, Ordering::Relaxed);
                run.push_wide(children[7]);
                run.push_wide(children[7].square());
            });
            assert_eq!(hash, children[7].square());
            run.push_bits(1, 1);
        }
        Ok::<_, UnevenRuns>(())
    };
    // The first run is filled in place, and the last is not.
    builder.push_runs(2, 0, &fill).unwrap();
    let run = [1, 1, 1, 2, 4, 1, 1, 1, 1, 2, 4, 1, 3, 9, 1].map(Scalar::from);
    assert_eq!((decode(&builder.finish()).1, hashes.into_inner()), (run.repeat(2), 6));
}

#[test]
fn runs_that_span_huge_pages_keep_their_values() {
    let mut builder = WitnessBuilder::default();
    let fill = |i: usize, run: &mut Run| {
        play(run, &[Push::Wide(0, 50_000)], 50_000 * i as u64);
        Ok::<_, UnevenRuns>(())
    };
    builder.push_runs(4, 0, &fill).unwrap();
    assert!(builder.finish().wide_values().iter().copied().eq((0..200_000).map(Scalar::from)));
}

/// Allocates a set bit, a number and its square, and makes the square public.
struct Square(Option<Scalar>);

impl Circuit<Scalar> for Square {
    fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        AllocatedBit::alloc(&mut *cs, Some(true))?;
        let root = AllocatedNum::alloc(&mut *cs, || self.0.ok_or(SynthesisError::AssignmentMissing))?;
        root.square(&mut *cs)?.inputize(cs)
    }
}

#[test]
fn the_general_path_packs_bits_and_keeps_order() {
    let generated = generate(Square(Some(3.into()))).unwrap();
    assert_eq!(generated, witness(&[9], &[1, 3, 9], true));
    assert!(matches!(generated.value(0), Value::Bit(true)));
    assert_eq!(generated.wide_values().len(), 2);
}

#[test]
fn a_blank_circuit_has_no_witness() {
    assert!(matches!(generate(Square(None)), Err(SynthesisError::AssignmentMissing)));
}
