//! The derivation, against the closed form that the trapdoor gives, and under every kind of interruption.

mod check;
mod layouts;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use blstrs::{G1Projective, Scalar};
use precast_srs::{MemorySrs, Query, Srs};

use crate::conformance::{Family, Fixture, RandomCircuit, RowSource};
use crate::*;

fn fixture(family: Family, rows: usize) -> Fixture {
    Fixture::new(RandomCircuit::new(family, rows, 1)).unwrap()
}

fn open(fixture: &Fixture, folder: &Path) -> Result<Derivation, ProverError> {
    Derivation::open(&fixture.key(RowSource::Pce).unwrap(), &fixture.lagrange_hints(), folder)
}

/// Derives what is left of the fixture's Lagrange key, which must be the trapdoor's.
fn derive(fixture: &Fixture, folder: &Path, arithmetic: &dyn PointArithmetic) -> Result<(), ProverError> {
    let derivation = open(fixture, folder)?;
    let done = Mutex::new(derivation.progress());
    let derived = derivation.finish(arithmetic, &|now, all| {
        assert_eq!(std::mem::replace(&mut *done.lock().unwrap(), (now, all)), (now - 1, all));
    })?;
    let (done, all) = done.into_inner().unwrap();
    assert_eq!(done, all);
    assert_equal(&*derived, fixture)
}

fn assert_equal(derived: &dyn Srs, fixture: &Fixture) -> Result<(), ProverError> {
    let mut found = MemorySrs::copy_of(derived)?;
    let mut expected = fixture.lagrange_points().unwrap();
    for query in Query::ALL {
        assert!(found.bytes_mut(query) == expected.bytes_mut(query), "{query:?}");
    }
    Ok(())
}

fn finished(fixture: &Fixture, folder: &Path) -> u64 {
    open(fixture, folder).unwrap().progress().0
}

/// The CPU, until it has been called so often.
struct Failing(AtomicUsize);

impl Failing {
    fn after(calls: usize) -> Self {
        Self(calls.into())
    }

    fn cpu(&self) -> Result<&'static CpuPointArithmetic, ProverError> {
        let left = self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1));
        left.map(|_| &CpuPointArithmetic).map_err(|_| ProverError::Unavailable("gone".into()))
    }
}

impl PointArithmetic for Failing {
    fn g1_vector(&self, len: usize) -> Result<Box<dyn PointVector + '_>, ProverError> {
        self.cpu()?.g1_vector(len)
    }

    fn g2_sums(&self, len: usize) -> Result<Box<dyn PointSums + '_>, ProverError> {
        self.cpu()?.g2_sums(len)
    }

    fn msm(&self, points: &[u8], scalars: &[Scalar]) -> Result<G1Projective, ProverError> {
        self.cpu()?.msm(points, scalars)
    }

    fn find_outside_group(&self, points: &[u8]) -> Result<Option<usize>, ProverError> {
        self.cpu()?.find_outside_group(points)
    }
}

fn derives(family: Family, rows: usize) {
    let folder = tempfile::tempdir().unwrap();
    let work = folder.path().join("work");
    derive(&fixture(family, rows), &work, &CpuPointArithmetic::new()).unwrap();
    Derivation::discard(&work).unwrap();
    assert!(!work.exists());
}

#[test]
fn the_public_parameters_give_the_trapdoors_key() {
    for (family, rows) in
        [(Family::Mixed, 1), (Family::Mixed, 2), (Family::Degenerate, 16), (Family::Mixed, 260)]
    {
        derives(family, rows);
    }
}

#[test]
#[ignore = "takes half a minute; run `cargo xtask slow`"]
fn so_they_do_for_every_family() {
    for &family in Family::ALL {
        derives(family, if family == Family::RepeatedBlocks { 2200 } else { 100 });
    }
}

