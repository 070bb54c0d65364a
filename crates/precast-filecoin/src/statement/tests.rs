//! Statements from sectors that the stock crates really sealed, and what damage to them is told as.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use filecoin_proofs::{SectorShapeBase, SectorShapeSub8};
use filecoin_proofs_api::seal::get_seal_inputs;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::*;
use crate::claim::{post, wire};
use crate::registry::UPDATE;
use crate::sample;
use crate::stock::public::PostValues;
use crate::stock::{Sector, window_post};

pub(super) static SECTORS: LazyLock<[Sector; 2]> =
    LazyLock::new(|| [7, 9].map(|number| Sector::seal(5, number).unwrap()));

fn porep() -> Request {
    SECTORS[0].porep(1).unwrap()
}

fn snap() -> Request {
    SECTORS[0].update(1).unwrap()
}

fn window(registered_proof: u64, sectors: usize, partition: u16) -> Request {
    window_post(registered_proof, &[&SECTORS[0], &SECTORS[1]][..sectors], partition, 1).unwrap()
}

fn winning() -> Request {
    SECTORS[0].winning_post(1).unwrap()
}

fn sampled(circuit: &str) -> Request {
    sample(circuit.parse().unwrap(), 1).unwrap()
}

#[track_caller]
fn assert_refused(request: &Request, change: impl FnOnce(&mut Request), cause: &str) {
    let mut request = request.clone();
    change(&mut request);
    let message = Statement::new(&request).unwrap_err().to_string();
    assert!(message.contains(cause) && !message.contains('\n'), "{message}");
}

/// Changes the JSON inside a C1 file. It is written back with sorted keys, as Go writes it.
fn edit_c1(request: &mut Request, change: impl FnOnce(&mut Value)) {
    let mut file: Value = serde_json::from_slice(&request.vanilla_proof).unwrap();
    let output = BASE64_STANDARD.decode(file["Phase1Out"].as_str().unwrap()).unwrap();
    let mut output: Value = serde_json::from_slice(&output).unwrap();
    change(&mut output);
    file["Phase1Out"] = BASE64_STANDARD.encode(output.to_string()).into();
    request.vanilla_proof = file.to_string().into_bytes();
}

#[test]
fn pce_rows_equal_direct_rows_for_every_kind() {
    for request in [porep(), snap(), window(10, 2, 0), window(5, 1, 3), winning()] {
        let statement = Statement::new(&request).unwrap();
        let circuit = statement.circuit();
        assert_eq!((request.circuit(), statement.partitions()), (Ok(circuit), 1));
        let (pce, direct) = rayon::join(|| circuit.record().unwrap(), || statement.synthesize(0).unwrap());
        let (shape, witness, rows) = direct;
        assert!(**pce.shape() == shape && pce.rows(&witness) == rows, "{circuit}");
        assert_eq!(pce.first_unsatisfied(&witness), None, "{circuit}");
        assert_eq!(witness.inputs()[1..], statement.public_inputs(0), "{circuit}");

        let packed = statement.witness(0).unwrap();
        assert_eq!(packed, witness, "{circuit}");
        assert!(packed.size_in_bytes() as u64 <= circuit.witness_bytes(), "{circuit}");
        assert!(shape.rows() as u64 * 96 <= circuit.synthesis_bytes(), "{circuit}");
    }
}

#[test]
fn window_post_is_the_same_on_any_number_of_threads() {
    let request = window(10, 2, 0);
    let on = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let statement = Statement::new(&request).unwrap();
            let witnesses = [statement.witness(0).unwrap(), statement.general_witness(0).unwrap()];
            (statement.circuit().record().unwrap(), witnesses, statement.synthesize(0).unwrap())
        })
    };
    let one = on(1);
    assert_eq!(one.1[1].inputs().len(), 23, "no stray constant among the inputs");
    assert!(one == on(2) && one == on(7));
}

