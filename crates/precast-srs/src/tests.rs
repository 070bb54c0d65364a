//! Parameter files: whole, damaged, and as bellperson reads them.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use blstrs::{Bls12, G1Affine, G2Affine, Scalar};
use group::prime::PrimeCurveAffine;
use tempfile::TempDir;

use crate::write::write_in_pieces;
use crate::*;

fn g1(k: u64) -> G1Affine {
    (G1Affine::generator() * Scalar::from(k)).into()
}

fn g2(k: u64) -> G2Affine {
    (G2Affine::generator() * Scalar::from(k)).into()
}

/// Every point differs, and L is empty.
fn example() -> MemorySrs {
    let key = VerifyingKey {
        alpha_g1: g1(1),
        beta_g1: g1(2),
        beta_g2: g2(3),
        gamma_g2: g2(4),
        delta_g1: g1(5),
        delta_g2: g2(6),
        ic: vec![g1(7), g1(8)],
    };
    let [h, l, a, b1] =
        [10..17, 0..0, 20..25, 30..33].map(|k| k.flat_map(|k| g1(k).to_uncompressed()).collect());
    MemorySrs::new("example", key, [h, l, a, b1, (40..43).flat_map(|k| g2(k).to_uncompressed()).collect()])
}

fn written() -> (TempDir, PathBuf, Vec<u8>) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("example.params");
    write_params(&example(), &path, &|_, _| ()).unwrap();
    let bytes = fs::read(&path).unwrap();
    (dir, path, bytes)
}

#[test]
fn bellperson_reads_and_writes_the_same_bytes() {
    let (_dir, _, bytes) = written();
    let params = bellperson::groth16::Parameters::<Bls12>::read(&bytes[..], true).unwrap();
    assert_eq!((params.vk.gamma_g2, params.vk.delta_g1, params.vk.ic[1]), (g2(4), g1(5), g1(8)));
    assert_eq!((params.h[6], params.a[0], params.b_g1[1], params.b_g2[2]), (g1(16), g1(20), g1(31), g2(42)));
    let mut key = Vec::new();
    params.vk.write(&mut key).unwrap();
    assert_eq!(example().verifying_key().to_bytes(), key);
    assert_eq!(VerifyingKey::from_bytes(&key).unwrap(), *example().verifying_key());
}

#[test]
fn points_are_read_where_they_are_whatever_follows_them() {
    let (_dir, path, bytes) = written();
    fs::write(&path, [&bytes[..], b"a transcript"].concat()).unwrap();
    let file = ParamsFile::open(&path).unwrap();
    assert_eq!(Query::ALL.map(|query| file.points(query)), [7, 0, 5, 3, 3]);
    assert_eq!(read_points::<G1Affine>(&file, Query::A, &[4, 1]).unwrap(), [g1(24), g1(21)]);
    assert_eq!(read_points::<G2Affine>(&file, Query::B2, &[2]).unwrap(), [g2(42)]);
    for (first, len) in [(7, 96), (0, 95), (usize::MAX, 96)] {
        assert!(matches!(file.read(Query::H, first, &mut vec![0; len]), Err(SrsError::OutOfRange { .. })));
    }
    assert!(read_points::<G1Affine>(&file, Query::H, &[0, usize::MAX]).is_err());
    assert!(VerifyingKey::open(&path).unwrap_err().to_string().ends_with("bytes follow the verifying key"));
}

#[test]
fn a_bad_layout_is_refused_with_its_cause() {
    let (dir, path, good) = written();
    let with = |at: usize, bytes: &[u8]| [&good[..at], bytes, &good[at + bytes.len()..]].concat();
    let truncated = |what: &str, by: &str| format!("it is truncated inside {what}, at least {by} short");
    for (bytes, reason) in [
        (Vec::new(), "it is empty".to_owned()),
        ("\n<!DOCTYPE html>".repeat(99).into_bytes(), "it holds a web page, not parameters".to_owned()),
        (b"404: Not Found\n".to_vec(), "it holds text, not parameters".to_owned()),
        (good[..good.len() - 200].to_vec(), truncated("its B2 points", "200 B")),
        (with(864, &[0xff; 4]), truncated("the verifying key", "384.00 GiB")),
        (with(864, &[0; 4]), "its verifying key has no inputs".to_owned()),
        (with(1060, &[0, 1, 0, 0]), truncated("its H points", "6.00 MiB")),
        (with(200, &[!good[200]]), "beta in G2 is not a point on the curve".to_owned()),
        (with(964, &[0x40]), "the point of input 1 is the point at infinity".to_owned()),
    ] {
        fs::write(&path, bytes).unwrap();
        let error = ParamsFile::open(&path).unwrap_err().to_string();
        assert_eq!(error, format!("{} is damaged: {reason}", path.display()));
    }
    for len in (0..good.len()).step_by(7) {
        fs::write(&path, &good[..len]).unwrap();
        assert!(matches!(ParamsFile::open(&path), Err(SrsError::Damaged { .. })), "{len} bytes");
    }
    assert!(ParamsFile::open(dir.path()).unwrap_err().to_string().ends_with("it is not a regular file"));
    assert!(ParamsFile::open(dir.path().join("a\nb")).unwrap_err().to_string().contains("a\\nb: "));
}

