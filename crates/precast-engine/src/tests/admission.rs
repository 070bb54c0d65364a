//! The way in: draining by kind, floods, and the record of refusals.

use std::time::Duration;

use precast_filecoin::Kind::{PoRep, Snap, WindowPost, WinningPost};

use super::toy::{request, tricky};
use super::{HANG, Rig, assert_error};
use crate::{Config, EngineError, Readiness};

#[test]
fn both_posts_are_admitted_while_sealing_drains() {
    let rig = Rig::new(1);
    let held = tricky("slow verify", request(PoRep, 1, 1));
    let job = rig.submit(&held);
    rig.engine.drain_sealing();
    assert_eq!(rig.engine.health().readiness, Readiness::Draining);
    for kind in [PoRep, Snap] {
        assert_error!(rig.fail(&request(kind, 2, 1)), Unavailable, "no new sealing work");
    }
    for kind in [WindowPost, WinningPost] {
        rig.prove(&request(kind, 3, 1));
    }
    assert!(!rig.engine.wait_sealing_idle(Duration::ZERO));
    rig.toy.gate.open();
    assert!(rig.engine.wait_sealing_idle(HANG));
    rig.expect_proof(&job, &held);

    rig.engine.drain();
    rig.engine.drain_sealing();
    assert_error!(rig.fail(&request(WinningPost, 4, 1)), Unavailable, "no new work");
}

#[test]
fn no_post_waits_for_admission_behind_a_thousand_sealing_requests() {
    let rig = &Rig::with(Config { threads: 2, ..Config::default() }, 1);
    std::thread::scope(|scope| {
        for sector in 0..1000 {
            scope.spawn(move || drop(rig.submit(&tricky("slow parse", request(PoRep, sector, 1)))));
        }
        rig.until(|status| status.memory_used == 1000 * "slow parse".len() as u64);
        for kind in [WinningPost, WindowPost] {
            rig.prove(&request(kind, 1, 1));
        }
        rig.toy.gate.open();
    });
}

#[test]
fn refusals_count_as_failed_wherever_they_were_made_and_busy_ones_apart() {
    let rig = Rig::with(Config { max_queue_jobs: 0, ..Config::default() }, 1);
    assert_error!(rig.fail(&tricky("malformed", request(WinningPost, 1, 1))), BadInput, "malformed");
    assert_error!(rig.fail(&request(PoRep, 1, 1)), Busy, "limit");
    rig.engine.report_refusal("", None, &EngineError::BadInput("the message is cut short".into()));
    let status = rig.engine.status();
    assert_eq!((status.failed, status.refused_as_busy), (2, 1));
    assert_eq!(status.kinds.iter().map(|kind| kind.failed).collect::<Vec<_>>(), [0, 0, 0, 1]);
    assert_eq!(*rig.seen.refusals.lock().unwrap(), [Some(WinningPost), Some(PoRep), None]);
}
