//! A fast Groth16 prover for Filecoin.
