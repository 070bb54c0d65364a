//! `filecoin-proofs-api`, with every call that makes a Groth16 proof replaced. The rest is that crate's own.
//!
//! To switch, write `use precast::filecoin as filecoin_proofs_api;`.
//!
//! The first call starts an [`Engine`](crate::Engine), which lasts as long as the process. It reads
//! parameters where the stock crates do (`FIL_PROOFS_PARAMETER_CACHE`), and [`configure`] can give it
//! devices, memory and a cache folder beforehand.
//!
//! The calls block, and many threads may make them at once, rayon's included. While the engine's queue is
//! full they wait for room.
//!
//! A failure to prove downcasts to an [`EngineError`](crate::EngineError). That of a PoSt with bad sectors
//! also downcasts to the stock `StorageProofsError::FaultySectors`, which lists every one of them. As with
//! the stock calls, a replica that cannot be opened at all is an error without such a list.

mod engine;
pub mod post;
pub mod seal;
mod settings;
pub mod update;

pub use filecoin_proofs_api::*;

pub use self::engine::configure;
pub use self::settings::Settings;

/// Two functions fit in one array only if their signatures are equal.
macro_rules! same_signatures {
    ($($module:ident::$call:ident$(::<$($type:ty),*>)?),*) => {
        const _: () = { $(let _ = [$module::$call$(::<$($type),*>)?, filecoin_proofs_api::$module::$call$(::<$($type),*>)?];)* };
    };
}

same_signatures!(
    seal::seal_commit_phase2,
    seal::seal_commit_phase2_circuit_proofs,
    update::generate_empty_sector_update_proof::<String, String, String, String>,
    update::generate_empty_sector_update_proof_with_vanilla,
    post::generate_window_post,
    post::generate_window_post_with_vanilla,
    post::generate_single_window_post_with_vanilla,
    post::generate_winning_post,
    post::generate_winning_post_with_vanilla
);
