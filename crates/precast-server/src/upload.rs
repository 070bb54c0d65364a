//! Reads a call's message inside the daemon's limits and its share of the host budget.
//!
//! A large message waits, unread, until there is room for it; HTTP/2's flow control holds its sender back.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use prost::encoding::{DecodeContext, decode_key, decode_varint, skip_field};
use tokio::sync::RwLock;
use tokio_stream::StreamExt;
use tonic::Status;

use crate::protocol::pb::ProofKind;
use crate::rooms::Rooms;

/// What a sender may have under way on one call. A message up to this size, such as any WinningPoSt, is
/// small: it is read at once.
pub(crate) const STREAM_WINDOW: u32 = 1 << 20;
/// With every call's window full, the connection's must still have room, or waiting calls would starve the
/// ones that they wait for.
pub(crate) const CONNECTION_WINDOW: u32 = (MAX_STREAMS + 1) * STREAM_WINDOW;
pub(crate) const MAX_STREAMS: u32 = 2000;

/// A sender that is silent for this long loses its place.
const PATIENCE: Duration = Duration::from_secs(60);
/// The sectors of a 32 GiB WindowPoSt. The engine checks the exact limit of each circuit.
const MAX_VANILLA_PROOFS: usize = 2349;
/// A gRPC message starts with a flag byte and its big-endian length.
const HEADER: usize = 5;
/// The numbers of `ProveRequest.submit`, and of `proof_kind` and `vanilla_proofs` in it.
const SUBMIT: u32 = 1;
const PROOF_KIND: u32 = 2;
const VANILLA_PROOFS: u32 = 11;

pub(crate) struct Uploads {
    pub(crate) rooms: Rooms,
    pub(crate) max_message: u64,
    /// Each call shares it until the engine has its request.
    under_way: Arc<RwLock<()>>,
}

pub(crate) async fn admit(State(uploads): State<Arc<Uploads>>, request: Request, next: Next) -> Response {
    match uploads.receive(request).await {
        Ok(request) => next.run(request).await,
        Err(status) => status.into_http(),
    }
}

impl Uploads {
    pub(crate) fn new(max_message: u64, host_budget: u64) -> Self {
        Self { rooms: Rooms::new(host_budget), max_message, under_way: Arc::default() }
    }

    /// Waits until the calls that have begun by now have reached the engine, or a sender has had its time.
    pub(crate) async fn settle(&self) {
        let _ = tokio::time::timeout(PATIENCE, self.under_way.write()).await;
    }

    /// Reads the whole message. The result's extensions hold its places.
    async fn receive(&self, request: Request) -> Result<Request, Status> {
        let under_way = self.under_way.clone().try_read_owned().ok();
        let (mut head, body) = request.into_parts();
        let (mut stream, mut bytes) = (body.into_data_stream(), Vec::new());
        read_to(HEADER, &mut stream, &mut bytes).await?;
        let length = self.length(&bytes)?;
        let small = length <= STREAM_WINDOW.into();

        let mut place = self.rooms.waiting.try_enter(length.min(STREAM_WINDOW.into()));
        if !small {
            self.rooms.check(length)?;
            let _waiting = place.ok_or_else(busy)?;
            place = Some(self.rooms.reading.enter(length).await);
        }
        read_to(HEADER + length as usize, &mut stream, &mut bytes).await?;
        bytes.truncate(HEADER + length as usize);

        let kind = inspect(head.uri.path(), &bytes[HEADER..])?;
        let urgent = small && kind.is_none_or(|kind| kind == ProofKind::WinningPost as u64);
        let decoding = match &place {
            _ if urgent => None,
            Some(_) => Some(self.rooms.decode(length).await),
            None => return Err(busy()),
        };
        head.extensions.insert(Arc::new((under_way, place, decoding)));
        Ok(Request::from_parts(head, Body::from(bytes)))
    }

    fn length(&self, header: &[u8]) -> Result<u64, Status> {
        let length = u32::from_be_bytes([header[1], header[2], header[3], header[4]]).into();
        if length <= self.max_message {
            return Ok(length);
        }
        Err(Status::resource_exhausted(format!(
            "the message has {length} bytes; the limit is {} MiB. Raise daemon.max_message_bytes, or prove \
             it from a file with `precast prove`, without --addr",
            self.max_message >> 20
        )))
    }
}

fn busy() -> Status {
    Status::resource_exhausted("the requests now arriving fill their share of memory.total_budget; try later")
}

async fn read_to(length: usize, stream: &mut BodyDataStream, bytes: &mut Vec<u8>) -> Result<(), Status> {
    while bytes.len() < length {
        match tokio::time::timeout(PATIENCE, stream.next()).await {
            Ok(Some(Ok(chunk))) => bytes.extend_from_slice(&chunk),
            Ok(_) => return Err(Status::invalid_argument("the message is cut short")),
            Err(_) => return Err(Status::deadline_exceeded("no more of the message came for a minute")),
        }
    }
    Ok(())
}

