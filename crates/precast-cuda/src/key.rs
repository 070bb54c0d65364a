//! A proving key as a device needs it: cut into chunks, with the tables that its kernels read.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use precast_groth16::{KeyClass, ProverError, ProvingKey, Tail};
use precast_pce::Shape;
use precast_srs::{Query, Srs};
use precast_witness::RankedBitmap;

use crate::Result;
use crate::gpu::{Arena, Buffer, Gpu, Span, Uploader};
use crate::kernels::{Kernel, QueryChunk, RankedBits};
use crate::msm::Points;
use crate::ntt::Ntt;
use crate::rows::{Form, RowPlan, RowTables};
use crate::tuning::Tuning;
use crate::variables;

/// Rows and variables are 31-bit numbers on a device.
const MOST_ROWS: usize = 1 << 30;

/// A piece of a query. Chunks are ordered by how much it gains to keep them on the device, most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Chunk {
    pub(crate) query: Query,
    pub(crate) index: usize,
}

impl Ord for Chunk {
    /// H comes first: every partition reads it, where a whole batch reads the others once. Its first pass has no
    /// pass before it to hide an upload. After that one, every pass streams about equally many chunks.
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |&Self { query, index }: &Self| {
            const TURNS: [usize; Points::MOST_PIECES] = [0, 2, 1, 3];
            let takes_turns = query == Query::H && index >= TURNS.len();
            (query, if takes_turns { TURNS[index % TURNS.len()] } else { 0 }, index)
        };
        rank(self).cmp(&rank(other))
    }
}

impl PartialOrd for Chunk {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The host's part of a loaded key.
pub(crate) struct LoadedKey {
    pub(crate) proving: ProvingKey,
    pub(crate) class: KeyClass,
    pub(crate) tuning: Tuning,
    pub(crate) gpu: Arc<Gpu>,
    /// How the device evaluates rows; `None` if the host must.
    rows: Option<RowPlan>,
    /// The variables of L, of A and of B.
    used: [RankedBitmap; 3],
}

fn used_index(query: Query) -> usize {
    match query {
        Query::H => unreachable!("H's points belong to no variable"),
        Query::L => 0,
        Query::A => 1,
        Query::B1 | Query::B2 => 2,
    }
}

impl LoadedKey {
    pub(crate) fn new(gpu: &Arc<Gpu>, proving: &ProvingKey, class: KeyClass, tuning: Tuning) -> Result<Self> {
        let shape = proving.shape();
        if shape.domain().max(shape.inputs() + shape.aux()) > MOST_ROWS {
            return Err(ProverError::Mismatch(
                "a GPU proves circuits of at most 2^30 rows and variables".into(),
            ));
        }
        let used = [Query::L, Query::A, Query::B1].map(|query| variables::used_by(query, proving));
        let form = proving
            .lagrange_key()
            .map_or(Form::Whole, |key| Form::Centred(key.centre(), key.constant_in_rows()));
        let rows = proving.pce().map(|pce| RowPlan::new(pce, form));
        Ok(Self { proving: proving.clone(), class, tuning, gpu: gpu.clone(), rows, used })
    }

    pub(crate) fn shape(&self) -> &Shape {
        self.proving.shape()
    }

    /// The points that batches read: the Lagrange key's, where there is one.
    pub(crate) fn srs(&self) -> &dyn Srs {
        &**self.proving.effective_srs()
    }

    pub(crate) fn tail(&self) -> Option<&Tail> {
        self.proving.lagrange_key()?.tail()
    }

    pub(crate) fn points(&self, query: Query) -> usize {
        self.srs().points(query)
    }

    /// The points in a full chunk. Chunks of both curves are equal in bytes.
    pub(crate) fn chunk_points(&self, query: Query) -> usize {
        (self.tuning.chunk_points * Query::H.point_bytes() / query.point_bytes())
            .min(self.points(query))
            .max(1)
    }

    pub(crate) fn chunks(&self, query: Query) -> impl Iterator<Item = Chunk> + use<> {
        (0..self.points(query).div_ceil(self.chunk_points(query))).map(move |index| Chunk { query, index })
    }