#[test]
fn porep_inputs_are_the_chains_for_every_version() {
    for (number, partitions) in [(0, 1), (5, 1), (10, 1), (15, 13)] {
        let request = Sector::seal(number, 3).unwrap().porep(2).unwrap();
        let statement = Statement::new(&request).unwrap();
        assert_eq!((statement.partitions(), statement.is_aggregated()), (partitions, number == 15));
        let PoRep { proof, comm_r, comm_d, prover_id, ticket, seed, .. } = PoRep::decode(&request).unwrap();
        let stock =
            get_seal_inputs(proof, comm_r.0, comm_d.0, prover_id.unwrap(), 3.into(), ticket, seed).unwrap();
        assert_eq!((0..partitions).map(|k| statement.public_inputs(k)).collect::<Vec<_>>(), stock);
        assert_eq!(statement.witness(partitions - 1).unwrap().inputs()[1..], stock[partitions - 1]);
    }
}

#[test]
fn window_inputs_are_the_stock_ones_in_any_partition() {
    for (number, sectors, partition) in [(5, 2, 0), (5, 2, 3), (5, 1, 1), (10, 2, 0), (10, 1, 9)] {
        let request = window(number, sectors, partition);
        let stock = PostValues::of(&Post::decode(Kind::WindowPost, &request).unwrap())
            .placed_inputs::<SectorShapeBase>();
        assert_eq!(Statement::new(&request).unwrap().public_inputs(0), stock.unwrap());
    }
    assert_refused(&window(5, 2, 3), |r| r.partition_index = 0, "place in the partition");
    assert_refused(&window(5, 2, 3), |r| r.partition_index = u32::MAX, "place in the partition");
    Statement::new(&Request { partition_index: u32::MAX, ..window(10, 2, 0) }).unwrap();
}

#[test]
fn sectors_are_proved_in_the_chains_order() {
    for number in [5, 10] {
        let sorted = window(number, 2, 0);
        let mut reversed = sorted.clone();
        reversed.vanilla_proofs.reverse();
        let witness = |request| Statement::new(request).unwrap().witness(0).unwrap();
        assert_eq!(witness(&reversed), witness(&sorted));
    }
}

#[test]
fn snap_has_its_own_partition_count() {
    let request = Request { sector_size: 0, ..sampled("snap-8m") };
    let statement = Statement::new(&request).unwrap();
    assert_eq!((statement.partitions(), UPDATE[1].partitions()), (4, 1));
    assert_ne!(statement.public_inputs(0), statement.public_inputs(3));
    assert_refused(&request, |r| r.vanilla_proofs.truncate(3), "has 4 partitions");
    assert_refused(&request, |r| r.vanilla_proofs.swap(1, 2), "partition 1: challenge 0");
}

#[test]
fn the_production_tree_shapes_satisfy_their_circuits() {
    for name in ["winning-32g", "winning-64g"] {
        let statement = Statement::new(&sampled(name)).unwrap();
        let witness = statement.general_witness(0).unwrap();
        assert_eq!(statement.circuit().record().unwrap().first_unsatisfied(&witness), None, "{name}");
        assert_eq!(witness.inputs()[1..], statement.public_inputs(0), "{name}");
    }
}

#[test]
fn c1_files_are_read_as_curio_and_cuzk_bench_send_them() {
    let request = porep();
    let mut loose = Request { registered_proof: 0, sector_size: 0, sector_number: 0, ..request.clone() };
    edit_c1(&mut loose, |_| {});
    let inputs = |request| Statement::new(request).unwrap().public_inputs(0);
    assert_eq!(inputs(&loose), inputs(&request));
}

