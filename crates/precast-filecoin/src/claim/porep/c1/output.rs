//! The stock `SealCommitPhase1Output`, and its JSON.

use std::fmt;

use filecoin_proofs_api::{ApiFeature, RegisteredSealProof};
use rayon::prelude::*;
use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::skeleton::Skeleton;
use super::{Challenge, MAX_CHALLENGES, MAX_PARTITIONS, Partition, ProofForm};
use crate::claim::porep::PoRep;
use crate::claim::wire::Node;
use crate::error::require;
use crate::list::List;
use crate::registry::SEAL;
use crate::request::json::syntax_error;
use crate::{CircuitId, RequestError};

/// The stock `SealCommitPhase1Output`, with its vanilla proofs in some form.
#[derive(Deserialize, Serialize)]
pub(super) struct Output<Proofs> {
    pub(super) registered_proof: RegisteredSealProof,
    pub(super) vanilla_proofs: Proofs,
    pub(super) comm_r: [u8; 32],
    pub(super) comm_d: [u8; 32],
    pub(super) replica_id: [u8; 32],
    pub(super) seed: [u8; 32],
    pub(super) ticket: [u8; 32],
}

impl<Proofs> Output<Proofs> {
    pub(super) fn circuit(&self) -> CircuitId {
        CircuitId::of_seal(self.registered_proof)
    }

    /// The stock enum names the partitions after the first proof of their sector size.
    pub(super) fn tag(&self) -> String {
        format!("{:?}", SEAL[self.circuit().size() as usize])
    }

    pub(super) fn is_non_interactive(&self) -> bool {
        self.registered_proof.feature_enabled(ApiFeature::NonInteractivePoRep)
    }

    pub(super) fn with_proofs<Other>(&self, vanilla_proofs: Other) -> Output<Other> {
        let Self { registered_proof, comm_r, comm_d, replica_id, seed, ticket, .. } = *self;
        Output { registered_proof, vanilla_proofs, comm_r, comm_d, replica_id, seed, ticket }
    }
}

impl Output<Vec<Vec<Challenge>>> {
    pub(super) fn into_claim(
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

/// A C1 output whose challenges are still text, to be parsed in parallel.
pub(super) struct Text<'a> {
    whole: &'a str,
    tag: Option<String>,
    partitions: Vec<Vec<&'a str>>,
}

impl<'a> Output<Text<'a>> {
    pub(super) fn parse(text: &'a str) -> Result<Self, RequestError> {
        Self::parse_skeleton(text).map_or_else(|| Self::parse_whole(text), Ok)
    }

    /// The quick way, which does not read the challenges. It leaves every error to the slow one.
    fn parse_skeleton(text: &'a str) -> Option<Self> {
        let skeleton = Skeleton::of(text, MAX_PARTITIONS * MAX_CHALLENGES)?;
        let bare = Output::<Text<'_>>::parse_whole(&skeleton.text).ok()?;
        let mut cuts = skeleton.cuts.into_iter();
        let mut partitions = Vec::new();
        for stubs in &bare.vanilla_proofs.partitions {
            let restore = |&stub: &&str| cuts.next().filter(|_| stub == Skeleton::STUB);
            partitions.push(stubs.iter().map(restore).collect::<Option<_>>()?);
        }
        let tag = bare.vanilla_proofs.tag.clone();
        // If a cut is left over, one of them was not a challenge, and the rest were matched to the wrong stubs.
        cuts.next().is_none().then(|| bare.with_proofs(Text { whole: text, tag, partitions }))
    }

    fn parse_whole(text: &'a str) -> Result<Self, RequestError> {
        let output: Output<Tagged<'a>> = serde_json::from_str(text).map_err(syntax_error)?;
        let entry = output.vanilla_proofs.0.as_ref();
        let partitions = entry.iter().flat_map(|(_, partitions)| partitions.iter());
        Ok(output.with_proofs(Text {
            whole: text,
            tag: entry.map(|(tag, _)| (*tag).to_owned()),
            partitions: partitions
                .map(|partition| partition.iter().map(|&raw| raw.get()).collect())
                .collect(),
        }))
    }

    pub(super) fn has_partitions(&self) -> bool {
        !self.vanilla_proofs.partitions.is_empty()
    }

    pub(super) fn check_tag(&self) -> Result<(), RequestError> {
        let tag = self.tag();
        require!(self.vanilla_proofs.tag.as_ref() == Some(&tag), "vanilla_proofs is not tagged {tag}");
        Ok(())
    }

    /// The challenges of each partition. The error is that of the earliest.
    pub(super) fn parse_challenges(&self) -> Result<Vec<Vec<Challenge>>, RequestError> {
        let partition = |(k, challenges): (usize, &Vec<&str>)| {
            let parse = |(n, text): (usize, &&str)| {
                serde_json::from_str(text)
                    .map_err(|error| syntax_error(error).within(format_args!("partition {k}: challenge {n}")))
            };
            challenges.par_iter().enumerate().map(parse).collect::<Vec<_>>().into_iter().collect()
        };
        let partitions: Vec<_> =
            self.vanilla_proofs.partitions.par_iter().enumerate().map(partition).collect();
        partitions.into_iter().collect::<Result<_, _>>().or_else(|error| {
            // Text that is not JSON may have been cut in the wrong places, so its fault is sought in the whole.
            Self::parse_whole(self.vanilla_proofs.whole).map_err(|error| error.within("Phase1Out"))?;
            Err(error)
        })
    }
}

/// The stock `VanillaSealProof`: the partitions, under the name of a proof. A second entry is refused unread,
/// since a list of short items takes many times the room of its text.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_skeleton_gives_what_the_whole_text_gives_or_nothing() {
        let values = ["comm_r", "comm_d", "replica_id", "seed", "ticket"]
            .map(|name| format!(r#""{name}":{:?}"#, [0; 32]));
        let output = |other: &str, partitions: &str| {
            let proofs = format!(r#""vanilla_proofs":{{"T":{partitions}}}"#);
            format!(r#"{{{other}"registered_proof":"StackedDrg2KiBV1",{proofs},{}}}"#, values.join(","))
        };
        for (text, is_quick) in [
            (output("", r#"[[{"a":{"b":[1]}}, {"}":"{{"}], [], [ {} ]]"#), true),
            (output(r#""é":{"flat":"{"},"#, "[[{}]]"), true),
            (output("", r#"[[{"a":"\"}"}]]"#), false),
            (output(r#""x":{"y":{"z":1}},"#, r#"[[{"a":1}]]"#), false),
            (output(r#""x":{"y":{"z":1}},"#, "[[7]]"), false),
        ] {
            let whole = Output::parse_whole(&text).unwrap().vanilla_proofs.partitions;
            let quick = Output::parse_skeleton(&text).map(|output| output.vanilla_proofs.partitions);
            assert_eq!(quick, is_quick.then_some(whole), "{text}");
        }

        let broken = output("", r#"[[{"a":[1,,2]}]]"#);
        let error = Output::parse(&broken).unwrap().parse_challenges().err().unwrap();
        assert_eq!(error, Output::parse_whole(&broken).err().unwrap().within("Phase1Out"));
        assert!(Output::parse_skeleton(&broken[..80]).is_none());
    }
}
