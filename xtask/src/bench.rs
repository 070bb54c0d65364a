//! `cargo xtask bench`: precast beside the published provers, in one run and on the same inputs.

mod build;
mod chart;
mod figures;
mod limit;
mod parts;
mod results;
mod table;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::{self, PathBuf};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use clap::builder::RangedU64ValueParser;

pub(crate) use self::build::PEERS;
use self::results::Results;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to measure. The other parts' figures stay in the results
    #[arg(long, value_delimiter = ',', default_value = "kernels,small,cpu,porep,supraseal,snap,wpost")]
    parts: Vec<Part>,
    /// Where results.json, table.md and chart.svg go
    #[arg(long, value_name = "DIR", default_value = "target/bench-results")]
    out: PathBuf,
    /// Only write the table and the chart again, from the results
    #[arg(long, conflicts_with = "build_only")]
    report_only: bool,

    /// Only fill a folder with the programs. Its `xtask` runs them on a machine without Cargo
    #[arg(long, help_heading = "Building", conflicts_with = "programs")]
    build_only: bool,
    /// Run the programs in such a folder, and build nothing
    #[arg(long, help_heading = "Building", value_name = "DIR")]
    programs: Option<PathBuf>,
    /// The card's architecture, such as 90 [default: that of GPU 0]
    #[arg(long, help_heading = "Building", value_name = "N", conflicts_with = "programs")]
    arch: Option<u32>,
    /// A ready `precast` with the features cuda-supraseal and peers
    #[arg(long, help_heading = "Building", value_name = "FILE", conflicts_with = "programs")]
    precast: Option<PathBuf>,

    /// An earlier release's `precast`, which also runs each benchmark that has a Lagrange key
    #[arg(long, value_name = "FILE", conflicts_with_all = ["build_only", "report_only"])]
    earlier: Option<PathBuf>,

    /// The sector size of every part but small and cpu. The targets are for 32g
    #[arg(long, help_heading = "Sizes", default_value = "32g", value_parser = ["2k", "8m", "512m", "32g", "64g"])]
    sector: String,
    /// The kernels' least size, as a power of two
    #[arg(long, help_heading = "Sizes", value_name = "N", default_value_t = 22, value_parser = within(16, 28))]
    least: u32,
    /// Their greatest
    #[arg(long, help_heading = "Sizes", value_name = "N", default_value_t = 27, value_parser = within(16, 28))]
    most: u32,
    /// The warm runs from which a median is taken
    #[arg(long, help_heading = "Sizes", value_name = "N", default_value_t = 3, value_parser = within(1, 100))]
    repeats: u32,
    /// The requests that `precast bench` queues
    #[arg(long, help_heading = "Sizes", value_name = "N", default_value_t = 3, value_parser = within(2, 100))]
    count: u32,
    /// The seconds after which a program is ended, and the run goes on
    #[arg(long, help_heading = "Sizes", value_name = "SECONDS", default_value_t = 1800)]
    limit: u64,

    /// Where the folder precast-bench is made, for the parameters and key of one circuit at a time
    #[arg(long, help_heading = "Files", value_name = "DIR", default_value = "/dev/shm")]
    work: PathBuf,
    /// Leave generated parameters there, where the next run finds them
    #[arg(long, help_heading = "Files")]
    keep: bool,
    /// A folder that has the parameters, so that none are generated
    #[arg(long, help_heading = "Files", value_name = "DIR")]
    params: Option<PathBuf>,
    /// A cache folder whose compiled circuits and keys are used, and left as they are
    #[arg(long, help_heading = "Files", value_name = "DIR")]
    cache_dir: Option<PathBuf>,
}

fn within(least: u64, most: u64) -> RangedU64ValueParser<u32> {
    RangedU64ValueParser::new().range(least..=most)
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// The card's product rates; our MSM and NTT beside sppark's
    Kernels,
    /// The 2 KiB PoRep on the GPU: precast, supraseal-c2 and bellperson's cuda
    Small,
    /// The 2 KiB PoRep on the CPU: precast, the stock prover and bellperson. Needs neither a GPU nor nvcc
    Cpu,
    /// PoRep from stock parameters, and with the Lagrange key: with data, empty, and as on smaller cards
    Porep,
    /// A PoRep partition on supraseal-c2
    Supraseal,
    /// A PoRep partition on bellperson's cuda
    Cuda,
    /// A PoRep partition on bellperson's CPU prover
    Bellperson,
    /// SnapDeals with the Lagrange key, also as on a small card
    Snap,
    /// WindowPoSt from stock parameters, and with the Lagrange key: a full partition and a short one
    Wpost,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    ensure!(args.least <= args.most, "--least is above --most");
    if args.build_only {
        let folder = build::programs(args)?;
        println!("{0}/xtask bench --programs {0}", folder.display());
        return Ok(());
    }
    let mut results = Results::open(&args.out)?;
    let measured = match &args.programs {
        _ if args.report_only => Ok(()),
        Some(folder) => parts::run(args, &path::absolute(folder)?, &mut results),
        None => parts::run(args, &build::programs(args)?, &mut results),
    };
    let rows = table::rows(results.json());
    let text = [table::markdown(&rows), limit::markdown(results.json())].join("\n");
    print!("{text}");
    fs::write(args.out.join("table.md"), text)?;
    fs::write(args.out.join("chart.svg"), chart::svg(&rows))?;
    measured?;
    let failures = results.failures();
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(())
}