#[test]
fn mislabelled_requests_name_the_field() {
    let porep = porep();
    let snap = snap();
    let window = window(10, 2, 0);
    assert_refused(&porep, |r| r.proof_kind = None, "proof_kind is not set");
    assert_refused(&porep, |r| r.registered_proof = 8, "registered_proof is 8, but the C1 output is of 5");
    assert_refused(&porep, |r| r.sector_size = 32 << 30, "sector_size is 34359738368");
    assert_refused(&porep, |r| r.sector_number = 8, "SectorNum is 7");
    assert_refused(&porep, |r| r.miner_id = 1001, "not sealed by miner 1001");
    assert_refused(&porep, |r| r.proof_kind = Some(Kind::WindowPost), "vanilla_proofs is empty");
    assert_refused(&porep, |r| r.vanilla_proof.truncate(999), "the C1 file: the JSON is truncated");
    assert_refused(&snap, |r| r.proof_kind = Some(Kind::PoRep), "vanilla_proof is empty");
    assert_refused(&snap, |r| r.proof_kind = Some(Kind::WinningPost), "not a WinningPoSt proof");
    assert_refused(&snap, |r| r.comm_r_old[0] ^= 1, "does not open to comm_r_old");
    assert_refused(&snap, |r| r.comm_r_new[0] ^= 1, "does not open to comm_r_new");
    assert_refused(&snap, |r| r.comm_d_new.clear(), "comm_d_new has 0 bytes, not 32");
    assert_refused(&window, |r| r.registered_proof = 0, "not a WindowPoSt proof: those are 5 to 14");
    assert_refused(
        &window,
        |r| (r.registered_proof, r.sector_size) = (13, 0),
        "2 levels where a 32 GiB sector has 10",
    );
    assert_refused(&window, |r| r.randomness[31] = 0xff, "randomness is not a field element");
    for top_bits in [0x40, 0x80, 0xc0] {
        // With the other bits of its last byte clear, the first of these is still a field element.
        assert_refused(&window, |r| r.randomness[31] = top_bits, "clear its top two bits");
    }
    assert_refused(&window, |r| r.randomness[0] ^= 1, "made for another randomness");
}

#[test]
fn damaged_post_proofs_name_the_sector() {
    let window = window(10, 2, 0);
    assert_refused(&window, |r| r.vanilla_proofs.clear(), "vanilla_proofs is empty");
    assert_refused(&window, |r| r.vanilla_proofs.push(vec![]), "wpost-2k holds at most 2");
    assert_refused(&window, |r| r.vanilla_proofs[1].truncate(500), "vanilla proof 1 is truncated");
    assert_refused(&window, |r| r.vanilla_proofs[1][8] ^= 1, "1 (sector 9): it does not open to its comm_r");
    let wrong_comm_c = |r: &mut Request| *r.vanilla_proofs[1].iter_mut().nth_back(63).unwrap() ^= 1;
    assert_refused(&window, wrong_comm_c, "(sector 9): it does not open to its comm_r: the sector's cache");
    // The count of the sector's paths.
    assert_refused(&window, |r| r.vanilla_proofs[0][48..56].fill(0xff), "vanilla proof 0 is");
    // A sibling in the last of the 66 paths, where the stock check looks only at the first.
    let last_sibling = |r: &mut Request| *r.vanilla_proofs[0].iter_mut().nth_back(64 + 8 + 31).unwrap() ^= 1;
    assert_refused(&winning(), last_sibling, "(sector 7): the Merkle path of challenge 65");
}

/// A byte of a sibling in the first path of a PoSt's vanilla proof.
const SIBLING: usize = 200;

#[test]
fn every_bad_sector_is_listed_and_no_other() {
    let two = sampled("wpost-2k");
    let bad_sectors = |change: &dyn Fn(&mut Request)| {
        let mut request = two.clone();
        change(&mut request);
        Statement::new(&request).unwrap_err().bad_sectors().to_vec()
    };
    let damages: [fn(&mut Vec<u8>); 5] = [
        |proof| proof[SIBLING] ^= 1,
        |proof| proof[8] ^= 1,
        |proof| proof[8..40].fill(0xff),
        |proof| proof.truncate(500),
        |proof| proof[40] = 0,
    ];
    for first in damages {
        assert_eq!(bad_sectors(&|r| first(&mut r.vanilla_proofs[1])), [3]);
        for second in damages {
            let both = |r: &mut Request| {
                first(&mut r.vanilla_proofs[0]);
                second(&mut r.vanilla_proofs[1]);
                r.vanilla_proofs.reverse();
            };
            assert_eq!(bad_sectors(&both), [2, 3]);
            assert_refused(&two, both, "2 sectors are bad: 2, 3 |");
        }
    }
    let stale = sample(two.circuit().unwrap(), 8).unwrap().vanilla_proofs;
    assert_eq!(bad_sectors(&|r| r.vanilla_proofs[0] = stale[0].clone()), [9]);

    let mistakes: [fn(&mut Request); 4] = [
        |r| r.randomness[0] ^= 1,
        |r| r.randomness[31] = 0x40,
        |r| r.registered_proof = 13,
        |r| r.vanilla_proofs[0] = vec![7; 100],
    ];
    for mistake in mistakes {
        let unlabelled = |r: &mut Request| {
            r.sector_size = 0;
            mistake(r);
        };
        assert_eq!(bad_sectors(&unlabelled), [0; 0], "the request is at fault");
    }
}

