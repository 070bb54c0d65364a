//! Brings a chunk of parameters to the kernels: from device memory if it is there, else from the SRS.

use std::sync::Arc;

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective};
use precast_groth16::residency::Claim;
use precast_groth16::{KeyId, ProverError};
use precast_srs::{Point, Query, Srs, read_points_or_infinity};

use super::segment::Segment;
use crate::Result;
use crate::gpu::{Buffer, Feed, Gpu, Span, Stream, Uploader};
use crate::kernels::Decode;
use crate::key::{Chunk, LoadedKey};
use crate::points::Curve;
use crate::range::pieces;
use crate::residency::Residency;

/// The points that the host decodes at a time, when it checks a chunk.
const HOST_POINTS: usize = 1 << 18;

/// A loaded key, with the means to move its data.
pub(crate) struct Context<'a> {
    pub(crate) id: KeyId,
    pub(crate) key: Arc<LoadedKey>,
    pub(crate) gpu: &'a Arc<Gpu>,
    pub(crate) uploader: &'a mut Uploader,
    pub(crate) residency: &'a mut Residency,
}

/// A chunk's decoded points. They stay while this value lives, or until their feed's next push.
pub(crate) struct Points {
    pub(crate) span: Span<u8>,
    _resident: Option<Arc<Buffer>>,
}

impl Context<'_> {
    /// The chunk's points, unless they must stream.
    pub(super) fn resident_points(&mut self, chunk: Chunk) -> Result<Option<Points>> {
        let buffer = self.make_resident(chunk, Claim::Parameters)?;
        Ok(buffer.map(|buffer| Points { span: buffer.span(), _resident: Some(buffer) }))
    }

    /// Uploads the chunk to the start of `room`, which is part of a feed, and leaves the rest in `room`.
    pub(super) fn streamed_points(&mut self, chunk: Chunk, room: &mut Span<u8>) -> Result<Points> {
        let span = room.first(self.key.chunk_bytes(chunk));
        *room = room.skip(span.len());
        self.uploader.prefetch(Stream::Copy, span, &source(&self.key, chunk))?;
        self.decode(chunk, span)?;
        Ok(Points { span, _resident: None })
    }

    /// The segment's points, resident or through `feed`. Part of a chunk, or tail sums, are read for this use alone.
    pub(super) fn segment(&mut self, segment: &Segment, feed: &mut Feed) -> Result<Points> {
        let Segment { chunk, ref points, first_tail_sum } = *segment;
        let whole = self.key.point_range(chunk);
        let point_bytes = chunk.query.point_bytes();
        let (srs, first) = match first_tail_sum.zip(self.key.tail()) {
            Some((first, tail)) => (&**tail.sums(), first),
            None if *points == whole || self.residency.chunk(self.id, chunk).is_some() => {
                let all = match self.resident_points(chunk)? {
                    Some(all) => all,
                    None => self.streamed_points(chunk, &mut feed.next_buffer(self.gpu)?)?,
                };
                let span = all
                    .span
                    .skip((points.start - whole.start) * point_bytes)
                    .first(points.len() * point_bytes);
                return Ok(Points { span, ..all });
            }
            None => (self.key.srs(), points.start),
        };
        let span =
            feed.push(self.uploader, points.len() * point_bytes, &read_from(srs, chunk.query, first))?;
        self.decode(chunk, span)?;
        Ok(Points { span, _resident: None })
    }

    /// The chunk in memory of its own, unless `claim` finds no room for it.
    pub(crate) fn make_resident(&mut self, chunk: Chunk, claim: Claim) -> Result<Option<Arc<Buffer>>> {
        if let Some(buffer) = self.residency.chunk(self.id, chunk) {
            return Ok(Some(buffer));
        }
        let Some(buffer) = self.residency.room_for_chunk(self.id, chunk, claim)? else {
            return Ok(None);
        };
        self.uploader.prefetch(Stream::Copy, buffer.span(), &source(&self.key, chunk))?;
        self.decode(chunk, buffer.span())?;
        let buffer = Arc::new(buffer);
        self.residency.keep_chunk(self.id, chunk, buffer.clone())?;
        Ok(Some(buffer))
    }

    /// Waits for the device. If it has met a point off the curve, forgets the key's points, and has the host
    /// decide whether the file or the device is at fault.
    pub(crate) fn check_points(&mut self) -> Result<()> {
        let flags = self.residency.damage(self.id)?;
        let flagged = self.key.all_chunks().zip(self.gpu.download(flags)?).find(|&(_, flag)| flag != 0);
        let Some((chunk, _)) = flagged else { return Ok(()) };
        self.residency.drop_chunks(self.id)?;
        self.gpu.zero(flags)?;
        match chunk.query {
            Query::B2 => check_on_host::<G2Affine>(&self.key, chunk)?,
            _ => check_on_host::<G1Affine>(&self.key, chunk)?,
        }
        let query = chunk.query;
        let points = self.key.point_range(chunk);
        let message = format!(
            "the GPU finds one of the {query:?} points {points:?} off the curve, but the host finds none"
        );
        Err(ProverError::Device { message, fatal: false })
    }

    fn decode(&self, chunk: Chunk, points: Span<u8>) -> Result<()> {
        let kernel = if chunk.query == Query::B2 { G2Projective::DECODE } else { G1Projective::DECODE };
        let place = self.key.all_chunks().take_while(|&other| other != chunk).count();
        let damaged = self.residency.damage(self.id)?.skip(place).first(1).ptr();
        let count = points.len() / chunk.query.point_bytes();
        self.gpu.launch(kernel, count, Decode { points: points.ptr(), damaged })
    }
}

/// Reads a chunk again and decodes it on the CPU, which like the kernel accepts the point at infinity. Tail sums
/// share the flags of the chunks that they stand for, so they are read too.
fn check_on_host<P: Point>(key: &LoadedKey, chunk: Chunk) -> Result<()> {
    let tail_sums = key.tail().map(|tail| (&**tail.sums(), 0..tail.sums().points(chunk.query)));
    for (srs, points) in [(key.srs(), key.point_range(chunk))].into_iter().chain(tail_sums) {
        for piece in pieces(points, HOST_POINTS) {
            read_points_or_infinity::<P>(srs, chunk.query, &Vec::from_iter(piece))?;
        }
    }
    Ok(())
}

fn source(key: &LoadedKey, chunk: Chunk) -> impl Fn(usize, &mut [u8]) -> Result<()> + Sync + '_ {
    read_from(key.srs(), chunk.query, key.point_range(chunk).start)
}

fn read_from(
    srs: &dyn Srs,
    query: Query,
    first: usize,
) -> impl Fn(usize, &mut [u8]) -> Result<()> + Sync + '_ {
    move |offset, out| Ok(srs.read(query, first + offset / query.point_bytes(), out)?)
}
