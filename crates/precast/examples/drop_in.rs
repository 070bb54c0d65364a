//! Proves a sample of each circuit named, through the calls that replace `filecoin-proofs-api`'s.
//!
//! ```sh
//! export FIL_PROOFS_PARAMETER_CACHE=$PWD/target/params
//! cargo run --release -- params generate porep-2k snap-2k wpost-2k winning-2k
//! cargo run --release --example drop_in porep-2k snap-2k wpost-2k winning-2k
//! ```

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use precast::filecoin::{
    PartitionProofBytes, RegisteredPoStProof, RegisteredUpdateProof, post, seal, update,
};
use precast::{Kind, Request, SectorSize, prover_id, sample, stock};

/// Hands the contents of a 2 KiB request to the call of its kind.
pub(crate) fn call(request: &Request) -> Result<Vec<u8>> {
    let array = |bytes: &[u8]| <[u8; 32]>::try_from(bytes);
    let miner = prover_id(request.miner_id);
    let Request { vanilla_proofs: proofs, randomness, .. } = request;
    Ok(match request.proof_kind.context("the request has no kind")? {
        Kind::PoRep => {
            let file: serde_json::Value = serde_json::from_slice(&request.vanilla_proof)?;
            let output = BASE64_STANDARD.decode(file["Phase1Out"].as_str().context("no Phase1Out")?)?;
            seal::seal_commit_phase2(serde_json::from_slice(&output)?, miner, request.sector_number.into())?
                .proof
        }
        Kind::Snap => {
            let proofs = proofs.iter().cloned().map(PartitionProofBytes).collect();
            let [old, new, data] =
                [&request.comm_r_old, &request.comm_r_new, &request.comm_d_new].map(|c| array(c));
            let proof = RegisteredUpdateProof::StackedDrg2KiBV1;
            update::generate_empty_sector_update_proof_with_vanilla(proof, proofs, old?, new?, data?)?.0
        }
        Kind::WindowPost => {
            let proof = RegisteredPoStProof::StackedDrgWindow2KiBV1_2;
            post::generate_single_window_post_with_vanilla(proof, &array(randomness)?, miner, proofs, 0)?.0
        }
        Kind::WinningPost => {
            let proof = RegisteredPoStProof::StackedDrgWinning2KiBV1;
            post::generate_winning_post_with_vanilla(proof, &array(randomness)?, miner, proofs)?.remove(0).1
        }
    })
}

/// Proves a sample of the circuit with this name, and has the stock verifier judge that.
pub(crate) fn prove(name: &str) -> Result<()> {
    let circuit: precast::CircuitId = name.parse()?;
    ensure!(circuit.size() == SectorSize::KiB2, "this example is for 2 KiB sectors, not {circuit}");
    let request = sample(circuit, 1)?;
    let proof = call(&request)?;
    ensure!(stock::verify(&request, &proof)?, "the stock verifier rejects the {circuit} proof");
    println!("{circuit}: the stock verifier accepts the {} bytes", proof.len());
    Ok(())
}

fn main() -> Result<()> {
    ensure!(std::env::args().len() > 1, "name a circuit, such as wpost-2k");
    std::env::args().skip(1).try_for_each(|name| prove(&name))
}
