//! `cargo xtask pool`: three daemons behind HAProxy on this machine, or the test of such a pool.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::shell::{self, cargo};

/// The gRPC and agent ports of the daemons in the shipped configuration.
const DAEMONS: [(u16, u16); 3] = [(9841, 9851), (9842, 9852), (9843, 9853)];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Test spreading, draining, killing, PoSt and large requests, on ports of the test's own
    #[arg(long)]
    test: bool,
    /// A `precast` to run [default: a release build of this checkout]
    #[arg(long, value_name = "FILE", conflicts_with = "test")]
    binary: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let version = shell::output(Command::new("haproxy").arg("-v"));
    version.context("the pool needs HAProxy on the PATH; Debian's package `haproxy` puts it in /usr/sbin")?;
    if args.test {
        // With `--workspace` it is the binary that `cargo test --workspace` has built.
        return shell::run(&mut cargo("test --workspace --locked --tests tests::pool -- --ignored"));
    }
    start(&binary(args.binary.as_deref())?)
}

/// The binary that was given, or else a release build.
pub(crate) fn binary(given: Option<&Path>) -> Result<PathBuf> {
    if let Some(path) = given {
        return path.canonicalize().with_context(|| format!("cannot find {path:?}"));
    }
    shell::run(&mut cargo("build --release -p precast"))?;
    Ok(shell::target().join("release/precast"))
}

fn start(binary: &Path) -> Result<()> {
    let folder = shell::target().join("pool");
    let precast = |words: &str| {
        let mut command = Command::new(binary);
        command.args(words.split(' ')).args(["--backend", "cpu", "--cache-dir"]).arg(folder.join("cache"));
        command.arg("--params").arg(folder.join("params"));
        command
    };
    shell::run(&mut precast("params generate wpost-2k winning-2k"))?;
    let mut daemons = Vec::new();
    for (grpc, agent) in DAEMONS {
        let addresses = format!("--listen 127.0.0.1:{grpc} --agent-listen 127.0.0.1:{agent}");
        let mut serve = precast(&format!("serve {addresses}"));
        let mut daemon = Running::start(serve.env("STATE_DIRECTORY", folder.join(format!("state-{grpc}"))))?;
        daemon.wait_for(agent)?;
        daemons.push(daemon);
    }
    let configuration = shell::root().join("packaging/haproxy.cfg");
    let mut haproxy = Running::start(Command::new("haproxy").args(["-db", "-f"]).arg(configuration))?;
    haproxy.wait_for(9832)?;
    println!("sealing     127.0.0.1:9830\nPoSt        127.0.0.1:9831\nstatistics  http://127.0.0.1:9832/");
    println!("parameters  {}", folder.join("params").display());
    for ((grpc, _), daemon) in DAEMONS.iter().zip(&daemons) {
        println!("daemon      127.0.0.1:{grpc}, process {}", daemon.0.id());
    }
    println!("Ctrl-C stops them all.");
    let status = haproxy.0.wait()?;
    ensure!(status.success(), "haproxy ended with {status}");
    Ok(())
}

/// A process that is killed when this is dropped.
struct Running(Child);

impl Running {
    fn start(command: &mut Command) -> Result<Self> {
        command.spawn().map(Self).with_context(|| format!("cannot start {:?}", command.get_program()))
    }

    /// Waits until it listens on `port`. One that finds the port taken has exited by the first look.
    fn wait_for(&mut self, port: u16) -> Result<()> {
        loop {
            std::thread::sleep(Duration::from_millis(500));
            ensure!(self.0.try_wait()?.is_none(), "the process for port {port} has exited");
            if TcpStream::connect(("127.0.0.1", port)).is_ok() {
                return Ok(());
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