#[test]
fn a_repeated_sector_counts_once() {
    let once = window(10, 1, 0);
    let twice = Request { vanilla_proofs: vec![once.vanilla_proofs[0].clone(); 2], ..once.clone() };
    let witness = |request| Statement::new(request).unwrap().witness(0).unwrap();
    assert_eq!(witness(&twice), witness(&once));
    assert_refused(&twice, |r| r.vanilla_proofs[1][8] ^= 1, "sector 7: vanilla proofs 0 and 1 differ");
}

#[test]
fn a_large_window_post_is_hashed_by_diagnose() {
    // The paths of a 2,349-sector sample take too long to make, so these have the right shape only.
    let randomness = [0; 32];
    let params = post::public_params(13);
    let comm_r = wire::Node::comm_r(wire::Node([0; 32]), wire::Node([0; 32]));
    let sector = |id: u64| {
        let mut bytes = bincode::serialize(&(id, comm_r.0, 1u64, 10u64)).unwrap();
        for n in 0..10 {
            let randomness: filecoin_hashers::poseidon::PoseidonDomain = randomness.into();
            let leaf = storage_proofs_post::fallback::generate_leaf_challenge(&params, randomness, id, n);
            let path: Vec<_> = (0..10).map(|level| (vec![[0u8; 32]; 7], (leaf >> (3 * level)) & 7)).collect();
            bytes.extend(bincode::serialize(&(0u32, [[0u8; 32]; 2], path)).unwrap());
        }
        [bytes, vec![0; 64]].concat()
    };
    let request = Request {
        proof_kind: Some(Kind::WindowPost),
        registered_proof: 13,
        randomness: randomness.into(),
        vanilla_proofs: (100..357).map(sector).collect(),
        ..Request::default()
    };
    let statement = Statement::new(&request).unwrap();
    let error = statement.witness(0).unwrap_err();
    assert_eq!(statement.diagnose(), Err(error.clone()));
    assert_eq!(error.bad_sectors(), Vec::from_iter(100..357));
    let cause = "vanilla proof 0 (sector 100): the Merkle path of challenge 0";
    assert!(error.to_string().contains(&format!("355, 356 | {cause}")), "{error}");
    assert_refused(&request, |r| r.vanilla_proofs.truncate(256), cause);
    // One sector that fails on arrival has the others hashed at once.
    assert_refused(&request, |r| r.vanilla_proofs[9][8] ^= 1, "257 sectors are bad");
}

/// Asserts that `parse` and `diagnose` together refuse what `new` does, and that no witness panics in between.
/// Returns whether the fault was left to `diagnose`.
#[track_caller]
fn is_found_late(request: &Request) -> bool {
    let expected = Statement::new(request).unwrap_err();
    let statement = match Statement::parse(request) {
        Ok(statement) => statement,
        Err(error) => {
            assert_eq!(error, expected);
            return false;
        }
    };
    // A witness leaves out the few values of a vanilla proof that the circuit derives by itself.
    if let Err(error) = statement.witness(0) {
        assert_eq!(error, expected);
    }
    assert!(!statement.public_inputs(0).is_empty());
    assert_eq!(statement.general_witness(0).unwrap_err(), expected);
    assert_eq!(statement.diagnose(), Err(expected));
    true
}

