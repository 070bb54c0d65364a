//! The messages that ask for a proof: what their beginning says, and their decoding.

use axum::http::Extensions;
use precast_filecoin::{Kind, Request};
use prost::bytes::{Buf, Bytes};
use prost::{DecodeError, Message};

use crate::history::labels_of;
use crate::protocol::{kind_of, pb};

/// The sectors of a 32 GiB WindowPoSt. The engine checks the exact limit of each circuit.
pub(super) const MAX_VANILLA_PROOFS: usize = 2349;
/// The most of a `request_id` that is kept for the log.
const MAX_ID_BYTES: usize = 1024;
/// The first byte of the field `ProveRequest.submit`, before its length: number 1, length-delimited.
const SUBMIT_KEY: u8 = 0x0a;

/// The two calls that ask for a proof.
#[derive(Clone, Copy)]
pub(super) enum Submission {
    Prove,
    SubmitProof,
}

/// What admission needs to know of a request.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Summary {
    pub(super) request_id: String,
    pub(super) kind: Option<Kind>,
    pub(super) has_too_many_proofs: bool,
    /// These three follow the vanilla proofs, so they are zero until nearly all of a message has come.
    sector_number: u64,
    miner_id: u64,
    partition_index: u32,
}

impl Summary {
    /// What the history says of a request that was refused before the engine had it.
    pub(super) fn labels(self) -> pb::JobLabels {
        let mut labels = labels_of(&Request {
            request_id: self.request_id,
            proof_kind: self.kind,
            sector_number: self.sector_number,
            miner_id: self.miner_id,
            partition_index: self.partition_index,
            ..Request::default()
        });
        // The partition follows the miner in a message. Without the miner, a zero is a partition that was not read.
        labels.partition_index = labels.miner_id.and(labels.partition_index);
        labels
    }
}

/// The fields of `SubmitProofRequest` that a [`Summary`] is made of. Decoding them copies nothing.
#[derive(PartialEq, Message)]
struct SubmitFields {
    #[prost(bytes = "bytes", tag = "1")]
    request_id: Bytes,
    #[prost(int32, tag = "2")]
    proof_kind: i32,
    #[prost(bytes = "bytes", repeated, tag = "11")]
    vanilla_proofs: Vec<Bytes>,
    #[prost(uint64, tag = "20")]
    sector_number: u64,
    #[prost(uint64, tag = "21")]
    miner_id: u64,
    #[prost(uint32, tag = "23")]
    partition_index: u32,
}

/// The same for `ProveRequest`.
#[derive(Message)]
struct ProveFields {
    #[prost(message, required, tag = "1")]
    submit: SubmitFields,
}

impl Submission {
    pub(super) fn at(path: &str) -> Option<Self> {
        match path.rsplit('/').next() {
            Some("Prove") => Some(Self::Prove),
            Some("SubmitProof") => Some(Self::SubmitProof),
            _ => None,
        }
    }

    /// Summarizes a message, or as much of one as has come.
    pub(super) fn summarize(self, message: Bytes) -> Summary {
        let mut input = BoundedInput::new(message.clone());
        // A message that is cut short fails to decode, and leaves the fields before the cut.
        let mut fields = ProveFields::default();
        let _ = match self {
            Self::SubmitProof => fields.submit.merge(&mut input),
            Self::Prove => fields.merge(&mut input),
        };
        // But prost does not enter a nested message that is cut short, so that one is unwrapped here.
        if let (Self::Prove, Some(submit)) = (self, unfinished_submit(message)) {
            return Self::SubmitProof.summarize(submit);
        }
        let SubmitFields { request_id, proof_kind, vanilla_proofs, sector_number, miner_id, partition_index } =
            fields.submit;
        Summary {
            request_id: String::from_utf8_lossy(&request_id[..request_id.len().min(MAX_ID_BYTES)])
                .into_owned(),
            kind: kind_of(proof_kind),
            has_too_many_proofs: vanilla_proofs.len() > MAX_VANILLA_PROOFS || input.values_left == 0,
            sector_number,
            miner_id,
            partition_index,
        }
    }

    /// Decodes a whole message into a call's `extensions`, where its handler takes it from. A PoRep's C1 file
    /// stays in the buffer of `message`; tonic would first copy all of it into a buffer of its own.
    pub(super) fn decode(self, message: Bytes, extensions: &mut Extensions) -> Result<(), DecodeError> {
        match self {
            Self::Prove => drop(extensions.insert(pb::ProveRequest::decode(message)?)),
            Self::SubmitProof => drop(extensions.insert(pb::SubmitProofRequest::decode(message)?)),
        }
        Ok(())
    }
}

