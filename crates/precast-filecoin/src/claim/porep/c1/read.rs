//! The ways from a C1 output to a claim, and to a request.

use std::borrow::Cow;

use filecoin_proofs_api::RegisteredSealProof;
use filecoin_proofs_api::seal::{SealCommitPhase1Output, VanillaSealProof};
use rayon::prelude::*;
use serde_json::json;

use super::output::Output;
use super::wrapper::Wrapper;
use super::{Challenge, MAX_PARTITIONS, Partition, ProofForm};
use crate::claim::porep::PoRep;
use crate::claim::wire::decode_each;
use crate::error::require;
use crate::registry::prover_id;
use crate::request::json;
use crate::vanilla::{encode, encode_each};
use crate::{CircuitId, Kind, Request, RequestError};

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
        output.check_tag().map_err(in_output)?;
        let partitions = if output.has_partitions() || request.vanilla_proofs.is_empty() {
            output.parse_challenges()?
        } else {
            decode_partitions(&encode_each(&request.vanilla_proofs), output.circuit())?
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
        parsed.check_tag()?;
        let sector_size = parsed.circuit().size().bytes();
        let (output, vanilla_proofs) = if parsed.is_non_interactive() {
            let emptied = parsed.with_proofs(json!({ parsed.tag(): [] }));
            let partitions = parsed.parse_challenges()?;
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
