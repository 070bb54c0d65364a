//! An external processor for Damocles that has the precast daemon prove its tasks.
//!
//! Damocles starts one process for each [`Stage`], writes a task on each line of its standard input, and
//! reads an answer from each line of its standard output. A [`Processor`] is that process's work.

mod lines;
mod tasks;
#[cfg(test)]
mod tests;

use std::fmt;
use std::io::{self, BufRead, Write};
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use precast_filecoin::ProofForm;
use precast_server::PatientClient;

use crate::tasks::Worker;

/// A stage of Damocles that makes a Groth16 proof. It is parsed from and shown as its name there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// The second commit phase of a PoRep.
    C2,
    /// A SnapDeals proof.
    SnapProve,
    /// A WindowPoSt of any number of partitions.
    WindowPost,
    /// A WinningPoSt.
    WinningPost,
}

impl Stage {
    const ALL: [Self; 4] = [Self::C2, Self::SnapProve, Self::WindowPost, Self::WinningPost];

    const fn name(self) -> &'static str {
        match self {
            Self::C2 => "c2",
            Self::SnapProve => "snap_prove",
            Self::WindowPost => "window_post",
            Self::WinningPost => "winning_post",
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that is no [`Stage`]'s.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the stages that make a proof are {}", Stage::ALL.map(Stage::name).join(", "))]
#[non_exhaustive]
pub struct UnknownStage;

impl FromStr for Stage {
    type Err = UnknownStage;

    fn from_str(name: &str) -> Result<Self, UnknownStage> {
        Self::ALL.into_iter().find(|stage| stage.name() == name).ok_or(UnknownStage)
    }
}

/// Serves one stage, any number of tasks at a time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Processor {
    /// What the stage `c2` returns for a non-interactive PoRep.
    pub ni_porep: ProofForm,
    stage: Stage,
    daemon: PatientClient,
}

impl Processor {
    /// A processor whose tasks wait for as long as `daemon` is busy, draining or absent.
    pub fn new(stage: Stage, daemon: PatientClient) -> Self {
        Self { ni_porep: ProofForm::default(), stage, daemon }
    }

    /// Writes the ready line, and then answers each task of `input`.
    ///
    /// The end of `input` means that Damocles has gone, so this cancels the unanswered tasks and returns.
    pub fn serve(self, input: impl BufRead, output: impl Write + Send + 'static) -> io::Result<()> {
        let Self { ni_porep, stage, daemon } = self;
        let is_serving = Arc::new(AtomicBool::new(true));
        let is_wanted = is_serving.clone();
        let prove = move |request: &_| daemon.prove_while(request, &|| is_wanted.load(Ordering::Relaxed));
        let served = lines::serve(Worker { stage, ni_porep, prove: Box::new(prove) }, input, output);
        is_serving.store(false, Ordering::Relaxed);
        served
    }
}
