//! The `precast` command. Results go to standard output; progress and logs to standard error.

mod backends;
mod commands;
mod files;
mod options;
mod output;
mod stock;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::commands::{bench, demo, params, prove, verify};
use crate::options::Options;

/// A fast Groth16 prover for Filecoin.
#[derive(Parser)]
#[command(name = "precast", after_help = "Exit status: 0 done, 1 failed or rejected, 2 usage.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    /// Seal a real 2 KiB sector, prove it with development parameters, and verify the proof
    Demo(demo::Args),
    /// Prove a request, verify the proof, and write it to a file
    Prove(prove::Args),
    /// Check a proof with the stock Filecoin verifier
    Verify(verify::Args),
    /// Measure a circuit's latency, throughput and memory
    Bench(bench::Args),
    /// Manage parameter files
    #[command(subcommand)]
    Params(params::Command),
    #[command(subcommand, name = stock::SUBCOMMAND, hide = true)]
    Stock(stock::Command),
}

fn run(Cli { command, options }: Cli) -> anyhow::Result<()> {
    output::start_logging(options.log_level.as_deref());
    match command {
        Command::Demo(args) => demo::run(&args, &options),
        Command::Prove(args) => prove::run(&args, &options),
        Command::Verify(args) => verify::run(&args, &options),
        Command::Bench(args) => bench::run(&args, &options),
        Command::Params(command) => params::run(&command, &options),
        Command::Stock(command) => stock::run(&command),
    }
}

fn main() -> ExitCode {
    let version = format!("{}\nbackends: {}", env!("CARGO_PKG_VERSION"), backends::built_in());
    let matches = Cli::command().version(&*version.leak()).get_matches();
    match run(Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::print_error(&error);
            ExitCode::FAILURE
        }
    }
}
