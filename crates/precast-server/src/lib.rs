//! The precast daemon: cuzk's gRPC protocol, status pages and configuration.
