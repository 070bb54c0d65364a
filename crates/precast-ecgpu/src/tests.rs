//! Those that need a GPU are ignored unless asked for:
//! `cargo test -p precast-ecgpu --features kernels -- --ignored`.

use std::sync::Arc;

use blstrs::{G1Projective, G2Projective};
use precast_groth16::conformance::{self, Family, Fixture, RandomCircuit, RowSource};
use precast_groth16::{Backend, KeyClass, ProverError, ProvingKey, run};
use precast_srs::{MemorySrs, Query};

use crate::EcGpuBackend;
use crate::msm::{Curve, Cut};
use crate::ntt::{self, Operation};
use crate::workspace::Sizes;

fn cuts_stay_inside<C: Curve>(sizes: Sizes) {
    for points in [1, 2, 17, sizes.chunk / 3 + 1, sizes.chunk] {
        let wide = Cut::wide::<C>(points, sizes);
        assert!((256..256 + wide.width).contains(&(wide.windows * wide.width)), "{wide:?}");
        for cut in [wide, Cut::bits(points, sizes)] {
            let threads = cut.groups * cut.windows;
            assert!((1..=sizes.threads).contains(&threads), "{cut:?} in {sizes:?}");
            assert!(threads * ((1 << cut.width) - 1) * C::JACOBIAN_BYTES <= sizes.bucket_bytes(), "{cut:?}");
        }
    }
}

#[test]
fn multiexps_stay_inside_their_workspace() {
    for (points, multiprocessors) in [0, 3, 1000, 1 << 20].into_iter().flat_map(|p| [(p, 1), (p, 132)]) {
        cuts_stay_inside::<G1Projective>(Sizes::new(1, points, multiprocessors));
        cuts_stay_inside::<G2Projective>(Sizes::new(1, points, multiprocessors));
    }
}

#[test]
fn passes_cover_every_level_once() {
    for levels in 0..=30 {
        let reached =
            ntt::interpolate(0, 1 << levels).into_iter().fold(0, |next, operation| match operation {
                Operation::Pass { done, degree: degree @ 1..=8, .. } if done == next => done + degree,
                _ => panic!("{operation:?} after {next} levels"),
            });
        assert_eq!(reached, levels);
    }
}

#[test]
fn a_device_that_is_not_there_is_an_error() {
    assert!(matches!(EcGpuBackend::open(9999, None), Err(ProverError::Unavailable(_))));
}

/// Cuts a circuit of a few hundred rows into several chunks.
fn small(limit: Option<u64>) -> EcGpuBackend {
    let mut backend = EcGpuBackend::open(0, limit).unwrap();
    backend.most_chunk = 128;
    backend
}

#[test]
#[ignore = "needs a GPU and the feature `kernels`"]
fn conforms() {
    conformance::check_all(&mut small(None)).unwrap();
}

#[test]
#[ignore = "needs a GPU and the feature `kernels`"]
fn parameters_stream_and_give_way_inside_the_limit() {
    let fixture = Fixture::new(RandomCircuit::new(Family::Mixed, 300, 1)).unwrap();
    let key = fixture.key(RowSource::Pce).unwrap();
    let case = fixture.case(1, RowSource::Pce).unwrap();
    let Err(ProverError::DeviceTooSmall { needed, .. }) = small(Some(1)).load(&key, KeyClass::Shared) else {
        panic!("one byte was enough");
    };
    for spare in [0, 30_000] {
        let mut backend = small(Some(needed + spare));
        let ids = [(); 2].map(|()| backend.load(&key, KeyClass::Shared).unwrap());
        for id in ids {
            case.compare(&run(&mut backend, id, case.assignments()).unwrap()).unwrap();
        }
        let [first, second] = ids.map(|id| backend.resident_bytes(id));
        assert!(first == 0 && (spare / 2..=spare).contains(&second), "{first} and {second} of {spare}");
        assert!(backend.device().memory_peak <= needed + spare);
        assert!(matches!(backend.load(&key, KeyClass::Reserved), Err(ProverError::DeviceTooSmall { .. })));
    }
}

#[test]
#[ignore = "needs a GPU and the feature `kernels`"]
fn only_a_shared_keys_parameters_are_given_back_and_they_return() {
    let fixture = Fixture::new(RandomCircuit::new(Family::Mixed, 300, 1)).unwrap();
    let key = fixture.key(RowSource::Pce).unwrap();
    let case = fixture.case(1, RowSource::Pce).unwrap();
    let mut backend = small(None);
    let ids = [KeyClass::Shared, KeyClass::Reserved].map(|class| backend.load(&key, class).unwrap());
    for id in ids {
        while backend.warm(id).unwrap() {}
    }
    let warm = ids.map(|id| backend.resident_bytes(id));
    // To the backend, this is a neighbour that takes all that it is given.
    backend = backend.keeping_free(u64::MAX);
    backend.make_room().unwrap();
    assert_eq!(ids.map(|id| backend.resident_bytes(id)), [0, warm[1]]);
    case.compare(&run(&mut backend, ids[0], case.assignments()).unwrap()).unwrap();
    assert_eq!(backend.resident_bytes(ids[0]), 0);

    backend = backend.keeping_free(1);
    (0..100).for_each(|_| backend.make_room().unwrap());
    assert_eq!(ids.map(|id| backend.resident_bytes(id)), warm);
}

#[test]
#[ignore = "needs a GPU and the feature `kernels`"]
fn a_damaged_point_is_named() {
    let fixture = Fixture::new(RandomCircuit::new(Family::Mixed, 300, 1)).unwrap();
    let key = fixture.key(RowSource::Ready).unwrap();
    for (query, point, byte, bit) in [(Query::H, 200, 95, 1), (Query::L, 0, 0, 0x80), (Query::B2, 70, 100, 1)]
    {
        let mut srs = MemorySrs::copy_of(&**key.srs()).unwrap();
        srs.bytes_mut(query)[point * query.point_bytes() + byte] ^= bit;
        let damaged = ProvingKey::without_pce(key.shape().clone(), Arc::new(srs)).unwrap();
        let mut backend = small(None);
        let id = backend.load(&damaged, KeyClass::Shared).unwrap();
        let error = std::iter::repeat_with(|| backend.warm(id)).find(|more| !matches!(more, Ok(true)));
        let error = error.unwrap().unwrap_err().to_string();
        assert!(error.contains(&format!("{query:?} point {point} is not")), "{error}");
    }
}