/// The `proof_kind` of a call that asks for a proof, found without decoding its message.
fn inspect(method: &str, message: &[u8]) -> Result<Option<u64>, Status> {
    let (mut kind, mut vanilla_proofs) = (0, 0);
    let mut visit = |(tag, mut value): (u32, &[u8])| match tag {
        PROOF_KIND => kind = decode_varint(&mut value).unwrap_or(0),
        VANILLA_PROOFS => vanilla_proofs += 1,
        _ => {}
    };
    match method.rsplit('/').next() {
        Some("SubmitProof") => fields(message).for_each(visit),
        Some("Prove") => {
            for (_, mut submit) in fields(message).filter(|&(tag, _)| tag == SUBMIT) {
                if decode_varint(&mut submit).is_ok() {
                    fields(submit).for_each(&mut visit);
                }
            }
        }
        _ => return Ok(None),
    }
    // Decoded, an empty vanilla proof takes twelve times the room that it takes here.
    if vanilla_proofs > MAX_VANILLA_PROOFS {
        let message =
            format!("more than {MAX_VANILLA_PROOFS} vanilla proofs, the most that any circuit holds");
        return Err(Status::invalid_argument(message));
    }
    Ok(Some(kind))
}

/// The numbers and encoded values of a message's fields, up to the first fault in it.
pub(crate) fn fields(mut message: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    std::iter::from_fn(move || {
        let (tag, wire_type) = decode_key(&mut message).ok()?;
        let value = message;
        skip_field(wire_type, tag, &mut message, DecodeContext::default()).ok()?;
        Some((tag, &value[..value.len() - message.len()]))
    })
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use tonic::Code;

    use super::*;
    use crate::protocol::pb;

    const MIB: usize = 1 << 20;

    fn call(method: &str, claimed: usize, message: &[u8]) -> Request {
        let body = Body::from([&[0][..], &(claimed as u32).to_be_bytes(), message].concat());
        Request::post(format!("/cuzk.v1.ProvingEngine/{method}")).body(body).unwrap()
    }

    /// A `Prove` call whose message has a little under `bytes` bytes.
    fn prove(kind: ProofKind, bytes: usize) -> Request {
        let (proof_kind, vanilla_proof) = (kind.into(), vec![0; bytes - 20]);
        let submit = Some(pb::SubmitProofRequest { proof_kind, vanilla_proof, ..Default::default() });
        let message = pb::ProveRequest { submit }.encode_to_vec();
        call("Prove", message.len(), &message)
    }

    #[tokio::test]
    async fn messages_wait_for_room_then_are_refused_but_never_a_winning_post() {
        // Room to decode one of these, to read two, and for two more to wait.
        let uploads = Arc::new(Uploads::new(256 << 20, 128 << 20));
        let porep = |bytes| prove(ProofKind::PorepSealCommit, bytes);
        let first = uploads.receive(porep(2 * MIB)).await.unwrap();
        let mut others = Vec::new();
        for _ in 0..3 {
            let (uploads, request) = (uploads.clone(), porep(2 * MIB));
            others.push(tokio::spawn(async move { uploads.receive(request).await.map(drop) }));
            tokio::task::yield_now().await;
        }
        assert_eq!((uploads.rooms.used(), uploads.rooms.size()), (16 << 20, 16 << 20));
        for bytes in [100, 2 * MIB] {
            assert_eq!(uploads.receive(porep(bytes)).await.unwrap_err().message(), busy().message());
        }
        uploads.receive(prove(ProofKind::WinningPost, MIB)).await.unwrap();
        uploads.receive(call("CancelProof", 3, b"\x0a\x01a")).await.unwrap();

        assert!(!others.iter().any(|other| other.is_finished()));
        drop(first);
        for other in others {
            other.await.unwrap().unwrap();
        }
        assert_eq!(uploads.rooms.used(), 0);
    }

    #[tokio::test]
    async fn a_length_over_a_limit_or_a_false_one_is_refused_and_keeps_no_room() {
        for (limit, budget, claimed, code, cause) in [
            (
                256,
                64,
                256 * MIB + 1,
                Code::ResourceExhausted,
                "the limit is 256 MiB. Raise daemon.max_message",
            ),
            (256, 64, 256 * MIB, Code::InvalidArgument, "cut short"),
            (700, 4, 650 * MIB, Code::InvalidArgument, "cut short"),
            (700, 3, 650 * MIB, Code::FailedPrecondition, "needs a host budget of 3.81 GiB"),
        ] {
            let uploads = Uploads::new(limit << 20, budget << 30);
            let refusal = uploads.receive(call("Prove", claimed, &[0; 10])).await.unwrap_err();
            assert!(refusal.code() == code && refusal.message().contains(cause), "{refusal}");
            assert_eq!(uploads.rooms.used(), 0);
        }
    }

    #[tokio::test]
    async fn a_drain_waits_for_the_calls_that_began_before_it() {
        let uploads = Arc::new(Uploads::new(256 << 20, 1 << 30));
        let early = uploads.receive(prove(ProofKind::WinningPost, 100)).await.unwrap();
        let shared = uploads.clone();
        let settled = tokio::spawn(async move { shared.settle().await });
        tokio::task::yield_now().await;
        let _late = uploads.receive(prove(ProofKind::WinningPost, 100)).await.unwrap();
        assert!(!settled.is_finished());
        drop(early);
        tokio::task::yield_now().await;
        assert!(settled.is_finished());
    }
}
