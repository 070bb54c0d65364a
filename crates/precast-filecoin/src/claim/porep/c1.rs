//! The output of the first commit phase: typed, or as JSON, in base64, in a JSON wrapper.

use std::borrow::Cow;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use filecoin_proofs_api::seal::{SealCommitPhase1Output, VanillaSealProof};
use filecoin_proofs_api::{ApiFeature, RegisteredSealProof};
use rayon::prelude::*;
use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::PoRep;
use crate::claim::wire::{Node, Opening, decode_each};
use crate::error::require;
use crate::list::List;
use crate::registry::{SEAL, prover_id};
use crate::request::json::{self, Object, syntax_error};
use crate::request::refuse_bare_output;
use crate::vanilla::{encode, encode_each};
use crate::{CircuitId, Kind, Request, RequestError};

/// Those of a non-interactive PoRep of a production sector.
const MAX_PARTITIONS: usize = 126;

/// The challenges of one partition.
type Partition<T> = List<T, 18>;

/// The answer to a non-interactive PoRep. That to any other is its raw proofs in either case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ProofForm {
    /// The SnarkPack aggregate, as from the stock `seal_commit_phase2`.
    #[default]
    Aggregate,
    /// The partitions' Groth16 proofs in order, as from the stock `seal_commit_phase2_circuit_proofs`.
    Raw,
}

/// The stock `SealCommitPhase1Output`, with its vanilla proofs in some form.
#[derive(Deserialize, Serialize)]
struct Output<Proofs> {
    registered_proof: RegisteredSealProof,
    vanilla_proofs: Proofs,
    comm_r: [u8; 32],
    comm_d: [u8; 32],
    replica_id: [u8; 32],
    seed: [u8; 32],
    ticket: [u8; 32],
}

/// The stock `VanillaSealProof`: the partitions, under the name of a proof. A second entry is refused unread,
/// since a list of short items takes many times the room of its text. The challenges stay text, to be
/// parsed in parallel.
#[derive(Default)]
struct Tagged<'a>(Option<(&'a str, List<Partition<&'a RawValue>, MAX_PARTITIONS>)>);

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
#[derive(Deserialize, Serialize)]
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

#[derive(Deserialize, Serialize)]
pub(crate) struct Columns {
    pub(crate) c_x: ColumnOpening,
    pub(crate) drg_parents: List<ColumnOpening, 6>,
    pub(crate) exp_parents: List<ColumnOpening, 8>,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct ColumnOpening {
    pub(crate) column: Column,
    #[serde(rename = "inclusion_proof")]
    pub(crate) opening: Opening,
}

/// A node's label in each layer.
#[derive(Deserialize, Serialize)]
pub(crate) struct Column {
    pub(crate) index: u32,
    pub(crate) rows: List<Node, 11>,
}

/// What is hashed into one label.
#[derive(Deserialize, Serialize)]
pub(crate) struct Labeling {
    pub(crate) parents: List<Node, 37>,
    pub(crate) layer_index: u32,
    pub(crate) node: u64,
}

/// The JSON object around the C1 output.
struct Wrapper {
    sector_number: u64,
    sector_size: u64,
    form: ProofForm,
    output: Vec<u8>,
}

impl Wrapper {
    fn parse(file: &[u8]) -> Result<Self, RequestError> {
        let mut object = Object::parse(json::utf8(file)?)?;
        refuse_bare_output(&object)?;
        require!(object.has("Phase1Out"), "it has no Phase1Out");
        Ok(Self {
            sector_number: object.take("SectorNum").integer()?,
            sector_size: object.take("SectorSize").size()?,
            form: if object.take("RawProofs").boolean()? { ProofForm::Raw } else { ProofForm::Aggregate },
            output: object.take("Phase1Out").bytes()?,
        })
    }

    fn to_json(&self) -> Vec<u8> {
        let Self { sector_number, sector_size, form, output } = self;
        let is_raw = *form == ProofForm::Raw;
        let mut text = format!(
            r#"{{"SectorNum":{sector_number},"SectorSize":{sector_size},"RawProofs":{is_raw},"Phase1Out":""#
        );
        BASE64_STANDARD.encode_string(output, &mut text);
        text.push_str(r#""}"#);
        text.into_bytes()
    }
}

impl<'a> Output<Tagged<'a>> {
    fn parse(text: &'a str) -> Result<Self, RequestError> {
        serde_json::from_str(text).map_err(syntax_error)
    }