#[test]
fn a_failed_run_goes_on_from_its_last_piece() {
    let fixture = fixture(Family::Mixed, 14);
    let folder = tempfile::tempdir().unwrap();
    let mut marks = vec![0];
    while derive(&fixture, folder.path(), &Failing::after(4 + 2 * marks.len())).is_err() {
        marks.push(finished(&fixture, folder.path()));
        assert!(marks.len() < 100 && marks.is_sorted(), "{marks:?}");
    }
    assert!(marks.len() > 4, "{marks:?}");
    derive(&fixture, folder.path(), &Failing::after(0)).unwrap();
}

#[test]
fn work_that_is_damaged_foreign_or_locked_is_not_used() {
    let other = fixture(Family::Mixed, 7);
    let fixture = fixture(Family::Mixed, 8);
    let folder = tempfile::tempdir().unwrap();
    let work = folder.path();
    let cpu = CpuPointArithmetic::new();
    let interrupt =
        || assert!(derive(&fixture, work, &Failing::after(9)).is_err() && finished(&fixture, work) > 0);
    let damage =
        |name| File::options().write(true).open(work.join(name)).unwrap().write_all_at(b"damage", 1).unwrap();

    interrupt();
    assert_eq!((finished(&other, work), finished(&fixture, work)), (0, 0));
    interrupt();
    damage("journal");
    assert_eq!(finished(&fixture, work), 0);
    interrupt();
    damage("p.points");
    let error = derive(&fixture, work, &cpu).unwrap_err().to_string();
    assert!(error.contains("p.points\" is damaged: point 0 "), "{error}");
    derive(&fixture, work, &cpu).unwrap();
    fs::remove_file(work.join("y.points")).unwrap();
    assert!(
        derive(&fixture, work, &cpu)
            .unwrap_err()
            .to_string()
            .ends_with("it is gone; the next run starts again")
    );

    let locked = open(&fixture, work).unwrap();
    assert_eq!(locked.progress().0, 0);
    for error in [open(&fixture, work).err(), Derivation::discard(work).err()] {
        assert!(error.unwrap().to_string().ends_with("another process is deriving this key"));
    }
}

const FOLDER: &str = "PRECAST_TEST_DERIVATION";

/// What the next test does in the processes that it starts. It prints a line for each piece.
fn child(folder: &Path) {
    let derivation = open(&fixture(Family::Mixed, 30), folder).unwrap();
    let result = derivation.finish(&CpuPointArithmetic::new(), &|done, _| eprintln!("{done}"));
    eprintln!("{}", result.map_or_else(|error| error.to_string(), |_| "done".into()));
}

#[test]
fn a_full_disk_and_kill_9_lose_no_finished_piece() {
    if let Some(folder) = std::env::var_os(FOLDER) {
        return child(folder.as_ref());
    }
    let fixture = fixture(Family::Mixed, 30);
    let folder = tempfile::tempdir().unwrap();
    let start = |limit: &str| {
        let mut command = Command::new("sh");
        command
            .args(["-c", &format!("trap '' XFSZ; {limit} exec \"$0\" \"$@\"")])
            .arg(std::env::current_exe().unwrap());
        command
            .args([
                "--exact",
                "lagrange::tests::a_full_disk_and_kill_9_lose_no_finished_piece",
                "--nocapture",
            ])
            .env(FOLDER, folder.path());
        command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    };
    // A limit on the size of files cuts writes short, in the middle of a point, as a full disk does.
    let fill = || String::from_utf8(start("ulimit -f 2;").wait_with_output().unwrap().stderr).unwrap();
    for _ in 0..5 {
        let before = finished(&fixture, folder.path());
        let said = fill();
        assert!(said.contains("cannot write") && finished(&fixture, folder.path()) >= before, "{said}");

        let mut child = start("");
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let reported: u64 = lines.nth(6).unwrap().unwrap().parse().unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
        let (done, all) = open(&fixture, folder.path()).unwrap().progress();
        assert!(before < reported && reported <= done);
        // On a busy machine the child gets far before it is killed.
        if done + 12 > all {
            break;
        }
    }
    derive(&fixture, folder.path(), &CpuPointArithmetic::new()).unwrap();
}
