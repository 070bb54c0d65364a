//! `precast params list` and `check`.

use anyhow::{Result, bail, ensure};
use precast_filecoin::{CircuitId, ParamsDir, ParamsError, Provenance};
use precast_io::Size;
use serde_json::json;

use super::catalog::{self, Official, Role};
use crate::options::Options;
use crate::output;

/// Prints one file's line.
pub(super) fn print(file: &Official, state: &str, problem: Option<&str>, json: bool) -> Result<()> {
    let bytes = file.path.metadata().ok().map(|found| found.len());
    let result = json!({
        "circuit": file.owner(),
        "file": file.role.extension(),
        "path": file.path.to_string_lossy(),
        "cid": file.cid,
        "official_digest": file.digest,
        "bytes": bytes,
        "state": state,
        "problem": problem,
    });
    let size = bytes.map_or("-".into(), |bytes| Size(bytes).to_string());
    let name = file.path.file_name().unwrap_or_default().display();
    output::print(json, &result, format_args!("{file:<20} {state:<11} {size:>11}  {name}"))
}

pub(super) fn list(options: &Options) -> Result<()> {
    let params = options.params_dir().allow_unofficial(false);
    for file in catalog::files(&params, CircuitId::all()) {
        let (state, problem) = match file.is_present()?.then(|| file.provenance(&params)) {
            None if file.partial_path().exists() => ("partial".into(), None),
            None => ("missing".into(), None),
            Some(Ok(provenance)) => (provenance.to_string(), None),
            Some(Err(ParamsError::Unofficial { .. })) => (Provenance::Unofficial.to_string(), None),
            Some(Err(error)) => ("unusable".into(), Some(error.to_string())),
        };
        print(&file, &state, problem.as_deref(), options.json)?;
    }
    Ok(())
}

/// Checks the files of `circuits`, or with none every file that is present.
pub(super) fn check(circuits: &[CircuitId], options: &Options) -> Result<()> {
    let params = options.params_dir();
    let named = !circuits.is_empty();
    let circuits = if named { circuits.to_vec() } else { CircuitId::all().collect() };
    let (mut checked, mut problems) = (0, Vec::new());
    for file in catalog::files(&params, circuits) {
        let (state, problem) = if file.is_present()? {
            match judge(&file, &params) {
                Ok(provenance) => (provenance.to_string(), None),
                Err(error) => ("bad".into(), Some(format!("{error:#}"))),
            }
        } else if named {
            let problem = format!("there is no {:?}; run `precast params fetch {}`", file.path, file.circuit);
            ("missing".into(), (file.role != Role::Aggregation).then_some(problem))
        } else {
            continue;
        };
        print(&file, &state, problem.as_deref(), options.json)?;
        problems.extend(problem);
        checked += 1;
    }
    ensure!(checked > 0, "{:?} has no parameter files; run `precast params fetch CIRCUIT`", params.path());
    ensure!(problems.is_empty(), "{}", problems.join("; "));
    Ok(())
}

/// Official files are judged by their digest. Others have none, so the folder's rule is all there is.
pub(super) fn judge(file: &Official, params: &ParamsDir) -> Result<Provenance> {
    let by_rule = file.provenance(params);
    if let Ok(provenance) = by_rule
        && (provenance != Provenance::Official || file.role != Role::Params)
    {
        return Ok(provenance);
    }
    let digest = file.digest_at(&file.path)?;
    if digest == file.digest {
        return Ok(Provenance::Official);
    }
    let Official { path, circuit, digest: official, .. } = file;
    let cause = match by_rule {
        Err(error @ (ParamsError::Srs(_) | ParamsError::Swapped { .. } | ParamsError::File { .. })) => {
            format!(" ({error})")
        }
        _ => String::new(),
    };
    bail!(
        "{path:?} has digest {digest}, not the official {official}{cause}; \
         run `precast params fetch --replace {circuit}`"
    )
}