/// What has come of `submit`, if a `ProveRequest` starts with that field and ends inside it.
fn unfinished_submit(mut message: Bytes) -> Option<Bytes> {
    message.try_get_u8().ok().filter(|&key| key == SUBMIT_KEY)?;
    let length = prost::decode_length_delimiter(&mut message).ok()?;
    (message.len() < length).then_some(message)
}

/// A message that ends early once more `bytes` values were taken from it than any request has.
///
/// An empty vanilla proof is two bytes on the wire and sixteen times that in a list, so an unbounded list
/// could take gigabytes.
struct BoundedInput {
    message: Bytes,
    values_left: usize,
}

impl BoundedInput {
    fn new(message: Bytes) -> Self {
        // Protobuf lets a `request_id` be repeated, so the bound is well above the number of proofs.
        Self { message, values_left: 2 * MAX_VANILLA_PROOFS }
    }
}

impl Buf for BoundedInput {
    fn remaining(&self) -> usize {
        self.message.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.message.chunk()
    }

    fn advance(&mut self, count: usize) {
        self.message.advance(count);
    }

    fn copy_to_bytes(&mut self, length: usize) -> Bytes {
        let value = self.message.split_to(length);
        self.values_left = self.values_left.saturating_sub(1);
        if self.values_left == 0 {
            self.message.clear();
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn submit(proofs: usize) -> pb::SubmitProofRequest {
        pb::SubmitProofRequest {
            request_id: "id".into(),
            proof_kind: pb::ProofKind::WindowPostPartition.into(),
            vanilla_proofs: vec![vec![7; 10]; proofs],
            ..Default::default()
        }
    }

    fn both_calls(submit: pb::SubmitProofRequest) -> [(Submission, Bytes); 2] {
        let bare = submit.encode_to_vec();
        let wrapped = pb::ProveRequest { submit: Some(submit) }.encode_to_vec();
        [(Submission::SubmitProof, bare.into()), (Submission::Prove, wrapped.into())]
    }

    #[test]
    fn a_message_is_summarized_wherever_it_is_cut_after_its_kind() {
        let expected =
            Summary { request_id: "id".into(), kind: Some(Kind::WindowPost), ..Summary::default() };
        for (submission, message) in both_calls(submit(20)) {
            for length in 9..=message.len() {
                assert_eq!(submission.summarize(message.slice(..length)), expected, "{length}");
            }
            assert_eq!(submission.summarize(message.slice(..1)), Summary::default());
        }
    }

    #[test]
    fn too_many_proofs_are_noticed_however_they_are_spread() {
        for (proofs, too_many) in [(2349, false), (2350, true), (100_000, true)] {
            for (submission, message) in both_calls(submit(proofs)) {
                assert_eq!(submission.summarize(message).has_too_many_proofs, too_many, "{proofs}");
            }
        }
        // Protobuf joins the lists of messages that follow each other.
        for (submission, message) in both_calls(submit(1200)) {
            assert!(submission.summarize(message.repeat(2).into()).has_too_many_proofs);
        }
        // Repeated ids must not use up the bound and so hide the proofs behind them.
        for ((submission, id), (_, proofs)) in both_calls(submit(0)).into_iter().zip(both_calls(submit(3000)))
        {
            let message = [id.repeat(2 * MAX_VANILLA_PROOFS), proofs.into()].concat();
            assert!(submission.summarize(message.into()).has_too_many_proofs);
        }
    }

    #[test]
    fn a_flood_of_empty_proofs_is_not_listed() {
        let flood = pb::SubmitProofRequest { vanilla_proofs: vec![Vec::new(); 100_000], ..submit(0) };
        let mut fields = SubmitFields::default();
        let _ = fields.merge(BoundedInput::new(flood.encode_to_vec().into()));
        assert!(fields.vanilla_proofs.len() <= 2 * MAX_VANILLA_PROOFS);
    }

    #[test]
    fn a_c1_file_reaches_the_engine_in_the_buffer_that_it_was_read_into() {
        let file: Vec<u8> = (0..1 << 20).map(|index| index as u8).collect();
        let message =
            pb::SubmitProofRequest { vanilla_proof: file.clone().into(), ..submit(0) }.encode_to_vec();
        let buffer = message.as_ptr();
        let mut extensions = Extensions::new();
        Submission::SubmitProof.decode(message.into(), &mut extensions).unwrap();
        let request = Request::try_from(extensions.remove::<pb::SubmitProofRequest>().unwrap()).unwrap();
        assert!(request.vanilla_proof == file);
        assert_eq!(request.vanilla_proof.as_ptr(), buffer);
    }
}
