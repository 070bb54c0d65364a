//! Rows, against the PCE's own evaluation.

use precast_groth16::conformance::{Family, RandomCircuit};
use precast_pce::Matrix;

use super::Platform;
use crate::gpu::{Arena, Buffer};
use crate::points::fr;
use crate::rows::{DevicePce, DeviceWitness, RowTask};
use crate::variables::{Bitmaps, WideValues};

on_both!(wide_values_that_do_not_fit_go_by_in_windows);

fn wide_values_that_do_not_fit_go_by_in_windows(platform: &Platform) {
    let circuit = RandomCircuit::new(Family::Mixed, 1000, 1);
    let (pce, witness) = (precast_pce::record(circuit).unwrap(), precast_witness::generate(circuit).unwrap());
    let (values, expected) = (WideValues(&witness), pce.rows(&witness));
    let lay_out = |arena: &mut Arena| {
        let bitmaps = Bitmaps::new(arena, pce.shape(), 1);
        (DevicePce::new(arena, &pce), bitmaps, arena.take(values.len() / 3), arena.take(1024))
    };
    let mut uploader = platform.uploader();
    let memory = Buffer::new(uploader.gpu(), Arena::measure(lay_out)).unwrap();
    let (device, bitmaps, room, out) = lay_out(&mut memory.arena());
    device.upload(&mut uploader, &pce).unwrap();
    bitmaps.upload(&mut uploader, 0, &witness).unwrap();

    for matrix in [Matrix::A, Matrix::B, Matrix::C] {
        for first in (0..values.len()).step_by(room.len()) {
            let window = first..values.len().min(first + room.len());
            let limbs: Vec<_> = values.runs(window.clone()).concat().into_iter().map(fr).collect();
            uploader.copy(room, &limbs).unwrap();
            let witness = DeviceWitness { bitmaps, values: room, window };
            device.evaluate(uploader.gpu(), pce.shape(), &witness, RowTask::whole(matrix, out)).unwrap();
        }
        for (position, found) in uploader.gpu().download(out).unwrap().into_iter().enumerate() {
            let row = position.reverse_bits() >> (usize::BITS - 10);
            assert_eq!(
                found,
                expected.of(matrix).get(row).copied().map_or([0; 4], fr),
                "{matrix:?}, row {row}"
            );
        }
    }
}
