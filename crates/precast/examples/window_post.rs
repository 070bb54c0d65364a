//! Proves a 2 KiB WindowPoSt through the call that replaces `filecoin-proofs-api`'s.
//!
//! ```sh
//! export FIL_PROOFS_PARAMETER_CACHE=$PWD/target/params
//! cargo run -- params generate wpost-2k
//! cargo run --example window_post
//! ```

use anyhow::{Result, ensure};
// Before the switch: `use filecoin_proofs_api::{RegisteredPoStProof, post};`
use precast::filecoin::{RegisteredPoStProof, post};
use precast::{prover_id, sample, stock};

fn main() -> Result<()> {
    // A miner reads its vanilla proofs from sealed sectors. These are made up.
    let challenged = sample("wpost-2k".parse()?, 1)?;

    let proof = post::generate_single_window_post_with_vanilla(
        RegisteredPoStProof::StackedDrgWindow2KiBV1_2,
        challenged.randomness[..].try_into()?,
        prover_id(challenged.miner_id),
        &challenged.vanilla_proofs,
        0,
    )?;

    ensure!(stock::verify(&challenged, &proof.0)?, "the stock verifier rejects the proof");
    println!("the stock verifier accepts the {} bytes", proof.0.len());
    Ok(())
}
