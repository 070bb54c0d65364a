//! The protobuf JSON mapping of `SubmitProofRequest`, from one table of its fields.
//!
//! A generated reader would name no field in its errors, and would refuse spellings that files may use, such as a
//! sector size by name. The daemon's tests compare this table with prost-reflect's mapping of the `.proto`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::json::{Field, Object};
use crate::{Kind, Priority, Request, RequestError};

/// The protocol's names for `ProofKind`, from 0.
const KINDS: [&str; 5] = [
    "PROOF_KIND_UNSPECIFIED",
    "POREP_SEAL_COMMIT",
    "SNAP_DEALS_UPDATE",
    "WINDOW_POST_PARTITION",
    "WINNING_POST",
];
/// The protocol's names for `Priority`, from 0.
const PRIORITIES: [&str; 5] = ["PRIORITY_UNSPECIFIED", "LOW", "NORMAL", "HIGH", "CRITICAL"];

/// Makes `read_fields` and `write_fields` from each field's name, JSON name, reader and writer.
macro_rules! mapping {
    ($($field:ident, $json_name:literal, $read:expr, $write:expr;)*) => {
        pub(super) fn read_fields(object: &mut Object<'_>) -> Result<Request, RequestError> {
            Ok(Request { $($field: $read(object.take(stringify!($field)))?),* })
        }

        pub(super) fn write_fields(request: &Request) -> Vec<(&'static str, Value)> {
            vec![$(($json_name, $write(&request.$field))),*]
        }
    };
}

mapping! {
    request_id,       "requestId",       read_string,          write_plain;
    proof_kind,       "proofKind",       read_kind,            write_kind;
    sector_size,      "sectorSize",      Field::size,          write_quoted;
    registered_proof, "registeredProof", Field::integer,       write_quoted;
    priority,         "priority",        read_priority,        write_priority;
    vanilla_proof,    "vanillaProof",    Field::bytes,         write_bytes;
    vanilla_proofs,   "vanillaProofs",   Field::list_of_bytes, write_list;
    sector_number,    "sectorNumber",    Field::integer,       write_quoted;
    miner_id,         "minerId",         Field::integer,       write_quoted;
    randomness,       "randomness",      Field::bytes,         write_bytes;
    partition_index,  "partitionIndex",  Field::integer,       write_plain;
    comm_r_old,       "commROld",        Field::bytes,         write_bytes;
    comm_r_new,       "commRNew",        Field::bytes,         write_bytes;
    comm_d_new,       "commDNew",        Field::bytes,         write_bytes;
}

fn read_string(field: Field<'_>) -> Result<String, RequestError> {
    Ok(field.string()?.into_owned())
}

pub(crate) fn read_kind(field: Field<'_>) -> Result<Option<Kind>, RequestError> {
    Ok(field.variant(&KINDS)?.checked_sub(1).map(|i| Kind::ALL[i]))
}

fn read_priority(field: Field<'_>) -> Result<Option<Priority>, RequestError> {
    Ok(field.variant(&PRIORITIES)?.checked_sub(1).map(|i| Priority::ALL[i]))
}

fn write_plain(value: &impl serde::Serialize) -> Value {
    json!(value)
}

/// The mapping quotes numbers of 64 bits.
fn write_quoted(number: &u64) -> Value {
    if *number == 0 { Value::Null } else { number.to_string().into() }
}

fn write_kind(kind: &Option<Kind>) -> Value {
    json!(kind.map(|kind| KINDS[kind as usize + 1]))
}

fn write_priority(priority: &Option<Priority>) -> Value {
    json!(priority.map(|priority| PRIORITIES[priority as usize + 1]))
}

fn write_bytes(bytes: &[u8]) -> Value {
    BASE64_STANDARD.encode(bytes).into()
}

fn write_list(list: &[Vec<u8>]) -> Value {
    list.iter().map(|bytes| write_bytes(bytes)).collect()
}
