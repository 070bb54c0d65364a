//! Whole witnesses against the general path's, and damaged vanilla proofs.

use precast_witness::{Witness, generate};

use crate::claim::StockCircuit;
use crate::claim::porep::PoRep;
use crate::claim::post::Post;
use crate::claim::snap::Snap;
use crate::claim::wire::{Node, Opening};
use crate::tree::with_tree;
use crate::{CircuitId, Kind, Request, RequestError, SectorSize, Statement, fast, sample};

fn request(kind: Kind, size: SectorSize, seed: u64) -> Request {
    sample(CircuitId::new(kind, size), seed).unwrap()
}

#[track_caller]
fn assert_equal(statement: &Statement, k: usize) {
    let fast = statement.witness(k).unwrap();
    assert_eq!(fast.first_difference(&statement.general_witness(k).unwrap()), None, "{statement:?}");
    assert_eq!(fast.inputs()[1..], statement.public_inputs(k), "{statement:?}");
}

#[track_caller]
fn assert_claim_equal(claim: &(impl StockCircuit + fast::FastWitness), k: usize) -> Witness {
    let size = claim.circuit_id().size();
    let fast = claim.witness(k).unwrap();
    let general = with_tree!(size, T => generate(claim.circuit::<T>(k)));
    assert_eq!(fast.first_difference(&general.unwrap()), None, "{size}");
    fast
}

#[test]
fn every_kind_at_2_kib() {
    for kind in Kind::ALL {
        for seed in 0..3 {
            assert_equal(&Statement::new(&request(kind, SectorSize::KiB2, seed)).unwrap(), 0);
        }
    }
}

#[test]
fn one_porep_challenge_of_every_size() {
    for size in SectorSize::ALL {
        let mut porep = PoRep::decode(&request(Kind::PoRep, size, 4)).unwrap();
        porep.partitions[0].truncate(1);
        let witness = assert_claim_equal(&porep, 0);
        if size.is_production() {
            assert!(18 * witness.size_in_bytes() < 100_000_000, "bits are stored as bits");
        }
    }
}

#[test]
fn snap_partitions_of_every_size() {
    for size in &SectorSize::ALL[1..] {
        let mut snap = Snap::decode(&request(Kind::Snap, *size, 5)).unwrap();
        let k = snap.partitions.len() - 2;
        // The challenges depend on how many digests they take, so only the first partition can be cut short.
        let (k, challenges) =
            if *size == SectorSize::MiB8 { (k, snap.params.challenge_count) } else { (0, 1) };
        snap.params.challenge_count = challenges;
        snap.partitions[k].challenges.0.truncate(challenges);
        assert_claim_equal(&snap, k);
    }
}

#[test]
fn winning_post_of_every_size() {
    for size in SectorSize::ALL {
        assert_equal(&Statement::new(&request(Kind::WinningPost, size, 6)).unwrap(), 0);
    }
}

/// A WindowPoSt cut down to `slots` sectors, of which `sectors` are real. Their ten paths each come from a
/// WinningPoSt, which is far cheaper to sample; a witness does not care how leaves were challenged.
fn window_post(size: SectorSize, sectors: u64, slots: usize) -> Post {
    let mut request = request(Kind::WinningPost, size, 0);
    let proof = |seed| self::request(Kind::WinningPost, size, seed).vanilla_proofs.remove(0);
    request.vanilla_proofs = (0..sectors).map(proof).collect();
    request.registered_proof = CircuitId::new(Kind::WindowPost, size).registered_proof();
    let mut post = Post::decode(Kind::WindowPost, &request).unwrap();
    post.sectors.iter_mut().for_each(|sector| sector.openings.paths.0.truncate(10));
    post.params.sector_count = slots;
    post
}

#[test]
fn short_window_posts_of_every_size() {
    for size in SectorSize::ALL {
        let post = window_post(size, 2, 5);
        let witness = assert_claim_equal(&post, 0);
        let outline = fast::outline::outline(&post).unwrap();
        assert_eq!(outline.complete().first_difference(&witness), None, "the outline at {size}");
        assert_eq!(outline.equal_last_blocks(11, witness.aux_len() / 5), 4);
    }
}

#[test]
fn window_post_is_the_same_on_any_number_of_threads() {
    let post = window_post(SectorSize::GiB32, 9, 12);
    let expected = assert_claim_equal(&post, 0);
    for threads in [1, 2, 7] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let witness = pool.install(|| fast::post::witness(&post)).unwrap();
        assert_eq!(witness.first_difference(&expected), None, "{threads} threads");
    }
}

