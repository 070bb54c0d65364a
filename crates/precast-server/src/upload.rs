//! Reads a call's message inside the daemon's limits and its share of the host budget.
//!
//! The head of a message is read at once, and says what kind of proof it asks for. The rest waits, unread,
//! until its lane has room; HTTP/2's flow control holds its sender back.

mod label;
mod pace;
mod reader;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use precast_engine::EngineError;
use precast_filecoin::Kind;
use precast_io::Size;
use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

#[cfg(test)]
pub(crate) use self::label::fields;
use self::label::{Label, Submission};
use self::pace::Pace;
use self::reader::Reader;
use crate::daemon::Daemon;
use crate::drain::Drain;
use crate::protocol::{CAUSE_KEY, classify, is_post};
use crate::rooms::Rooms;

/// What a sender may have under way on one call.
pub(crate) const STREAM_WINDOW: u32 = 1 << 20;
/// With every call's window full, the connection's must still have room, or waiting calls would starve the
/// ones that they wait for.
pub(crate) const CONNECTION_WINDOW: u32 = (MAX_STREAMS + 1) * STREAM_WINDOW;
pub(crate) const MAX_STREAMS: u32 = 2000;

/// The bytes of a message that are read without asking for room: HTTP/2 would buffer as many. They hold all
/// of any WinningPoSt.
const HEAD: u64 = STREAM_WINDOW as u64;
/// The sectors of a 32 GiB WindowPoSt. The engine checks the exact limit of each circuit.
const MAX_VANILLA_PROOFS: usize = 2349;

pub(crate) struct Uploads {
    pub(crate) rooms: Rooms,
    pub(crate) max_message: u64,
    least: Pace,
    brisk: Pace,
}

/// Why a message was not read to its end, or was not passed on.
#[derive(Debug)]
struct Refusal {
    code: Code,
    error: EngineError,
}

impl Refusal {
    fn to_status(&self) -> Status {
        let mut status = Status::new(self.code, self.error.to_string());
        status.metadata_mut().insert(CAUSE_KEY, MetadataValue::from_static(classify(&self.error).1));
        status
    }
}

impl From<EngineError> for Refusal {
    fn from(error: EngineError) -> Self {
        Self { code: classify(&error).0, error }
    }
}

/// In a call's extensions. It is set when the engine gets the request, and with it the duty to report a refusal.
#[derive(Clone, Default)]
pub(crate) struct ReachedEngine(Arc<AtomicBool>);

impl ReachedEngine {
    pub(crate) fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Stands before every call. Each refusal of a proof passes through here, whichever layer made it.
pub(crate) async fn admit(State(daemon): State<Arc<Daemon>>, mut request: Request, next: Next) -> Response {
    let is_submission = Submission::at(request.uri().path()).is_some();
    let reached_engine = ReachedEngine::default();
    request.extensions_mut().insert(reached_engine.clone());

    let (label, received) = daemon.uploads.receive(request, &daemon.drain).await;
    let (response, error) = match received {
        Ok(request) => (next.run(request).await, None),
        Err(refusal) => (refusal.to_status().into_http(), Some(refusal.error)),
    };
    let status = Status::from_header_map(response.headers()).filter(|status| status.code() != Code::Ok);
    let Some(status) = status.filter(|_| is_submission) else { return response };

    // Between here and the engine a message can only prove to be malformed.
    let error = error.unwrap_or_else(|| EngineError::BadInput(status.message().to_owned()));
    if !reached_engine.0.load(Ordering::Relaxed) && error != EngineError::Cancelled {
        daemon.engine.report_refusal(&label.request_id, label.kind, &error);
    }
    if status.code() == Code::Unavailable {
        daemon.drain.hold().await;
    }
    response
}

impl Uploads {
    pub(crate) fn new(max_message: u64, host_budget: u64) -> Self {
        Self { rooms: Rooms::new(host_budget), max_message, least: Pace::LEAST, brisk: Pace::BRISK }
    }

    /// Reads the whole message. The extensions of the resulting request hold its places.
    async fn receive(&self, request: Request, drain: &Drain) -> (Label, Result<Request, Refusal>) {
        let (mut parts, body) = request.into_parts();
        let mut upload = Upload {
            uploads: self,
            submission: Submission::at(parts.uri.path()),
            takes_sealing: drain.takes_sealing(),
            reader: Reader::new(body, self.least, self.brisk),
            label: Label::default(),
        };
        upload.reader.claims.arriving = upload.submission.map(|_| drain.arrive());
        let received = upload.receive().await.map(|()| {
            let (body, claims) = upload.reader.finish();
            parts.extensions.insert(Arc::new(claims));
            Request::from_parts(parts, body)
        });
        (upload.label, received)
    }

    fn check_length(&self, length: u64) -> Result<(), Refusal> {
        if length > self.max_message {
            let error = EngineError::TooLarge(format!(
                "the message has {length} bytes; the limit is {}. Raise daemon.max_message_bytes, or \
                 prove it from a file with `precast prove`, without --addr",
                Size(self.max_message)
            ));
            return Err(Refusal { code: Code::ResourceExhausted, error });
        }
        if length > HEAD {
            self.rooms.check(length)?;
        }
        Ok(())
    }
}

/// One message on its way in.
struct Upload<'a> {
    uploads: &'a Uploads,
    submission: Option<Submission>,
    /// Whether the daemon took sealing calls when this call began.
    takes_sealing: bool,
    reader: Reader,
    label: Label,
}

impl Upload<'_> {
    async fn receive(&mut self) -> Result<(), Refusal> {
        let rooms = &self.uploads.rooms;
        let length = self.reader.length().await?;
        // What came with the header serves to name the request, should it be refused for its length.
        self.read_to(0, length).await?;
        self.uploads.check_length(length)?;
        self.read_to(length.min(HEAD), length).await?;

        let is_urgent = self.submission.is_none() || self.label.kind == Some(Kind::WinningPost);
        if is_urgent && length <= HEAD {
            return Ok(());
        }
        let lane = if self.label.kind.is_some_and(is_post) {
            &rooms.post
        } else {
            let buffered = length.min(HEAD + u64::from(STREAM_WINDOW));
            self.reader.claims.waiting = Some(rooms.waiting.try_enter(buffered).ok_or_else(busy)?);
            &rooms.sealing
        };
        if length > HEAD {
            self.reader.claims.reading = Some(lane.share(length - HEAD));
            self.read_to(length, length).await?;
        }
        self.reader.claims.decoding = Some(rooms.decode(lane, length).await);
        Ok(())
    }

    /// Reads at least `bytes` of a message of `length` bytes, and refuses it if its label calls for that.
    async fn read_to(&mut self, bytes: u64, length: u64) -> Result<(), Refusal> {
        self.reader.read_to(bytes).await?;
        self.reader.truncate(length);
        let Some(submission) = self.submission else { return Ok(()) };
        self.label = submission.label(self.reader.message());

        // Decoded, an empty vanilla proof takes twelve times the room that it takes here.
        if self.label.vanilla_proofs > MAX_VANILLA_PROOFS {
            let message =
                format!("more than {MAX_VANILLA_PROOFS} vanilla proofs, the most that any circuit holds");
            return Err(EngineError::BadInput(message).into());
        }
        if !self.takes_sealing && self.label.kind.is_some_and(|kind| !is_post(kind)) {
            let message = "the daemon is draining, and takes no more sealing work";
            return Err(EngineError::Unavailable(message.into()).into());
        }
        Ok(())
    }
}

fn busy() -> EngineError {
    EngineError::Busy("the requests now arriving fill their share of memory.total_budget; try later".into())
}