    /// The chunks of every query, in the order of their damage flags.
    pub(crate) fn all_chunks(&self) -> impl Iterator<Item = Chunk> {
        Query::ALL.into_iter().flat_map(|query| self.chunks(query))
    }

    /// The chunks that are worth loading ahead of a batch, in order. Only given blinding reads B1.
    pub(crate) fn warm_chunks(&self) -> impl Iterator<Item = Chunk> + use<> {
        let queries = [Query::H, Query::L, Query::A, Query::B2];
        BTreeSet::from_iter(queries.into_iter().flat_map(|query| self.chunks(query))).into_iter()
    }

    pub(crate) fn chunk_bytes(&self, chunk: Chunk) -> usize {
        self.point_range(chunk).len() * chunk.query.point_bytes()
    }

    pub(crate) fn point_range(&self, Chunk { query, index }: Chunk) -> Range<usize> {
        let size = self.chunk_points(query);
        index * size..self.points(query).min((index + 1) * size)
    }

    /// The variables from the first to the last that has one of these points of `query`.
    pub(crate) fn variable_range(&self, query: Query, points: &Range<usize>) -> Range<usize> {
        let used = &self.used[used_index(query)];
        used.select(points.start)..used.select(points.end - 1) + 1
    }

    /// The points of `query` that belong to these variables.
    pub(crate) fn points_among(&self, query: Query, variables: &Range<usize>) -> Range<usize> {
        let used = &self.used[used_index(query)];
        used.rank(variables.start)..used.rank(variables.end)
    }

    pub(crate) fn parameter_bytes(&self) -> usize {
        Query::ALL.iter().map(|&query| self.points(query) * query.point_bytes()).sum()
    }

    /// The threads of an accumulation: a whole number of times what the device runs at once.
    pub(crate) fn threads<A>(&self, kernel: Kernel<A>) -> usize {
        self.gpu.resident_threads(kernel) * self.tuning.waves
    }
}

/// What kernels read of a circuit, whatever the witness.
pub(crate) struct Tables {
    pub(crate) rows: Option<RowTables>,
    pub(crate) ntt: Ntt,
    used: [(Span<u64>, Span<u32>); 3],
    buffer: Option<Buffer>,
}

impl Tables {
    fn lay_out(arena: &mut Arena, key: &LoadedKey) -> Self {
        let words = variables::words(key.shape());
        Self {
            rows: key.rows.as_ref().map(|plan| RowTables::new(arena, plan)),
            ntt: Ntt::new(arena, &key.gpu, key.shape().domain()),
            used: [(); 3].map(|()| (arena.take(words), arena.take(words + 1))),
            buffer: None,
        }
    }

    pub(crate) fn size(key: &LoadedKey) -> usize {
        Arena::measure(|arena| Self::lay_out(arena, key))
    }

    /// Fills `buffer`, of [`size`](Self::size) bytes.
    pub(crate) fn upload(uploader: &mut Uploader, key: &LoadedKey, buffer: Buffer) -> Result<Self> {
        let tables = Self::lay_out(&mut buffer.arena(), key);
        if let Some((device, host)) = tables.rows.zip(key.rows.as_ref()) {
            device.upload(uploader, host)?;
        }
        tables.ntt.upload(uploader)?;
        for ((words, ranks), used) in tables.used.into_iter().zip(&key.used) {
            uploader.copy(words, used.bits().words())?;
            uploader.copy(ranks, used.ranks())?;
        }
        Ok(Self { buffer: Some(buffer), ..tables })
    }

    pub(crate) fn len(&self) -> usize {
        self.buffer.as_ref().map_or(0, Buffer::len)
    }

    /// The kernels' view of which variable has which of these points of `query`.
    pub(crate) fn query_chunk(&self, key: &LoadedKey, query: Query, points: &Range<usize>) -> QueryChunk {
        let (words, ranks) = self.used[used_index(query)];
        QueryChunk {
            used: RankedBits { words: words.ptr(), ranks: ranks.ptr() },
            first_variable: key.variable_range(query, points).start as u32,
            first_point: points.start as u32,
        }
    }
}
