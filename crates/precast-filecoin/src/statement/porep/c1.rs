//! The output of the first commit phase: JSON, in base64, in a JSON wrapper.

use std::fmt;

use filecoin_proofs_api::RegisteredSealProof;
use rayon::prelude::*;
use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::PoRep;
use crate::error::require;
use crate::registry::{SEAL, prover_id};
use crate::request::json::{self, Object, syntax_error};
use crate::statement::wire::{List, Node, Opening};
use crate::{Kind, Request, RequestError};

/// The stock `SealCommitPhase1Output`. Its challenges stay text, to be parsed in parallel.
#[derive(Deserialize)]
struct Output<'a> {
    registered_proof: RegisteredSealProof,
    #[serde(borrow)]
    vanilla_proofs: Tagged<'a>,
    comm_r: [u8; 32],
    comm_d: [u8; 32],
    replica_id: [u8; 32],
    seed: [u8; 32],
    ticket: [u8; 32],
}

/// The stock `VanillaSealProof`: the partitions, under the name of a proof. A second entry is refused unread,
/// since a list of short items takes many times the room of its text.
#[derive(Default)]
struct Tagged<'a>(Option<(&'a str, List<List<&'a RawValue, 18>, 126>)>);

impl<'de: 'a, 'a> Deserialize<'de> for Tagged<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Tagged::default())
    }
}

impl<'de> Visitor<'de> for Tagged<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let entry = map.next_entry()?;
        if entry.is_some() && map.next_key::<IgnoredAny>()?.is_some() {
            return Err(A::Error::custom("vanilla_proofs has more than one tag"));
        }
        Ok(Self(entry))
    }
}

/// The stock `stacked::Proof`: the answer to one challenge.
#[derive(Deserialize)]
pub(crate) struct Challenge {
    #[serde(rename = "comm_d_proofs")]
    pub(crate) data: Opening,
    #[serde(rename = "comm_r_last_proof")]
    pub(crate) replica: Opening,
    #[serde(rename = "replica_column_proofs")]
    pub(crate) columns: Columns,
    #[serde(rename = "labeling_proofs")]
    pub(crate) labelings: List<Labeling, 11>,
    #[serde(rename = "encoding_proof")]
    pub(crate) encoding: Labeling,
}

#[derive(Deserialize)]
pub(crate) struct Columns {
    pub(crate) c_x: ColumnOpening,
    pub(crate) drg_parents: List<ColumnOpening, 6>,
    pub(crate) exp_parents: List<ColumnOpening, 8>,
}

#[derive(Deserialize)]
pub(crate) struct ColumnOpening {
    pub(crate) column: Column,
    #[serde(rename = "inclusion_proof")]
    pub(crate) opening: Opening,
}

/// A node's label in each layer.
#[derive(Deserialize)]
pub(crate) struct Column {
    pub(crate) index: u32,
    pub(crate) rows: List<Node, 11>,
}

/// What is hashed into one label.
#[derive(Deserialize)]
pub(crate) struct Labeling {
    pub(crate) parents: List<Node, 37>,
    pub(crate) layer_index: u32,
    pub(crate) node: u64,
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

/// The wrapper's sector number, sector size and decoded `Phase1Out`.
fn unwrap(file: &[u8]) -> Result<(u64, u64, Vec<u8>), RequestError> {
    let text = json::text(file)?;
    let mut object = Object::parse(&text)?;
    refuse_bare_output(&object)?;
    require!(object.has("Phase1Out"), "it has no Phase1Out");
    Ok((
        object.take("SectorNum").integer()?,
        object.take("SectorSize").size()?,
        object.take("Phase1Out").bytes()?,
    ))
}

fn parse_challenges(partitions: &[List<&RawValue, 18>]) -> Result<Vec<Vec<Challenge>>, RequestError> {
    let partition = |(k, challenges): (usize, &List<&RawValue, 18>)| {
        let parse = |(n, text): (usize, &&RawValue)| {
            serde_json::from_str(text.get())
                .map_err(|error| syntax_error(error).within(format_args!("partition {k}: challenge {n}")))
        };
        challenges.par_iter().enumerate().map(parse).collect::<Vec<_>>().into_iter().collect()
    };
    partitions.par_iter().enumerate().map(partition).collect::<Vec<_>>().into_iter().collect()
}

impl PoRep {
    pub(crate) fn decode(request: &Request) -> Result<Self, RequestError> {
        require!(!request.vanilla_proof.is_empty(), "vanilla_proof is empty, where PoRep has its C1 output");
        let (wrapped_number, wrapped_size, output) =
            unwrap(&request.vanilla_proof).map_err(|error| error.within("the C1 file"))?;
        let in_output = |error: RequestError| error.within("Phase1Out");
        let text = json::text(&output).map_err(in_output)?;
        let output: Output<'_> = serde_json::from_str(&text).map_err(syntax_error).map_err(in_output)?;

        let proof = output.registered_proof;
        let number = SEAL.iter().position(|&seal| seal == proof).expect("the table is complete") as u64;
        require!(
            [0, number].contains(&request.registered_proof),
            "registered_proof is {}, but the C1 output is of {number} ({proof:?})",
            request.registered_proof
        );
        let circuit = request.labelled_circuit(Kind::PoRep, number)?;
        require!(
            [0, circuit.size().bytes()].contains(&wrapped_size),
            "SectorSize is {wrapped_size}, but the C1 output is of a {} sector",
            circuit.size()
        );
        let sector_number = request.sector_number.max(wrapped_number);
        require!(
            [request.sector_number, wrapped_number].iter().all(|number| [0, sector_number].contains(number)),
            "sector_number is {}, but the C1 file's SectorNum is {wrapped_number}",
            request.sector_number
        );
        let tag = format!("{:?}", SEAL[circuit.size() as usize]);
        let tagged = output.vanilla_proofs.0.filter(|(found, _)| *found == tag);
        let (_, partitions) = tagged.ok_or_else(|| {
            in_output(RequestError::new(format_args!("vanilla_proofs is not tagged {tag}")))
        })?;
        Ok(Self {
            circuit,
            proof,
            miner_id: request.miner_id,
            prover_id: prover_id(request.miner_id),
            sector_number,
            comm_r: Node::named("comm_r", &output.comm_r)?,
            comm_d: Node::named("comm_d", &output.comm_d)?,
            replica_id: Node::named("replica_id", &output.replica_id)?,
            seed: output.seed,
            ticket: output.ticket,
            partitions: parse_challenges(&partitions)?,
        })
    }
}