    /// The text of each partition's challenges.
    fn partitions(&self) -> Result<&[Partition<&'a RawValue>], RequestError> {
        let tag = self.tag();
        match &self.vanilla_proofs.0 {
            Some((found, partitions)) if *found == tag => Ok(partitions),
            _ => Err(RequestError::new(format_args!("vanilla_proofs is not tagged {tag}"))),
        }
    }
}

impl<Proofs> Output<Proofs> {
    fn circuit(&self) -> CircuitId {
        CircuitId::of_seal(self.registered_proof)
    }

    /// The stock enum names the partitions after the first proof of their sector size.
    fn tag(&self) -> String {
        format!("{:?}", SEAL[self.circuit().size() as usize])
    }

    fn is_non_interactive(&self) -> bool {
        self.registered_proof.feature_enabled(ApiFeature::NonInteractivePoRep)
    }

    fn with_proofs<Other>(&self, vanilla_proofs: Other) -> Output<Other> {
        let Self { registered_proof, comm_r, comm_d, replica_id, seed, ticket, .. } = *self;
        Output { registered_proof, vanilla_proofs, comm_r, comm_d, replica_id, seed, ticket }
    }
}

impl Output<Vec<Vec<Challenge>>> {
    fn into_claim(
        self,
        prover_id: Option<[u8; 32]>,
        sector_number: u64,
        form: ProofForm,
    ) -> Result<PoRep, RequestError> {
        Ok(PoRep {
            circuit: self.circuit(),
            proof: self.registered_proof,
            is_aggregated: self.is_non_interactive() && form == ProofForm::Aggregate,
            prover_id,
            sector_number,
            comm_r: Node::named("comm_r", &self.comm_r)?,
            comm_d: Node::named("comm_d", &self.comm_d)?,
            replica_id: Node::named("replica_id", &self.replica_id)?,
            seed: self.seed,
            ticket: self.ticket,
            partitions: self.vanilla_proofs,
        })
    }
}

fn parse_challenges(partitions: &[Partition<&RawValue>]) -> Result<Vec<Vec<Challenge>>, RequestError> {
    let partition = |(k, challenges): (usize, &Partition<&RawValue>)| {
        let parse = |(n, text): (usize, &&RawValue)| {
            serde_json::from_str(text.get())
                .map_err(|error| syntax_error(error).within(format_args!("partition {k}: challenge {n}")))
        };
        challenges.par_iter().enumerate().map(parse).collect::<Vec<_>>().into_iter().collect()
    };
    partitions.par_iter().enumerate().map(partition).collect::<Vec<_>>().into_iter().collect()
}

/// Reads partitions that are in bincode, each as the stock list of its challenges.
fn decode_partitions(
    encoded: &[Cow<'_, [u8]>],
    circuit: CircuitId,
) -> Result<Vec<Vec<Challenge>>, RequestError> {
    let partitions = decode_each::<Partition<Challenge>>(encoded, MAX_PARTITIONS, circuit)?;
    partitions.into_iter().map(|partition| Ok(partition?.0)).collect()
}

/// Each partition of a typed C1 output in bincode.
pub(crate) fn encode_partitions(output: &SealCommitPhase1Output) -> Vec<Vec<u8>> {
    use VanillaSealProof::*;
    match &output.vanilla_proofs {
        StackedDrg2KiBV1(partitions) | StackedDrg8MiBV1(partitions) | StackedDrg512MiBV1(partitions) => {
            partitions.par_iter().map(encode).collect()
        }
        StackedDrg32GiBV1(partitions) => partitions.par_iter().map(encode).collect(),
        StackedDrg64GiBV1(partitions) => partitions.par_iter().map(encode).collect(),
    }
}

impl PoRep {
    /// `partitions` come from [`encode_partitions`].
    pub(crate) fn from_stock(
        output: &SealCommitPhase1Output,
        partitions: &[Cow<'_, [u8]>],
        prover_id: Option<[u8; 32]>,
        sector_number: u64,
        form: ProofForm,
    ) -> Result<Self, RequestError> {
        let SealCommitPhase1Output { registered_proof, comm_r, comm_d, replica_id, seed, ticket, .. } =
            *output;
        let vanilla_proofs = decode_partitions(partitions, CircuitId::of_seal(registered_proof))?;
        let replica_id = replica_id.into();
        let output = Output { registered_proof, vanilla_proofs, comm_r, comm_d, replica_id, seed, ticket };
        output.into_claim(prover_id, sector_number, form)
    }

    pub(crate) fn decode(request: &Request) -> Result<Self, RequestError> {
        require!(!request.vanilla_proof.is_empty(), "vanilla_proof is empty, where PoRep has its C1 output");
        let wrapper = Wrapper::parse(&request.vanilla_proof).map_err(|error| error.within("the C1 file"))?;
        let in_output = |error: RequestError| error.within("Phase1Out");
        let output = json::utf8(&wrapper.output).and_then(Output::parse).map_err(in_output)?;
        let sector_number = check_labels(request, &wrapper, output.registered_proof)?;
        let partitions = match output.partitions().map_err(in_output)? {
            [] if !request.vanilla_proofs.is_empty() => {
                decode_partitions(&encode_each(&request.vanilla_proofs), output.circuit())?
            }
            partitions => parse_challenges(partitions)?,
        };
        output.with_proofs(partitions).into_claim(
            Some(prover_id(request.miner_id)),
            sector_number,
            wrapper.form,
        )
    }
}

/// Checks that the request, its wrapper and the C1 output's `proof` agree, and returns the sector's number.
fn check_labels(
    request: &Request,
    wrapper: &Wrapper,
    proof: RegisteredSealProof,
) -> Result<u64, RequestError> {
    let number = proof as u64;
    require!(
        [0, number].contains(&request.registered_proof),
        "registered_proof is {}, but the C1 output is of {number} ({proof:?})",
        request.registered_proof
    );
    let size = request.labelled_circuit(Kind::PoRep, number)?.size();
    require!(
        [0, size.bytes()].contains(&wrapper.sector_size),
        "SectorSize is {}, but the C1 output is of a {size} sector",
        wrapper.sector_size
    );
    let sector_number = request.sector_number.max(wrapper.sector_number);
    require!(
        [request.sector_number, wrapper.sector_number]
            .iter()
            .all(|number| [0, sector_number].contains(number)),
        "sector_number is {}, but the C1 file's SectorNum is {}",
        request.sector_number,
        wrapper.sector_number
    );
    Ok(sector_number)
}

impl Request {
    /// The request for a PoRep, from the JSON of the stock `SealCommitPhase1Output`.
    ///
    /// An interactive PoRep is wrapped as Curio wraps it. The JSON of a non-interactive one is far over the
    /// daemon's default message limit, so its partitions go into `vanilla_proofs`, in bincode, and fit.
    pub fn porep(
        c1_output: &str,
        miner_id: u64,
        sector_number: u64,
        form: ProofForm,
    ) -> Result<Self, RequestError> {
        let parsed = Output::parse(c1_output)?;
        let sector_size = parsed.circuit().size().bytes();
        let (output, vanilla_proofs) = if parsed.is_non_interactive() {
            let emptied = parsed.with_proofs(json!({ parsed.tag(): [] }));
            let partitions = parse_challenges(parsed.partitions()?)?;
            (json!(emptied).to_string(), partitions.par_iter().map(encode).collect())
        } else {
            (c1_output.to_owned(), Vec::new())
        };
        Ok(Self {
            request_id: format!("porep-{miner_id}-{sector_number}"),
            proof_kind: Some(Kind::PoRep),
            sector_size,
            registered_proof: parsed.registered_proof as u64,
            vanilla_proof: Wrapper { sector_number, sector_size, form, output: output.into_bytes() }
                .to_json(),
            vanilla_proofs,
            sector_number,
            miner_id,
            ..Self::default()
        })
    }
}
