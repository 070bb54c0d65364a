//! Reads one call's bytes, as fast as there is room for them and no slower than the least rate.

use std::time::Instant;

use axum::body::{Body, BodyDataStream, Bytes};
use precast_engine::EngineError;
use precast_io::Size;
use tokio::time::sleep;
use tokio_stream::StreamExt;
use tonic::Code;

use super::Refusal;
use super::pace::Pace;
use crate::drain::Arriving;
use crate::rooms::{Place, Share};

/// A gRPC message starts with a flag byte and its big-endian length.
const HEADER: usize = 5;

/// What a request holds until the engine has it.
#[derive(Default)]
pub(super) struct Claims {
    pub(super) arriving: Option<Arriving>,
    pub(super) waiting: Option<Place>,
    /// Once there is one, every byte that is read goes into it.
    pub(super) reading: Option<Share>,
    pub(super) decoding: Option<[Place; 2]>,
}

pub(super) struct Reader {
    stream: BodyDataStream,
    /// The header, and as much of the message as has come.
    bytes: Vec<u8>,
    least: Pace,
    brisk: Pace,
    pub(super) claims: Claims,
}

impl Reader {
    pub(super) fn new(body: Body, least: Pace, brisk: Pace) -> Self {
        Self { stream: body.into_data_stream(), bytes: Vec::new(), least, brisk, claims: Claims::default() }
    }

    /// The length that the message claims to have.
    pub(super) async fn length(&mut self) -> Result<u64, Refusal> {
        self.read_to(0).await?;
        let header = &self.bytes;
        Ok(u32::from_be_bytes([header[1], header[2], header[3], header[4]]).into())
    }

    /// Reads until it has at least `length` bytes of the message.
    pub(super) async fn read_to(&mut self, length: u64) -> Result<(), Refusal> {
        while self.bytes.len() < HEADER + length as usize {
            let chunk = self.next_chunk().await?;
            if let Some(share) = &mut self.claims.reading {
                share.grow(chunk.len() as u64).await;
            }
            self.bytes.extend_from_slice(&chunk);
        }
        Ok(())
    }

    /// Drops what came after the first `length` bytes of the message.
    pub(super) fn truncate(&mut self, length: u64) {
        self.bytes.truncate(HEADER + length as usize);
    }

    /// As much of the message as has come.
    pub(super) fn message(&self) -> &[u8] {
        self.bytes.get(HEADER..).unwrap_or_default()
    }

    pub(super) fn finish(self) -> (Body, Claims) {
        (self.bytes.into(), self.claims)
    }

    async fn next_chunk(&mut self) -> Result<Bytes, Refusal> {
        let asked = Instant::now();
        let in_the_way = async {
            sleep(self.brisk.slack()).await;
            // A sender this slow keeps neither a drain nor the next sealing call waiting.
            self.claims.arriving = None;
            self.claims.waiting = None;
            match &self.claims.reading {
                Some(share) => share.wanted().await,
                None => std::future::pending().await,
            }
        };
        let chunk = tokio::select! {
            biased;
            chunk = self.stream.next() => chunk,
            () = sleep(self.least.slack()) => return Err(too_slow(self.least, "")),
            () = in_the_way => return Err(too_slow(self.brisk, " while another waited for its room")),
        };
        let chunk = match chunk {
            Some(Ok(chunk)) => chunk,
            Some(Err(_)) => return Err(EngineError::Cancelled.into()),
            None => return Err(EngineError::BadInput("the message is cut short".into()).into()),
        };
        self.least.record(asked.elapsed(), chunk.len());
        self.brisk.record(asked.elapsed(), chunk.len());
        Ok(chunk)
    }
}

fn too_slow(pace: Pace, circumstance: &str) -> Refusal {
    let message = format!(
        "the message fell {:?} behind a rate of {}/s{circumstance}; check the link to the daemon",
        pace.allowance,
        Size(pace.bytes_per_second.into())
    );
    Refusal { code: Code::DeadlineExceeded, error: EngineError::BadInput(message) }
}
