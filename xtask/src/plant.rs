//! `cargo xtask plant`: the kernels with one wrong line, to see the equivalence suite fail.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use precast_nvcc::Nvcc;

use crate::shell;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The stage at which the suite must stop
    #[arg(default_value = FAULTS[0].stage, value_parser = FAULTS.map(|fault| fault.stage))]
    stage: String,
}

/// A change that spoils a result, and no address.
struct Fault {
    stage: &'static str,
    file: &'static str,
    right: &'static str,
    wrong: &'static str,
}

const FAULTS: [Fault; 2] = [
    Fault {
        stage: "msm_g1",
        file: "msm/reduce.cuh",
        right: "next_moments && i > 0",
        wrong: "next_moments && i > 1",
    },
    Fault { stage: "rows", file: "rows/evaluate.cuh", right: "? sum - value :", wrong: "? sum + value :" },
];

impl Fault {
    /// The text of its file, with the fault in it.
    fn planted(&self) -> Result<String> {
        let Self { file, right, wrong, .. } = self;
        let path = shell::root().join("cuda").join(file);
        let source = fs::read_to_string(&path).with_context(|| format!("cannot read {path:?}"))?;
        let found = source.matches(right).count();
        ensure!(found == 1, "cuda/{file} has `{right}` {found} times, not once; update {}", file!());
        Ok(source.replace(right, wrong))
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let fault = FAULTS.iter().find(|fault| fault.stage == args.stage).expect("clap takes no other");
    let source = fault.planted()?;
    let copy = tempfile::tempdir()?;
    shell::run(Command::new("cp").arg("-r").arg(shell::root().join("cuda/.")).arg(copy.path()))?;
    fs::write(copy.path().join(fault.file), source)?;

    let out = shell::target().join(format!("planted-{}.fatbin", fault.stage));
    fs::create_dir_all(shell::target())?;
    let nvcc = Nvcc::find()?;
    nvcc.fatbin(&copy.path().join("kernels.cu"), &nvcc.architectures(None)?, &out)?;
    eprintln!("On a GPU, this must fail and name the stage {}:", fault.stage);
    println!("precast equivalence --quick --backends cuda-supraseal --kernels {}", out.display());
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_fault_still_has_its_line() {
        for fault in super::FAULTS {
            assert!(fault.planted().unwrap().contains(fault.wrong));
        }
    }
}
