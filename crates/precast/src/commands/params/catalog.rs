//! The official files, as the stock crates publish them.

use std::path::PathBuf;
use std::{fmt, io};

use anyhow::{Context, Result};
use precast_filecoin::{CircuitId, Kind, ParamsDir, ParamsError, Provenance};
use storage_proofs_core::parameter_cache::{get_parameter_data_from_id, get_srs_parameter_data_from_id};

use crate::output;

/// What a file is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Vk,
    Params,
    /// The inner-product SRS, which every size of non-interactive PoRep shares.
    Aggregation,
}

impl Role {
    pub(super) fn extension(self) -> &'static str {
        ["vk", "params", "srs"][self as usize]
    }
}

/// An official file, and its place in a parameter folder.
#[derive(Clone, Debug)]
pub(crate) struct Official {
    pub(super) circuit: CircuitId,
    pub(super) role: Role,
    pub(super) path: PathBuf,
    pub(super) cid: String,
    pub(super) digest: String,
}

/// The files of these circuits, each once.
pub(crate) fn files(params: &ParamsDir, circuits: impl IntoIterator<Item = CircuitId>) -> Vec<Official> {
    let mut files: Vec<Official> = Vec::new();
    for circuit in circuits {
        let shared = (circuit.kind() == Kind::PoRep).then(|| (Role::Aggregation, params.aggregation_path()));
        let own = [(Role::Vk, params.vk_path(circuit)), (Role::Params, params.params_path(circuit))];
        for (role, path) in own.into_iter().chain(shared) {
            if files.iter().all(|file| file.path != path) {
                files.push(Official::new(circuit, role, path));
            }
        }
    }
    files
}

impl Official {
    fn new(circuit: CircuitId, role: Role, path: PathBuf) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let data = get_parameter_data_from_id(&name).or_else(|| get_srs_parameter_data_from_id(&name));
        let data = data.expect("the stock crates list every circuit's files");
        let (cid, digest) = (data.cid.clone(), data.digest.clone());
        Self { circuit, role, path, cid, digest }
    }

    /// The circuit's id, or `porep` for the file that its sizes share.
    pub(super) fn owner(&self) -> String {
        match self.role {
            Role::Aggregation => self.circuit.kind().to_string(),
            Role::Vk | Role::Params => self.circuit.to_string(),
        }
    }

    /// Whether anything has the file's name, even a broken link.
    pub(super) fn is_present(&self) -> Result<bool> {
        match self.path.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            found => found.map(|_| true).with_context(|| format!("cannot read {:?}", self.path)),
        }
    }

    /// Where a download gathers. No prover looks for this name.
    pub(crate) fn partial_path(&self) -> PathBuf {
        precast_io::partial_path(&self.path)
    }

    /// More than the file can hold. The stock crates publish no sizes.
    pub(super) fn size_limit(&self) -> u64 {
        match self.role {
            Role::Vk => 4 << 20,
            Role::Aggregation => 512 << 20,
            // That estimate is over 96 bytes a variable. A variable has at most 480 bytes of L, A and B,
            // and about one constraint, which has at most 192 bytes of H.
            Role::Params => 8 * self.circuit.synthesis_bytes(),
        }
    }

    /// The folder's rule, as proving applies it: a `.params` file is judged by its layout and its key.
    pub(super) fn provenance(&self, params: &ParamsDir) -> Result<Provenance, ParamsError> {
        match self.role {
            Role::Vk => params.check_vk(self.circuit),
            Role::Params => params.open(self.circuit).and_then(|_| params.check(self.circuit)),
            Role::Aggregation => params.check_aggregation(self.circuit),
        }
    }

    /// Digests this file's contents at `path`, under a progress bar.
    pub(super) fn digest_at(&self, path: &std::path::Path) -> Result<String> {
        let bar = output::transfer(format_args!("digesting {self}"));
        let progress = |done, total| {
            bar.set_length(total);
            bar.set_position(done);
        };
        Ok(precast_srs::digest(path, &progress)?)
    }
}

impl fmt::Display for Official {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{} .{}", self.owner(), self.role.extension()))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn file(circuit: &str, role: Role) -> Official {
        let files = files(&ParamsDir::new(""), [circuit.parse().unwrap()]);
        files.into_iter().find(|file| file.role == role).unwrap()
    }

    #[test]
    fn every_circuit_has_files_of_its_own() {
        let all = files(&ParamsDir::new(""), CircuitId::all());
        assert_eq!((all.len(), all.iter().map(|file| &file.cid).collect::<BTreeSet<_>>().len()), (41, 41));
        let snap = file("snap-32g", Role::Params).path.display().to_string();
        assert!(snap.starts_with("v28-empty-sector-update-merkletree") && snap.contains("-3b7f44a9"));
        assert_eq!(file("porep-2k", Role::Aggregation).digest, "ae20310138f5ba81451d723f858e3797");
    }

    #[test]
    fn the_limits_admit_the_official_files() {
        for (circuit, role, bytes) in [
            ("porep-32g", Role::Params, 45 << 30),
            ("snap-32g", Role::Params, 34 << 30),
            ("wpost-32g", Role::Params, 58 << 30),
            ("winning-32g", Role::Params, 184 << 20),
            ("wpost-32g", Role::Vk, 868 + 96 * 25_840),
            ("porep-32g", Role::Aggregation, 303_000_000),
        ] {
            let limit = file(circuit, role).size_limit();
            assert!((bytes..8 * bytes).contains(&limit), "{circuit} {role:?}: {limit}");
        }
    }
}
