//! Brings a chunk of parameters to the kernels: from device memory if it is there, else from the SRS.

use std::sync::Arc;

use blstrs::{G1Projective, G2Projective};
use precast_groth16::KeyId;
use precast_srs::{Query, SrsError};

use crate::Result;
use crate::gpu::{Buffer, Feed, Gpu, Span, Uploader};
use crate::kernels::Decode;
use crate::key::{Chunk, Key};
use crate::points::Curve;
use crate::residency::{Claim, Residency};

/// A loaded key, with the means to move its data.
pub(crate) struct Context<'a> {
    pub(crate) id: KeyId,
    pub(crate) key: Arc<Key>,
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
    pub(crate) fn points(&mut self, chunk: Chunk, feed: &mut Feed) -> Result<Points> {
        if let Some(buffer) = self.make_resident(chunk, Claim::Parameters)? {
            return Ok(Points { span: buffer.span(), _resident: Some(buffer) });
        }
        let span = feed.push(self.uploader, bytes(&self.key, chunk), &source(&self.key, chunk))?;
        self.decode(chunk.query, span)?;
        Ok(Points { span, _resident: None })
    }

    /// The chunk in memory of its own, unless `claim` finds no room for it.
    pub(crate) fn make_resident(&mut self, chunk: Chunk, claim: Claim) -> Result<Option<Arc<Buffer>>> {
        if let Some(buffer) = self.residency.chunk(self.id, chunk) {
            return Ok(Some(buffer));
        }
        let Some(buffer) = self.residency.room_for_chunk(self.id, bytes(&self.key, chunk), claim)? else {
            return Ok(None);
        };
        self.uploader.send_ahead(buffer.span(), &source(&self.key, chunk))?;
        self.decode(chunk.query, buffer.span())?;
        let buffer = Arc::new(buffer);
        self.residency.keep_chunk(self.id, chunk, buffer.clone())?;
        Ok(Some(buffer))
    }

    /// Waits for the device. If it has met a point off the curve, forgets the key's points and says so.
    pub(crate) fn check_points(&mut self) -> Result<()> {
        let flags = self.residency.damage(self.id)?;
        let Some(query) = self.gpu.download(flags)?.iter().position(|&flag| flag != 0) else { return Ok(()) };
        self.residency.drop_chunks(self.id)?;
        self.gpu.zero(flags)?;
        let query = Query::ALL[query];
        let reason = format!("a point of its {query:?} query is not on the curve");
        Err(SrsError::Damaged { name: self.key.srs().origin(query).to_owned(), reason }.into())
    }

    fn decode(&self, query: Query, points: Span<u8>) -> Result<()> {
        let kernel = if query == Query::B2 { G2Projective::DECODE } else { G1Projective::DECODE };
        let damaged = self.residency.damage(self.id)?.skip(query as usize).ptr();
        self.gpu.launch(kernel, points.len() / query.point_bytes(), Decode { points: points.ptr(), damaged })
    }
}

fn bytes(key: &Key, chunk: Chunk) -> usize {
    key.point_range(chunk).len() * chunk.query.point_bytes()
}

fn source(key: &Key, chunk: Chunk) -> impl Fn(usize, &mut [u8]) -> Result<()> + Sync + '_ {
    let first = key.point_range(chunk).start;
    move |offset, out| Ok(key.srs().read(chunk.query, first + offset / chunk.query.point_bytes(), out)?)
}
