//! The quotient's coefficients over H, a chunk at a time.

use std::collections::VecDeque;

use blstrs::G1Projective as G1;
use precast_groth16::Stage;
use precast_srs::Query;

use super::{Context, Phase};
use crate::Result;
use crate::gpu::{Arena, Feed, Span};
use crate::kernels::{self, DenseKeys, Fr};
use crate::key::{Chunk, Key};
use crate::msm::{DigitBuckets, Pass, Windows};
use crate::points::{Curve, Xyzz};

struct Memory {
    digits: DigitBuckets<G1>,
    pass: Pass<G1>,
    feed: Feed,
}

impl Memory {
    fn new(arena: &mut Arena, key: &Key, windows: Windows) -> Self {
        let points = key.chunk_points(Query::H);
        Self {
            digits: DigitBuckets::new(arena, windows, 1),
            pass: Pass::new(arena, points * windows.count(), windows.buckets(), key.threads(G1::ACCUMULATE)),
            feed: Feed::new(arena, points * Query::H.point_bytes()),
        }
    }
}

pub(super) struct HSum {
    memory: Memory,
    scalars: Span<Fr>,
    out: Span<Xyzz<G1>>,
    chunks: VecDeque<Chunk>,
    cleared: bool,
    reduced: bool,
}

impl HSum {
    /// The memory that it needs beside the scalars.
    pub(super) fn size(key: &Key, windows: Windows) -> usize {
        Arena::measure(|arena| Memory::new(arena, key, windows))
    }

    /// The best windows for `room` bytes.
    pub(super) fn windows(key: &Key, room: usize) -> Windows {
        Windows::choose(key.points(Query::H), |windows| Self::size(key, windows) <= room)
    }

    pub(super) fn new(
        mut arena: Arena,
        key: &Key,
        windows: Windows,
        scalars: Span<Fr>,
        out: Span<Xyzz<G1>>,
    ) -> Self {
        let (memory, chunks) = (Memory::new(&mut arena, key, windows), key.chunks(Query::H).collect());
        Self { memory, scalars, out, chunks, cleared: false, reduced: false }
    }
}

impl Phase for HSum {
    fn is_done(&self) -> bool {
        self.reduced
    }

    fn step(&mut self, context: &mut Context) -> Result<Stage> {
        let Memory { digits, pass, feed } = &mut self.memory;
        if !std::mem::replace(&mut self.cleared, true) {
            context.gpu.zero(digits.buckets)?;
        }
        if let Some(chunk) = self.chunks.pop_front() {
            let points = context.points(chunk, feed)?;
            let scalars = self.scalars.slice(context.key.point_range(chunk));
            let keys = DenseKeys {
                digits: digits.windows.digits(pass.keys, scalars.len(), 0),
                scalars: scalars.ptr(),
            };
            context.gpu.launch(kernels::DENSE_KEYS, scalars.len(), keys)?;
            pass.run(
                context.gpu,
                (digits.windows.count(), scalars.len()),
                (points.span.cast(), None),
                digits.buckets,
            )?;
        } else {
            digits.reduce(context.gpu, self.out)?;
            self.reduced = true;
        }
        Ok(Stage::MsmH)
    }
}
