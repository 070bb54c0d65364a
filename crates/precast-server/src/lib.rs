//! The precast daemon: cuzk's gRPC protocol, status pages and configuration, and a client for it.
//!
//! Everything here blocks, and keeps its async runtime to itself.

mod accept;
mod address;
mod agent;
mod announce;
mod bad_sectors;
mod budget;
mod client;
mod config;
mod daemon;
mod drain;
mod error;
mod grpc;
mod hints;
mod history;
mod http;
mod jobs;
mod listener;
mod log;
mod metrics;
mod patient;
mod protocol;
mod report;
mod routes;
mod server;
mod signals;
mod status;
#[cfg(test)]
mod tests;
mod tls;
mod upload;

pub use address::{Address, AddressError};
pub use client::{Client, Proved};
pub use config::{Config, ConfigError};
pub use error::ServerError;
pub use history::HistoryConfig;
pub use jobs::JobList;
pub use log::Log;
pub use patient::{PatientClient, ProveError};
pub use report::Report;
pub use server::{Server, Stopper};
pub use tls::Tls;
