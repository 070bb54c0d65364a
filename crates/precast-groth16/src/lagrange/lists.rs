//! The lists of stored points that a derivation or a check reads. Their bytes go to a device as they are.

use blstrs::{G1Affine, G2Affine};
use precast_srs::{Point, Query, Srs, SrsError, read_points, read_points_or_infinity};

use super::arithmetic::G1_BYTES;
use super::workspace::VectorFile;
use crate::ProverError;

/// Points that are wanted and lie at most this far apart are read together, up to a number.
const GAP: usize = 32;
const RUN: usize = 1 << 10;

/// The encoding of infinity in G1.
pub(super) const INFINITY: [u8; G1_BYTES] = {
    let mut bytes = [0; G1_BYTES];
    bytes[0] = 0x40;
    bytes
};

pub(super) enum List<'a> {
    /// None of these points may be at infinity.
    Parameters(&'a dyn Srs, Query),
    Key(&'a dyn Srs, Query),
    Work(VectorFile<'a>),
}

impl List<'_> {
    /// Fills `out` with the points from `first` on.
    pub(super) fn read(&self, first: usize, out: &mut [u8]) -> Result<(), SrsError> {
        match *self {
            Self::Parameters(srs, query) => {
                srs.read(query, first, out)?;
                let infinite = out.chunks(query.point_bytes()).position(|point| point[0] == INFINITY[0]);
                infinite.map_or(Ok(()), |index| self.inspect(&[first + index]))
            }
            Self::Key(srs, query) => srs.read(query, first, out),
            Self::Work(ref file) => file.read(first, out),
        }
    }

    /// Makes `out` the points of G1 at `places`. It is quick where those ascend.
    pub(super) fn gather(&self, places: &[usize], out: &mut Vec<u8>) -> Result<(), SrsError> {
        out.resize(places.len() * G1_BYTES, 0);
        let mut rest = &mut out[..];
        let mut span = Vec::new();
        for run in runs(places) {
            let (out, later) = rest.split_at_mut(run.len() * G1_BYTES);
            rest = later;
            let span_bytes = (run[run.len() - 1] + 1 - run[0]) * G1_BYTES;
            if span_bytes == out.len() {
                self.read(run[0], out)?;
                continue;
            }
            span.resize(span_bytes, 0);
            self.read(run[0], &mut span)?;
            for (out, place) in out.chunks_mut(G1_BYTES).zip(run) {
                out.copy_from_slice(&span[(place - run[0]) * G1_BYTES..][..G1_BYTES]);
            }
        }
        Ok(())
    }

    /// What to report of an `error` from arithmetic on the points at `places`: the first that is damaged, if any is.
    pub(super) fn explain(&self, error: ProverError, places: impl IntoIterator<Item = usize>) -> ProverError {
        runs(&Vec::from_iter(places))
            .try_for_each(|run| self.inspect(run))
            .map_or_else(Into::into, |()| error)
    }

    /// Decodes a run of points on the host, to say what is wrong with them.
    fn inspect(&self, run: &[usize]) -> Result<(), SrsError> {
        match *self {
            Self::Parameters(srs, Query::B2) => read_points::<G2Affine>(srs, Query::B2, run).map(drop),
            Self::Parameters(srs, query) => read_points::<G1Affine>(srs, query, run).map(drop),
            Self::Key(srs, query) => read_points_or_infinity::<G1Affine>(srs, query, run).map(drop),
            Self::Work(ref file) => {
                let mut points = Vec::new();
                self.gather(run, &mut points)?;
                points.chunks(G1_BYTES).zip(run).try_for_each(|(point, place)| {
                    let point = G1Affine::decode_or_infinity(point);
                    point.map(drop).map_err(|fault| file.damaged(&format!("point {place} {fault}")))
                })
            }
        }
    }
}

fn runs(places: &[usize]) -> impl Iterator<Item = &[usize]> {
    places.chunks(RUN).flat_map(|places| places.chunk_by(|&a, &b| a < b && b - a <= GAP))
}
