//! Bounds the memory of requests that are on their way to the engine, whose own budget starts there.
//!
//! A large message waits, unread, until there is room for it; HTTP/2's flow control holds its sender back.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use prost::encoding::{DecodeContext, decode_key, decode_varint, skip_field};
use tokio::sync::Semaphore;
use tokio_stream::StreamExt;
use tonic::Status;

use crate::protocol::MAX_MESSAGE_BYTES;

/// What a sender may have under way on one call. A message up to this size, such as any WinningPoSt,
/// never waits.
pub(crate) const STREAM_WINDOW: u32 = 1 << 20;
/// With every call's window full, the connection's must still have room, or waiting calls would starve the
/// ones that they wait for.
pub(crate) const CONNECTION_WINDOW: u32 = (MAX_STREAMS + 1) * STREAM_WINDOW;
pub(crate) const MAX_STREAMS: u32 = 2000;

/// The bytes of large messages that are read and parsed at once.
pub(crate) const ROOM: usize = 2 * MAX_MESSAGE_BYTES;
/// A sender that is silent for this long loses its place.
const PATIENCE: Duration = Duration::from_secs(60);
/// The sectors of a 32 GiB WindowPoSt. The engine checks the exact limit of each circuit.
const MAX_VANILLA_PROOFS: usize = 2349;
/// A gRPC message starts with a flag byte and its big-endian length.
const HEADER: usize = 5;

pub(crate) async fn admit(State(room): State<Arc<Semaphore>>, request: Request, next: Next) -> Response {
    match receive(room, request).await {
        Ok(request) => next.run(request).await,
        Err(status) => status.into_http(),
    }
}

async fn receive(room: Arc<Semaphore>, request: Request) -> Result<Request, Status> {
    let (mut head, body) = request.into_parts();
    let (mut stream, mut bytes) = (body.into_data_stream(), Vec::new());
    read_to(HEADER, &mut stream, &mut bytes).await?;
    let length = u32::from_be_bytes([bytes[1], bytes[2], bytes[3], bytes[4]]);
    if length as usize > MAX_MESSAGE_BYTES {
        return Err(Status::resource_exhausted(format!(
            "the message has {length} bytes; the limit is 256 MiB"
        )));
    }
    if length > STREAM_WINDOW {
        let place =
            room.acquire_many_owned(length).await.map_err(|error| Status::internal(error.to_string()))?;
        head.extensions.insert(Arc::new(place));
    }
    read_to(HEADER + length as usize, &mut stream, &mut bytes).await?;
    bytes.truncate(HEADER + length as usize);

    // Decoded, an empty vanilla proof takes twelve times the room that it takes here.
    let vanilla_proofs: &[u32] = if head.uri.path().ends_with("/Prove") { &[1, 11] } else { &[11] };
    if count(&bytes[HEADER..], vanilla_proofs) > MAX_VANILLA_PROOFS {
        let message =
            format!("more than {MAX_VANILLA_PROOFS} vanilla proofs, the most that any circuit holds");
        return Err(Status::invalid_argument(message));
    }
    Ok(Request::from_parts(head, Body::from(bytes)))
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

/// How often the field at `path` occurs in an encoded message, up to the first fault in it.
fn count(mut message: &[u8], path: &[u32]) -> usize {
    let mut found = 0;
    while let Ok((tag, wire_type)) = decode_key(&mut message) {
        let mut value = message;
        if skip_field(wire_type, tag, &mut message, DecodeContext::default()).is_err() {
            break;
        }
        value = &value[..value.len() - message.len()];
        found += match path {
            [last] if *last == tag => 1,
            [outer, inner @ ..] if *outer == tag => {
                decode_varint(&mut value).map_or(0, |_| count(value, inner))
            }
            _ => 0,
        };
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(claimed: u32, sent: usize) -> Request {
        Request::new(Body::from([&[0][..], &claimed.to_be_bytes(), &vec![0; sent]].concat()))
    }

    #[tokio::test]
    async fn a_large_message_waits_for_room_and_a_small_one_does_not() {
        let large = || call(2 * STREAM_WINDOW, 2 * STREAM_WINDOW as usize);
        let room = Arc::new(Semaphore::new(3 * STREAM_WINDOW as usize));
        let first = receive(room.clone(), large()).await.unwrap();
        let second = tokio::spawn(receive(room.clone(), large()));
        tokio::task::yield_now().await;
        receive(room, call(100, 100)).await.unwrap();
        assert!(!second.is_finished());
        drop(first);
        second.await.unwrap().unwrap();
    }

    #[tokio::test]
    async fn a_false_length_is_refused_and_keeps_no_room() {
        let room = Arc::new(Semaphore::new(ROOM));
        for (claimed, cause) in [((256 << 20) + 1, "the limit is 256 MiB"), (256 << 20, "cut short")] {
            let refusal = receive(room.clone(), call(claimed, 10)).await.unwrap_err();
            assert!(refusal.message().contains(cause), "{refusal}");
        }
        assert_eq!(room.available_permits(), ROOM);
    }
}