fn other(node: &mut Node) {
    node.0[0] ^= 1;
}

/// Ways to damage a Merkle path that every circuit notices.
const DAMAGE: [fn(&mut Opening); 7] = [
    |path| path.levels.clear(),
    |path| _ = path.levels.pop(),
    |path| path.levels.push(path.levels[0].clone()),
    |path| _ = path.levels[1].hashes.0.pop(),
    |path| path.levels[1].index = usize::MAX,
    |path| other(&mut path.levels[0].hashes.0[0]),
    |path| other(&mut path.levels.last_mut().unwrap().hashes.0[0]),
];

#[track_caller]
fn assert_refused(result: Result<Witness, RequestError>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn a_damaged_porep_is_an_error() {
    let request = request(Kind::PoRep, SectorSize::KiB2, 7);
    let refused = |words, damage: &dyn Fn(&mut PoRep)| {
        let mut porep = PoRep::decode(&request).unwrap();
        damage(&mut porep);
        assert_refused(fast::porep::witness(&porep, 0), words);
    };
    for damage in DAMAGE {
        refused("challenge 0", &|porep| damage(&mut porep.partitions[0][0].data));
        refused("challenge 1", &|porep| damage(&mut porep.partitions[0][1].replica));
        refused("challenge 0", &|porep| damage(&mut porep.partitions[0][0].columns.c_x.opening));
        refused("challenge 1", &|porep| damage(&mut porep.partitions[0][1].columns.exp_parents.0[7].opening));
    }
    refused("no challenge", &|porep| porep.partitions[0].clear());
    refused("comm_r", &|porep| other(&mut porep.comm_r));
    refused("comm_d", &|porep| other(&mut porep.comm_d));
    refused("encoded data", &|porep| other(&mut porep.replica_id));
    refused("0 labeling proofs", &|porep| porep.partitions[0][0].labelings.0.clear());
    refused("0 DRG parents", &|porep| porep.partitions[0][0].columns.drg_parents.0.clear());
    refused("7 expander parents", &|porep| porep.partitions[0][0].columns.exp_parents.0.truncate(7));
    refused("1 layers", &|porep| porep.partitions[0][0].columns.drg_parents.0[2].column.rows.0.truncate(1));
}

#[test]
fn a_damaged_snap_is_an_error() {
    let request = request(Kind::Snap, SectorSize::MiB8, 8);
    let refused = |words, damage: &dyn Fn(&mut Snap)| {
        let mut snap = Snap::decode(&request).unwrap();
        damage(&mut snap);
        assert_refused(fast::snap::witness(&snap, 1), words);
    };
    for damage in DAMAGE {
        refused("challenge 0", &|snap| damage(&mut snap.partitions[1].challenges.0[0].r_old));
        refused("challenge 4", &|snap| damage(&mut snap.partitions[1].challenges.0[4].d_new));
        refused("challenge 9", &|snap| damage(&mut snap.partitions[1].challenges.0[9].r_new));
    }
    refused("0 challenges", &|snap| snap.partitions[1].challenges.0.clear());
    refused("3 apex leaves", &|snap| snap.partitions[1].apex_leaves.0.truncate(3));
    refused("comm_d_new", &|snap| snap.partitions.swap(0, 1));
    refused("comm_r_old", &|snap| other(&mut snap.comm_r_old));
    refused("comm_r_new", &|snap| other(&mut snap.comm_r_new));
    refused("does not encode", &|snap| other(&mut snap.partitions[1].challenges.0[2].r_new.leaf));
}

#[test]
fn a_damaged_post_is_an_error_that_names_the_sector() {
    let refused = |words, damage: &dyn Fn(&mut Post)| {
        let mut post = window_post(SectorSize::KiB2, 2, 3);
        damage(&mut post);
        assert_refused(fast::post::witness(&post), words);
    };
    for damage in DAMAGE {
        refused("vanilla proof 0 (sector 1)", &|post| damage(&mut post.sectors[0].openings.paths.0[9]));
        refused("vanilla proof 1 (sector 2)", &|post| damage(&mut post.sectors[1].openings.paths.0[0]));
    }
    refused("comm_r", &|post| other(&mut post.sectors[0].comm_r));
    refused("9 challenges", &|post| post.sectors[0].openings.paths.0.truncate(9));

    let mut winning =
        Post::decode(Kind::WinningPost, &request(Kind::WinningPost, SectorSize::KiB2, 9)).unwrap();
    winning.sectors[0].openings.paths.0.pop();
    assert_refused(fast::post::witness(&winning), "65 challenges");
}
