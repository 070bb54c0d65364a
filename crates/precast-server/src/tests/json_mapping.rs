//! Request files against prost-reflect's JSON mapping of the protocol.
//!
//! `Request` reads JSON itself, since it must name the field of every fault, decode 51 MB of base64 in parallel, and
//! accept what editors save. These tests hold its table of fields to the `.proto`.

use precast_filecoin::{Kind, Priority, Request};
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};
use serde_json::Value;

use crate::protocol::{DESCRIPTORS, pb};

fn descriptor() -> MessageDescriptor {
    DescriptorPool::decode(DESCRIPTORS).unwrap().get_message_by_name("cuzk.v1.SubmitProofRequest").unwrap()
}

/// A request of each kind and priority, in which every field has a value of its own.
fn requests() -> impl Iterator<Item = Request> {
    Kind::ALL.into_iter().zip(Priority::ALL).map(|(kind, priority)| Request {
        request_id: "a \"label\"".into(),
        proof_kind: Some(kind),
        sector_size: 2048,
        registered_proof: 5,
        priority: Some(priority),
        vanilla_proof: vec![0xfb, 0xff],
        vanilla_proofs: vec![vec![1], Vec::new(), vec![2, 3]],
        sector_number: u64::MAX,
        miner_id: 1000,
        randomness: vec![4; 32],
        partition_index: 7,
        comm_r_old: vec![5; 32],
        comm_r_new: vec![6; 32],
        comm_d_new: vec![7; 32],
    })
}

fn json_of(request: &Request, options: &SerializeOptions) -> Value {
    let mut message = DynamicMessage::new(descriptor());
    message.transcode_from(&pb::SubmitProofRequest::from(request.clone())).unwrap();
    message.serialize_with_options(serde_json::value::Serializer, options).unwrap()
}

#[test]
fn a_request_is_written_as_prost_reflect_writes_it() {
    for request in requests() {
        let written: Value = serde_json::from_str(&request.to_json()).unwrap();
        assert_eq!(written, json_of(&request, &SerializeOptions::new()));
        assert_eq!(written.as_object().unwrap().len(), descriptor().fields().len(), "a field is left out");
    }
}

#[test]
fn every_form_that_prost_reflect_writes_is_read() {
    let forms = [
        SerializeOptions::new(),
        SerializeOptions::new().use_proto_field_name(true),
        SerializeOptions::new().use_enum_numbers(true),
        SerializeOptions::new().stringify_64_bit_integers(false),
        SerializeOptions::new().skip_default_fields(false),
    ];
    for request in requests().chain([Request::default()]) {
        for form in &forms {
            let text = json_of(&request, form).to_string();
            assert_eq!(Request::from_json(text.as_bytes()).as_ref(), Ok(&request), "{text}");
        }
    }
}