#[test]
fn damaged_c1_outputs_name_the_place() {
    let porep = porep();
    let flip: fn(&mut Value) = |byte| *byte = json!(byte.as_u64().unwrap() ^ 1);
    let pop: fn(&mut Value) = |list| _ = list.as_array_mut().unwrap().pop();
    let huge: fn(&mut Value) = |number| *number = json!(255);
    let mut found_late = Vec::new();
    for (pointer, change, cause) in [
        ("/seed/0", flip, "made for another seed"),
        ("/seed", |seed| *seed = json!(vec![0; 32]), "seed is all zeros"),
        ("/ticket/0", flip, "its replica_id differs"),
        ("/comm_r/0", flip, "sector 7: partition 0: it does not open to comm_r"),
        ("/comm_r/31", huge, "comm_r is not a field element"),
        ("/vanilla_proofs/StackedDrg2KiBV1", pop, "has 0 partitions"),
        ("/vanilla_proofs/StackedDrg2KiBV1/0", pop, "it answers 1 challenges"),
        ("@/comm_d_proofs/data/Single/leaf/0", flip, "challenge 1: data: the Merkle path does not hash"),
        ("@/comm_d_proofs/data/Single/path/path/1/hashes/0/0", flip, "does not hash to its root"),
        ("@/comm_d_proofs/data/Single/leaf/31", huge, "challenge 1: a value is not a field element"),
        ("@/comm_r_last_proof/data/Single/path/path", pop, "replica: the Merkle path has 1 levels"),
        ("@/comm_r_last_proof/data/Single/path/path/0/hashes", pop, "6 siblings"),
        ("@/comm_r_last_proof/data/Single/path/path/0/index", huge, "index 255"),
        ("@/replica_column_proofs/drg_parents", pop, "5 and 8 parents"),
        ("@/replica_column_proofs/exp_parents/7/column/rows", pop, "it has 1 layers, not 2"),
        ("@/replica_column_proofs/exp_parents/7/column/rows/1/0", flip, "do not hash to its leaf"),
        ("@/labeling_proofs", pop, "1 labeling proofs"),
        ("@/labeling_proofs/0/node", flip, "the label of layer 1"),
        ("@/encoding_proof/parents/36/0", flip, "the label of layer 2"),
    ] {
        let pointer = pointer.replace('@', "/vanilla_proofs/StackedDrg2KiBV1/0/1");
        let mut damaged = porep.clone();
        edit_c1(&mut damaged, |output| change(output.pointer_mut(&pointer).unwrap()));
        assert_refused(&damaged, |_| {}, cause);
        found_late.extend(is_found_late(&damaged).then_some(cause));
    }
    assert_eq!(found_late, ["does not hash to its root", "do not hash to its leaf"]);
}

#[test]
fn a_parsed_snap_fails_as_a_checked_one_does() {
    let snap = sampled("snap-2k");
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    let damage = |_| {
        let mut damaged = snap.clone();
        let proof = &mut damaged.vanilla_proofs[0];
        let at = rng.gen_range(0..proof.len());
        proof[at] ^= 1;
        damaged
    };
    let found_late = (0..24).map(damage).filter(is_found_late).count();
    assert!((1..24).contains(&found_late), "{found_late}");
}

#[test]
fn no_changed_byte_is_accepted_or_panics() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    for request in [snap(), window(5, 2, 0), winning()] {
        for round in 0..150 {
            let change = |request: &mut Request| {
                let proof = &mut request.vanilla_proofs[0];
                // Half of the changes go to the counts and tags at the start.
                let at = rng.gen_range(0..if round % 2 == 0 { 400 } else { proof.len() });
                proof[at] ^= 1 << rng.gen_range(0..8);
            };
            assert_refused(&request, change, "");
        }
    }
}

#[test]
fn a_real_32_gib_vanilla_proof_satisfies_its_sector() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/data/window-32g.vproof");
    let Ok(proof) = std::fs::read(path) else {
        return eprintln!("skipped: this extra test needs ../shared/data/window-32g.vproof");
    };
    let request = Request {
        proof_kind: Some(Kind::WindowPost),
        registered_proof: 8,
        miner_id: 1000,
        randomness: vec![0; 32],
        vanilla_proofs: vec![proof],
        ..Request::default()
    };
    let statement = Statement::new(&request).unwrap();
    let claim = Post::decode(Kind::WindowPost, &request).unwrap();
    let inputs = statement.public_inputs(0);
    assert_eq!(inputs, PostValues::of(&claim).placed_inputs::<SectorShapeSub8>().unwrap());

    let (public, proof) = claim.vanilla::<SectorShapeSub8>();
    let sector =
        storage_proofs_post::fallback::Sector::<SectorShapeSub8>::circuit(&public[0], &proof.sectors[0]);
    let sector = sector.unwrap();
    let witness = precast_witness::generate(&sector).unwrap();
    assert_eq!(precast_pce::record(&sector).unwrap().first_unsatisfied(&witness), None);
    assert_eq!(witness.inputs()[1..], inputs[..11]);
}
