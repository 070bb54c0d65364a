//! The JSON object in which Lotus and Curio wrap a C1 output.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::RequestError;
use crate::error::require;
use crate::request::json::{self, Object};
use crate::request::refuse_bare_output;

/// The answer to a non-interactive PoRep. That to any other is its raw proofs in either case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ProofForm {
    /// The SnarkPack aggregate, as from the stock `seal_commit_phase2`.
    #[default]
    Aggregate,
    /// The partitions' Groth16 proofs in order, as from the stock `seal_commit_phase2_circuit_proofs`.
    Raw,
}

pub(super) struct Wrapper {
    pub(super) sector_number: u64,
    pub(super) sector_size: u64,
    pub(super) form: ProofForm,
    pub(super) output: Vec<u8>,
}

impl Wrapper {
    pub(super) fn parse(file: &[u8]) -> Result<Self, RequestError> {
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

    pub(super) fn to_json(&self) -> Vec<u8> {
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
