//! What a message says about itself, found without decoding it.

use precast_filecoin::Kind;
use prost::encoding::{DecodeContext, decode_key, decode_varint, skip_field};

use crate::protocol::kind_of;

/// The numbers of `ProveRequest.submit`, and of three fields in it.
const SUBMIT: u32 = 1;
const REQUEST_ID: u32 = 1;
const PROOF_KIND: u32 = 2;
const VANILLA_PROOFS: u32 = 11;
/// The most of a `request_id` that is kept for the log.
const MAX_ID_BYTES: usize = 1024;

/// The two calls that ask for a proof.
#[derive(Clone, Copy)]
pub(super) enum Submission {
    Prove,
    SubmitProof,
}

#[derive(Default)]
pub(super) struct Label {
    pub(super) request_id: String,
    pub(super) kind: Option<Kind>,
    pub(super) vanilla_proofs: usize,
}

impl Submission {
    pub(super) fn at(path: &str) -> Option<Self> {
        match path.rsplit('/').next() {
            Some("Prove") => Some(Self::Prove),
            Some("SubmitProof") => Some(Self::SubmitProof),
            _ => None,
        }
    }

    /// Reads as much of the label as `message` has. It may be only the beginning of one.
    pub(super) fn label(self, message: &[u8]) -> Label {
        let mut label = Label::default();
        match self {
            Self::SubmitProof => label.read(message),
            Self::Prove => {
                let submits = fields(message).filter(|&(tag, _)| tag == SUBMIT);
                submits.for_each(|(_, submit)| label.read(without_length(submit)));
            }
        }
        label
    }
}

impl Label {
    fn read(&mut self, submit: &[u8]) {
        for (tag, mut value) in fields(submit) {
            match tag {
                REQUEST_ID => {
                    let id = without_length(value);
                    self.request_id = String::from_utf8_lossy(&id[..id.len().min(MAX_ID_BYTES)]).into_owned();
                }
                // Protobuf cuts an enumeration's number to 32 bits.
                PROOF_KIND => {
                    self.kind = decode_varint(&mut value).ok().and_then(|kind| kind_of(kind as i32))
                }
                VANILLA_PROOFS => self.vanilla_proofs += 1,
                _ => {}
            }
        }
    }
}

/// The contents of a value that begins with its length.
fn without_length(mut value: &[u8]) -> &[u8] {
    if decode_varint(&mut value).is_ok() { value } else { &[] }
}

/// The numbers and encoded values of a message's fields. A value that is cut short or malformed runs to
/// the end of the message.
pub(crate) fn fields(mut message: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    std::iter::from_fn(move || {
        let (tag, wire_type) = decode_key(&mut message).ok()?;
        let value = message;
        if skip_field(wire_type, tag, &mut message, DecodeContext::default()).is_err() {
            message = &[];
        }
        Some((tag, &value[..value.len() - message.len()]))
    })
}
