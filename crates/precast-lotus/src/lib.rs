//! A remote worker for an unmodified `lotus-miner`, which has a precast daemon prove its tasks.
//!
//! Two facts about the miner shape it. Three errors from a C2 send the sector back to hours of sealing, so only
//! bad input is ever reported. The miner waits for an answer without a limit, so a call is kept on disk until
//! the miner has its answer.
//!
//! Everything here blocks, and keeps its async runtime to itself.

mod api_info;
mod auth;
mod config;
mod error;
mod miner;
mod post;
mod registration;
mod resources;
mod rpc;
mod sealing;
mod store;
mod waiting;
mod wire;
mod worker;

pub use api_info::ApiInfo;
pub use config::{Config, Role};
pub use error::LotusError;
pub use worker::Worker;
