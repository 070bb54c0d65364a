//! Lagrange keys of version 2: with a centre, with folded variables and with tail sums.

use std::sync::Arc;

use precast_srs::MemorySrs;
use precast_witness::Bitmap;

use super::Failure;
use super::blocks::BlockCircuit;
use crate::{
    Assignment, Backend, CpuBackend, CpuFixedBase, DevelopmentSrs, KeyClass, LagrangeHints, ProvingKey, Sums,
    Tail, run,
};

/// Enough for three rows of tail sums, the last of two blocks.
const BLOCKS: usize = 2 * Tail::STRIDE + 2;

/// Proves full and short witnesses of a circuit of equal blocks, with a key for each hint and with one for all.
/// The reference is the CPU backend without a key.
pub fn check_lagrange_layouts(backend: &mut dyn Backend) -> Result<(), Failure> {
    let circuit = |distinct| BlockCircuit { blocks: BLOCKS, distinct };
    let pce = Arc::new(circuit(1).record()?);
    let trapdoor = DevelopmentSrs::new(&pce, [7; 32], Arc::new(CpuFixedBase::new()))?;
    let plain = ProvingKey::new(pce.clone(), Arc::new(MemorySrs::copy_of(&trapdoor)?))?;
    let mut witnesses = Vec::new();
    for distinct in [BLOCKS, 1, Tail::STRIDE + 1, Tail::STRIDE + 2] {
        witnesses.push(Assignment::new(precast_witness::generate(circuit(distinct))?));
    }
    let expected = sums(&mut CpuBackend::new(), &plain, witnesses.clone())?;

    let all = every_hint(pce.shape().aux(), BLOCKS);
    let none = LagrangeHints::default;
    // Each case has batches of witnesses. Those of one batch may have tails of different lengths.
    let cases: [(_, _, &[&[usize]]); 4] = [
        ("a centre", LagrangeHints { centre: all.centre.clone(), ..none() }, &[&[0, 1]]),
        ("folded variables", LagrangeHints { fold_linear: true, ..none() }, &[&[0, 1]]),
        ("tail sums", LagrangeHints { blocks: all.blocks, ..none() }, &[&[2]]),
        ("every hint", all, &[&[0], &[1], &[3], &[1, 2]]),
    ];
    let fixed = |sums: &Sums| (sums.h + sums.l, sums.a, sums.b1, sums.b2);
    for (name, hints, batches) in cases {
        let stored = MemorySrs::copy_of(&*trapdoor.lagrange_key_with(&hints)?)?;
        let key = plain.clone().with_lagrange(Arc::new(stored))?;
        for batch in batches {
            let found = sums(backend, &key, batch.iter().map(|&i| witnesses[i].clone()).collect())?;
            if !found.iter().map(fixed).eq(batch.iter().map(|&i| fixed(&expected[i]))) {
                return Err(Failure(format!(
                    "a Lagrange key with {name}: witnesses {batch:?} have wrong sums"
                )));
            }
        }
    }
    Ok(())
}

/// The centre is arbitrary, so it falls on set bits, clear bits and wide values alike.
pub(crate) fn every_hint(aux: usize, blocks: usize) -> LagrangeHints {
    let mut centre = Bitmap::zeros(aux);
    (0..aux / 2).step_by(3).for_each(|variable| centre.set(variable));
    LagrangeHints { centre: Some(centre), fold_linear: true, blocks: Some(blocks) }
}

fn sums(backend: &mut dyn Backend, key: &ProvingKey, batch: Vec<Assignment>) -> Result<Vec<Sums>, Failure> {
    let id = backend.load(key, KeyClass::Shared)?;
    let outcome = run(backend, id, batch);
    backend.unload(id);
    Ok(outcome?.sums)
}
