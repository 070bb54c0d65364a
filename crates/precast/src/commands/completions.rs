//! `precast completions` and the hidden `precast man-pages`: the help, in the forms that a package installs.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;

pub(crate) fn print(mut command: Command, shell: Shell) -> Result<()> {
    // The generator panics if a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "precast", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// Writes one page for each command into `folder`.
pub(crate) fn write_man_pages(command: Command, folder: &Path) -> Result<()> {
    let command = command.version(env!("CARGO_PKG_VERSION"));
    clap_mangen::generate_to(command, folder).with_context(|| format!("cannot write to {folder:?}"))
}
