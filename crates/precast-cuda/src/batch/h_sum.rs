//! The quotient over H, a chunk at a time.

use std::collections::VecDeque;

use blstrs::G1Projective as G1;
use precast_groth16::Stage;
use precast_srs::Query;

use super::{Context, Phase};
use crate::Result;
use crate::gpu::{Arena, Feed, Span};
use crate::kernels::Fr;
use crate::key::{Chunk, Key};
use crate::msm::{AffineSum, DenseSum, Windows, XyzzSum};
use crate::points::{Curve, Xyzz};

fn feed(arena: &mut Arena, key: &Key) -> Feed {
    Feed::new(arena, key.chunk_points(Query::H) * Query::H.point_bytes())
}

fn xyzz(arena: &mut Arena, key: &Key, windows: Windows) -> XyzzSum<G1> {
    XyzzSum::new(arena, windows, key.chunk_points(Query::H), key.threads(G1::ACCUMULATE))
}

fn affine(arena: &mut Arena, key: &Key, windows: Windows) -> Option<AffineSum> {
    let chunk = key.chunk_points(Query::H);
    AffineSum::pays(&key.gpu, &key.tuning, windows, chunk)
        .then(|| AffineSum::new(arena, &key.gpu, windows, chunk))
}

enum Op {
    Clear,
    Add(Chunk),
    Reduce,
}

pub(super) struct HSum {
    feed: Feed,
    /// The methods not yet given up, last first. They share their memory.
    methods: Vec<Box<dyn DenseSum<G1>>>,
    scalars: Span<Fr>,
    out: Span<Xyzz<G1>>,
    ops: VecDeque<Op>,
}

impl HSum {
    /// The memory that it needs beside the scalars.
    pub(super) fn size(key: &Key, windows: Windows) -> usize {
        Arena::measure(|arena| (feed(arena, key), xyzz(arena, key, windows)))
    }

    /// The memory past which it gets no faster.
    pub(super) fn most(key: &Key) -> usize {
        let windows = Self::windows(key, usize::MAX);
        Self::size(key, windows).max(Arena::measure(|arena| (feed(arena, key), affine(arena, key, windows))))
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
        let feed = feed(&mut arena, key);
        let mut methods: Vec<Box<dyn DenseSum<G1>>> = vec![Box::new(xyzz(&mut arena.clone(), key, windows))];
        if Arena::measure(|arena| affine(arena, key, windows)) <= arena.remaining() {
            methods.extend(affine(&mut arena, key, windows).map(|sum| Box::new(sum) as _));
        }
        Self { feed, methods, scalars, out, ops: Self::plan(key) }
    }

    fn plan(key: &Key) -> VecDeque<Op> {
        [Op::Clear].into_iter().chain(key.chunks(Query::H).map(Op::Add)).chain([Op::Reduce]).collect()
    }
}

impl Phase for HSum {
    fn is_done(&self) -> bool {
        self.ops.is_empty()
    }

    fn step(&mut self, context: &mut Context) -> Result<Stage> {
        let sum = self.methods.last_mut().expect("XYZZ never gives up");
        match self.ops.pop_front().expect("a finished phase is not stepped") {
            Op::Clear => sum.clear(context.gpu)?,
            Op::Add(chunk) => {
                let points = context.points(chunk, &mut self.feed)?;
                sum.add(context.gpu, points.span.cast(), self.scalars.slice(context.key.point_range(chunk)))?;
            }
            Op::Reduce if sum.reduce(context.gpu, self.out)? => {}
            Op::Reduce => {
                self.methods.pop();
                self.ops = Self::plan(&context.key);
            }
        }
        Ok(Stage::MsmH)
    }
}
