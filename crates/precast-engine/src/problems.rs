//! What an operator should hear about the contents of the parameter folder.

use std::path::Path;

use precast_filecoin::{CircuitId, Kind};

/// The PoSt circuits that are not among `present` although another circuit of their sector size is, each with
/// a sentence for the operator.
pub fn missing_posts(present: &[CircuitId]) -> Vec<(CircuitId, String)> {
    let is_missing = |circuit: &CircuitId| {
        !present.contains(circuit) && present.iter().any(|other| other.size() == circuit.size())
    };
    let problem = |circuit: CircuitId| {
        let cost = match circuit.kind() {
            Kind::WindowPost => "deadline",
            Kind::WinningPost => "block",
            _ => return None,
        };
        let remedy = fetch_remedy(circuit);
        Some((circuit, format!("there are no {circuit} parameters, which would cost a {cost}; {remedy}")))
    };
    CircuitId::all().filter(is_missing).filter_map(problem).collect()
}

pub(crate) fn folder_problems(folder: &Path, present: &[CircuitId]) -> Vec<String> {
    if present.is_empty() {
        return vec![format!(
            "no parameters can be read in {folder:?}; run `precast params fetch CIRCUIT`, or choose another folder"
        )];
    }
    missing_posts(present).into_iter().map(|(_, problem)| problem).collect()
}

pub(crate) fn fetch_remedy(circuit: CircuitId) -> String {
    format!("run `precast params fetch {circuit}`")
}
