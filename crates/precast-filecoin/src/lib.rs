//! Filecoin requests as circuits, witnesses and public inputs for the precast prover.