#[test]
fn a_file_with_holes_is_called_an_unfinished_download() {
    let (_dir, path, good) = written();
    let write_with_hole = |hole: std::ops::Range<usize>| {
        let mut bytes = good.clone();
        bytes[hole].fill(0);
        fs::write(&path, bytes).unwrap();
    };
    // These cover the verifying key, every count, and points alone.
    let holes = (0..good.len() - 1200).step_by(97).map(|start| start..start + 1200);
    for hole in holes.chain([0..good.len(), 1100..1500, good.len() - 300..good.len()]) {
        write_with_hole(hole.clone());
        let error = ParamsFile::open(&path).unwrap_err().to_string();
        assert!(error.contains("has a hole at byte") && error.contains("download"), "{hole:?}: {error}");
    }
    // A hole that the probes miss is named when its point is read.
    write_with_hole(1160..1256);
    let error = read_points::<G1Affine>(&ParamsFile::open(&path).unwrap(), Query::H, &[1]).unwrap_err();
    assert!(error.to_string().contains("H point 1 lies in a hole; its download"), "{error}");
}

#[test]
fn a_file_that_shrinks_while_open_is_an_error() {
    let (_dir, path, bytes) = written();
    let file = ParamsFile::open(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
    let error = file.read(Query::B2, 2, &mut [0; 192]).unwrap_err().to_string();
    assert!(error.ends_with("example.params is damaged: it was truncated after it was opened"), "{error}");
}

#[test]
fn only_canonical_finite_points_decode() {
    // A point whose x is so small that x + p leaves the flag bits clear.
    let point = (1..).map(g1).find(|point| point.to_uncompressed()[0] < 5).unwrap();
    let mut unreduced = point.to_uncompressed();
    let mut carry = 0;
    for (byte, modulus) in unreduced[..48].iter_mut().rev().zip(blstrs::Fp::char()) {
        let sum = u16::from(*byte) + u16::from(modulus) + carry;
        (*byte, carry) = (sum as u8, sum >> 8);
    }
    assert_eq!(G1Affine::decode(&point.to_uncompressed()), Ok(point));
    assert_eq!(G1Affine::decode(&unreduced), Err("is not a point on the curve"));
    assert_eq!(G1Affine::decode(&[0; 96]), Err("is not a point on the curve"));
    assert_eq!(G2Affine::decode(&[0; 192]), Err("is not a point on the curve"));
    assert_eq!(G1Affine::decode(&point.to_compressed().repeat(2)), Err("is not an uncompressed point"));
    assert_eq!(G2Affine::decode(&G2Affine::identity().to_uncompressed()), Err("is the point at infinity"));
}

#[test]
fn small_pieces_and_racing_writers_give_the_same_file() {
    let (dir, path, expected) = written();
    fs::write(path.with_added_extension("partial"), [1; 9999]).unwrap();
    let write = || {
        let seen = Mutex::new(Vec::new());
        write_in_pieces(&example(), &path, 192, &|done, total| seen.lock().unwrap().push((done, total)))
            .unwrap();
        let seen = seen.into_inner().unwrap();
        let len = expected.len() as u64;
        assert!(seen.is_sorted() && seen.last() == Some(&(len, len)));
        assert_eq!(fs::read(&path).unwrap(), expected);
    };
    std::thread::scope(|scope| {
        scope.spawn(write);
        scope.spawn(write);
        rayon::scope(|_| write());
    });
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let (dir, source, bytes) = written();
    let failing = ParamsFile::open(&source).unwrap();
    fs::write(&source, &bytes[..2000]).unwrap();
    let target = dir.path().join("target.params");
    fs::write(&target, "old").unwrap();
    assert!(matches!(write_params(&failing, &target, &|_, _| ()), Err(SrsError::Damaged { .. })));
    assert_eq!(fs::read(&target).unwrap(), b"old");
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2);
    let nowhere = write_params(&example(), dir.path().join("no/folder"), &|_, _| ());
    assert!(matches!(nowhere, Err(SrsError::Write { .. })));
}

#[test]
fn the_digest_is_truncated_blake2b() {
    let file = tempfile::NamedTempFile::new().unwrap();
    // The example in RFC 7693.
    fs::write(&file, "abc").unwrap();
    assert_eq!(digest(&file, &|_, _| ()).unwrap(), "ba80a53f981c4d0d6a2797b69f12f6e9");
    let long: Vec<_> = (0..2_500_000_u32).map(|i| (i % 251) as u8).collect();
    fs::write(&file, &long).unwrap();
    assert_eq!(digest(&file, &|_, _| ()).unwrap(), blake2b_simd::blake2b(&long).to_hex()[..32]);
}
