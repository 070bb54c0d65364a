//! A request as a client sends it, before any check.

pub(crate) mod json;
mod mapping;
#[cfg(test)]
mod tests;

use std::fmt;

use serde_json::{Map, Value, json};

use self::json::Object;
pub(crate) use self::mapping::read_kind;
use self::mapping::{read_fields, write_fields};
use crate::error::require;
use crate::{CircuitId, Kind, RequestError};

/// How urgent a client says that its request is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Priority {
    /// After everything else.
    Low,
    /// What Curio gives sealing.
    Normal,
    /// What Curio gives WindowPoSt.
    High,
    /// What Curio gives WinningPoSt.
    Critical,
}

impl Priority {
    /// Every priority, in the order of the protocol's values 1 to 4.
    pub const ALL: [Self; 4] = [Self::Low, Self::Normal, Self::High, Self::Critical];
}

/// The fields of the protocol's `SubmitProofRequest`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Request {
    /// The client's label. Curio reuses it for different work.
    pub request_id: String,
    /// The kind of proof; `None` is the protocol's unspecified value.
    pub proof_kind: Option<Kind>,
    /// The sector size in bytes, or 0 to go by `registered_proof`.
    pub sector_size: u64,
    /// The network's number for the proof. For PoRep, 0 defers to the C1 output.
    pub registered_proof: u64,
    /// `None` asks for the kind's default.
    pub priority: Option<Priority>,
    /// PoRep: the C1 file, a JSON object with `SectorNum`, `Phase1Out` and `SectorSize`.
    pub vanilla_proof: Vec<u8>,
    /// PoSt: one bincode proof for each sector. SnapDeals: one for each partition.
    pub vanilla_proofs: Vec<Vec<u8>>,
    /// PoRep: the sector's number, or 0 to go by the C1 file.
    pub sector_number: u64,
    /// The miner's actor number.
    pub miner_id: u64,
    /// PoSt: the 32 bytes from which the challenges are drawn.
    pub randomness: Vec<u8>,
    /// WindowPoSt: the partition's place in the proof.
    pub partition_index: u32,
    /// SnapDeals: the replica's commitment before the update.
    pub comm_r_old: Vec<u8>,
    /// SnapDeals: the replica's commitment after it.
    pub comm_r_new: Vec<u8>,
    /// SnapDeals: the commitment to the new data.
    pub comm_d_new: Vec<u8>,
}

impl Request {
    /// Reads the protobuf JSON mapping of `SubmitProofRequest` or `ProveRequest`, or a bare C1 file.
    ///
    /// `bytes` are a file's, in UTF-8 or UTF-16. A C1 file does not say whose sector it is: set
    /// [`miner_id`](Self::miner_id) afterwards.
    pub fn from_json(bytes: &[u8]) -> Result<Self, RequestError> {
        let text = json::file_text(bytes)?;
        refuse_bare_list(&text)?;
        let mut object = Object::parse(&text)?;
        refuse_bare_output(&object)?;
        if object.has("Phase1Out") {
            let vanilla_proof = text.as_bytes().to_vec();
            return Ok(Self { proof_kind: Some(Kind::PoRep), vanilla_proof, ..Self::default() });
        }
        if object.has("submit") {
            let inner = object.take("submit").object()?;
            object.finish()?;
            object = inner;
        }
        let request = read_fields(&mut object)?;
        object.finish()?;
        Ok(request)
    }

    /// The protobuf JSON mapping of `SubmitProofRequest`, without the fields that have their default.
    pub fn to_json(&self) -> String {
        let defaults = [Value::Null, json!(""), json!([]), json!(0)];
        let set = write_fields(self).into_iter().filter(|(_, value)| !defaults.contains(value));
        let object: Map<_, _> = set.map(|(name, value)| (name.to_owned(), value)).collect();
        format!("{:#}\n", Value::Object(object))
    }

    /// The bytes of vanilla proof that the request holds.
    pub fn payload_bytes(&self) -> usize {
        self.vanilla_proof.len() + self.vanilla_proofs.iter().map(Vec::len).sum::<usize>()
    }

    pub(crate) fn kind(&self) -> Result<Kind, RequestError> {
        self.proof_kind.ok_or_else(|| RequestError::new("proof_kind is not set"))
    }

    /// The circuit of `registered_proof`, unless `sector_size` contradicts it.
    pub(crate) fn labelled_circuit(
        &self,
        kind: Kind,
        registered_proof: u64,
    ) -> Result<CircuitId, RequestError> {
        let circuit = CircuitId::from_registered(kind, registered_proof)?;
        require!(
            [0, circuit.size().bytes()].contains(&self.sector_size),
            "sector_size is {}, but registered_proof {registered_proof} is for {} sectors",
            self.sector_size,
            circuit.size()
        );
        Ok(circuit)
    }
}

/// Recognizes the stock output where its wrapper or a request should be.
pub(crate) fn refuse_bare_output(object: &Object<'_>) -> Result<(), RequestError> {
    require!(
        !(object.has("vanilla_proofs") && object.has("replica_id")),
        "it is a bare Phase1Out, which lacks its sector number; wrap it as {}",
        r#"{"SectorNum": NUMBER, "Phase1Out": "ITS BASE64"}"#
    );
    Ok(())
}

/// Recognizes a list of strings, which is how lotus-bench saves the vanilla proofs of SnapDeals.
fn refuse_bare_list(text: &str) -> Result<(), RequestError> {
    let items = text.trim_start().strip_prefix('[');
    require!(
        !items.is_some_and(|items| items.trim_start().starts_with('"')),
        "it is a bare list of vanilla proofs, as lotus-bench writes for SnapDeals; make it the \
         vanilla_proofs of an object that also has proof_kind, registered_proof, comm_r_old, comm_r_new and \
         comm_d_new (for a PoSt, randomness and miner_id in place of the commitments)"
    );
    Ok(())
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("request_id", &self.request_id)
            .field("proof_kind", &self.proof_kind)
            .field("registered_proof", &self.registered_proof)
            .field("miner_id", &self.miner_id)
            .field("payload_bytes", &self.payload_bytes())
            .finish_non_exhaustive()
    }
}
