//! The `precast` command. Results go to standard output; progress and logs to standard error.

mod allocator;
mod commands;
mod environment;
mod files;
#[cfg(any(feature = "equivalence", feature = "peers"))]
mod lab;
mod options;
mod output;
mod stock;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use precast::backends;

use crate::commands::{bench, demo, doctor, params, prove, sample, verify};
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
    /// Write a valid request of any size, without sealing a sector
    Sample(sample::Args),
    /// Run the daemon that Curio calls in place of cuzk
    #[cfg(feature = "server")]
    Serve(commands::serve::Args),
    /// Show the devices, queue and memory of the daemon at --addr, or at 127.0.0.1:9820
    #[cfg(feature = "server")]
    Status(commands::remote::StatusArgs),
    /// Prove for the lotus-miner in MINER_API_INFO, on the daemon at --addr, or at 127.0.0.1:9820
    #[cfg(feature = "lotus")]
    LotusWorker(commands::lotus_worker::Args),
    /// Prove one stage's tasks for Damocles, on the daemon at --addr, or at 127.0.0.1:9820
    #[cfg(feature = "damocles")]
    Processor(commands::processor::Args),
    /// Check that the backends agree, stage by stage and on whole proofs
    #[cfg(feature = "equivalence")]
    Equivalence(commands::equivalence::Args),
    /// Prove for minutes in one process, through faults, and check that memory stays flat
    #[cfg(feature = "equivalence")]
    Soak(precast_lab::soak::Args),
    /// Check the devices, memory, parameters and cache, and say what to fix
    Doctor,
    /// Print a script that completes commands and options in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Manage parameter files
    #[command(subcommand)]
    Params(params::Command),
    #[cfg(feature = "peers")]
    #[command(subcommand, hide = true)]
    Peers(commands::peers::Command),
    #[command(subcommand, name = stock::SUBCOMMAND, hide = true)]
    Stock(stock::Command),
}

fn run(Cli { command, options }: Cli) -> anyhow::Result<ExitCode> {
    match command {
        // Its configuration file has a say in how it logs.
        #[cfg(feature = "server")]
        Command::Serve(_) => {}
        #[cfg(feature = "lotus")]
        Command::LotusWorker(_) => output::start_logging(options.log_level.as_deref().or(Some("info"))),
        _ => output::start_logging(options.log_level.as_deref()),
    }
    let done = match command {
        Command::Demo(args) => demo::run(&args, &options),
        Command::Prove(args) => prove::run(&args, &options),
        Command::Verify(args) => verify::run(&args, &options),
        Command::Bench(args) => bench::run(&args, &options),
        Command::Sample(args) => sample::run(&args, &options),
        #[cfg(feature = "server")]
        Command::Serve(args) => return commands::serve::run(args, options),
        #[cfg(feature = "server")]
        Command::Status(args) => commands::remote::status(&args, &options),
        #[cfg(feature = "lotus")]
        Command::LotusWorker(args) => commands::lotus_worker::run(args),
        #[cfg(feature = "damocles")]
        Command::Processor(args) => commands::processor::run(&args),
        #[cfg(feature = "equivalence")]
        Command::Equivalence(args) => commands::equivalence::run(&args, &options),
        #[cfg(feature = "equivalence")]
        Command::Soak(args) => precast_lab::soak::run(&args, &options),
        Command::Doctor => doctor::run(&options),
        Command::Completions { shell } => {
            // The generator panics if a write fails, so it writes to memory.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "precast", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
        Command::Params(command) => params::run(&command, &options),
        #[cfg(feature = "peers")]
        Command::Peers(command) => commands::peers::run(&command, &options),
        Command::Stock(command) => stock::run(&command),
    };
    done.map(|()| ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    allocator::return_freed_memory();
    let version = format!("{}\nbackends: {}", env!("CARGO_PKG_VERSION"), backends::built_in());
    let matches = Cli::command().version(&*version.leak()).get_matches();
    match run(Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())) {
        Ok(status) => status,
        Err(error) => {
            output::print_error(&error);
            ExitCode::FAILURE
        }
    }
}
