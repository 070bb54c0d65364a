//! The cache, with files that are missing, damaged, stale or cannot be written.

use std::fs;
use std::sync::{Arc, Mutex};

use blstrs::Scalar;
use ff::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata};

use super::Example;
use crate::{Cache, Pce, Term, file, record};

fn small() -> Pce {
    record(Example::Squares { rows: 3, namespaces: false }).unwrap()
}

fn bytes_of(pce: &Pce, identifier: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    file::write(pce, identifier, &mut bytes).unwrap();
    bytes
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<String>>);

impl tracing::Subscriber for Log {
    fn event(&self, event: &Event) {
        *self.0.lock().unwrap() += &format!("{event:?}");
    }
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }
    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// Whether the circuit had to be recorded, and what was logged.
fn get(cache: &Cache, identifier: &str) -> (bool, String) {
    let log = Log::default();
    let mut recorded = false;
    let record = || {
        recorded = true;
        Ok::<_, ()>(small())
    };
    let pce = tracing::subscriber::with_default(log.clone(), || cache.get_or_record(identifier, record));
    assert_eq!(pce, Ok(small()));
    (recorded, log.0.lock().unwrap().clone())
}

#[test]
fn any_identifier_is_recorded_once_and_stays_in_the_folder() {
    let dir = tempfile::tempdir().unwrap();
    let cache = Cache::new(dir.path().join("new"));
    let identifiers = ["", "a/b", "a_b", "../up", "/root", "line\nbreak\0", &"é".repeat(500)];
    for recorded in [true, false] {
        identifiers.iter().for_each(|id| assert_eq!(get(&cache, id), (recorded, String::new()), "{id:?}"));
    }
    assert_eq!(fs::read_dir(dir.path().join("new")).unwrap().count(), identifiers.len());
    assert_eq!(cache.get_or_record("failing", || Err("no")), Err("no"));
    assert!(!cache.path("failing").exists());
}

#[test]
fn a_bad_file_is_named_and_rebuilt() {
    let dir = tempfile::tempdir().unwrap();
    let cache = Cache::new(dir.path());
    let good = bytes_of(&small(), "id");
    let flipped = |at: usize| [&good[..at], &[good[at] ^ 2], &good[at + 1..]].concat();
    for (bytes, reason) in [
        (Vec::new(), "it is truncated"),
        (good[..good.len() - 1].to_vec(), "it is truncated"),
        (b"<html>404</html>".to_vec(), "it is not a compiled circuit"),
        (flipped(8), "it has another version of the format"),
        (flipped(60), "its checksum is wrong"),
        (bytes_of(&small(), "other"), "it is for another circuit"),
    ] {
        fs::write(cache.path("id"), bytes).unwrap();
        let (recorded, log) = get(&cache, "id");
        assert!(recorded && log.contains(&format!("{:?}: {reason}", cache.path("id"))), "{log}");
        assert_eq!(fs::read(cache.path("id")).unwrap(), good);
    }
}

#[test]
fn an_unwritable_folder_is_a_warning() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (recorded, log) = get(&Cache::new(file.path().join("below-a-file")), "id");
    assert!(recorded && log.contains("cannot write"), "{log}");
}

#[test]
fn a_held_lock_costs_a_warning_and_nothing_is_stored() {
    let dir = tempfile::tempdir().unwrap();
    let cache = Cache::new(dir.path());
    let holder = fs::File::open(dir.path()).unwrap();
    holder.lock().unwrap();
    let (recorded, log) = get(&cache, "id");
    assert!(recorded && log.contains("another writer holds the lock"), "{log}");
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[test]
fn racing_writers_leave_one_whole_file() {
    let dir = tempfile::tempdir().unwrap();
    let cache = Cache::new(dir.path());
    let all_missed = std::sync::Barrier::new(4);
    let record = || {
        all_missed.wait();
        Ok::<_, ()>(small())
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| cache.get_or_record("id", record).unwrap());
        }
    });
    assert_eq!(get(&cache, "id"), (false, String::new()));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn no_changed_byte_and_no_other_length_is_accepted() {
    let good = bytes_of(&small(), "id");
    let refused = |bytes: &[u8]| file::read(&mut &bytes[..], bytes.len() as u64, "id").is_err();
    assert!(!refused(&good) && refused(&[&good[..], &[0]].concat()));
    for at in 0..good.len() {
        let mut bytes = good.clone();
        bytes[at] ^= 0x80;
        assert!(refused(&bytes) && refused(&good[..at]), "byte {at}");
    }
}

#[test]
fn a_right_checksum_does_not_excuse_a_wrong_index() {
    let good = record(Example::Sectors(2)).unwrap();
    let faults: [fn(&mut Pce); 16] = [
        |pce| pce.coefficients.swap(0, 1),
        |pce| pce.coefficients[2] = Scalar::ZERO,
        |pce| pce.terms[0].coefficient = pce.coefficients.len() as u32,
        |pce| pce.terms[0].column = pce.templates[0].aux,
        |pce| pce.terms[0].column = Term::SLOT + pce.templates[0].slots,
        |pce| pce.starts[1] = u32::MAX,
        |pce| pce.starts.clear(),
        |pce| pce.templates[0].rows = u32::MAX,
        |pce| pce.templates[1].first_row += 1,
        |pce| pce.templates[1].aux = u32::MAX,
        |pce| pce.instances[0].template = pce.templates.len() as u32,
        |pce| pce.instances[1].first_row += 1,
        |pce| pce.instances[1].first_aux = 0,
        |pce| pce.instances[1].first_slot += 1,
        |pce| pce.slots[0] = pce.shape.aux() as u32,
        |pce| pce.slots[0] = Pce::INPUT + pce.shape.inputs() as u32,
    ];
    for (i, fault) in faults.into_iter().enumerate() {
        let mut pce = good.clone();
        fault(&mut pce);
        let bytes = bytes_of(&pce, "id");
        assert!(file::read(&mut &bytes[..], bytes.len() as u64, "id").is_err(), "fault {i}");
    }
}
