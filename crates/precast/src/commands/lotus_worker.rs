//! `precast lotus-worker`: a remote worker for `lotus-miner`, whose tasks the daemon proves.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use precast_lotus::{Config, Role, Worker};

use super::remote::Daemon;
use crate::folders;
use crate::options::Options;

/// The variable that names the miner, and its former name. A token among the arguments would show in `ps`.
const API_INFO: [&str; 2] = ["MINER_API_INFO", "STORAGE_API_INFO"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where the miner's calls arrive, such as 10.0.0.7:3456
    #[arg(long, value_name = "HOST:PORT")]
    listen: String,
    /// The address that the miner dials [default: that of --listen]
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// What to register for: any of sealing (C2 and the SnapDeals proof), window-post and winning-post
    #[arg(long, value_delimiter = ',', default_value = "sealing")]
    roles: Vec<Role>,
    /// Where unanswered calls are kept [default: $STATE_DIRECTORY/lotus, else ~/.local/state/precast/lotus]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// How many sealing calls of each kind the miner may have under way here; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = Config::default().max_concurrent)]
    max_concurrent: u32,
    /// How long storage may take over one sector of a PoSt, before it counts as unreadable
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = Config::default().read_timeout.as_secs(),
        value_parser = clap::value_parser!(u64).range(1..=3600)
    )]
    read_timeout: u64,
    #[command(flatten)]
    daemon: Daemon,
}

pub(crate) fn run(args: Args, options: &Options) -> Result<()> {
    let api = API_INFO.into_iter().find_map(|name| std::env::var(name).ok().filter(|text| !text.is_empty()));
    let api = api.context("set MINER_API_INFO to what `lotus-miner auth api-info --perm admin` prints")?;
    let mut config = Config::default();
    config.listen = args.listen;
    config.advertise = args.advertise;
    config.roles = args.roles;
    config.state_dir = args.state_dir.or_else(|| Some(folders::state_dir()?.join("lotus")));
    config.max_concurrent = args.max_concurrent;
    config.read_timeout = Duration::from_secs(args.read_timeout);
    Ok(Worker::start(config, api.parse()?, args.daemon.patient_client(options)?)?.wait()?)
}
