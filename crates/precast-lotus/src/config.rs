//! What a worker does, and where.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use precast_filecoin::Kind;

use crate::LotusError;

/// A worker's settings.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The `HOST:PORT` on which the miner's calls arrive.
    pub listen: String,
    /// The `HOST:PORT` that the miner dials, if it is not the one that the worker listens on.
    pub advertise: Option<String>,
    /// What the worker registers for.
    pub roles: Vec<Role>,
    /// Accepted calls are kept in a folder under this one, named after the miner. Only sealing needs it.
    pub state_dir: Option<PathBuf>,
    /// How many sealing calls of each kind the miner may have under way here. Zero is no limit.
    pub max_concurrent: u32,
    /// How long storage may take over one sector's vanilla proof.
    pub read_timeout: Duration,
    /// How often the miner checks on its workers, which Lotus fixes at 10 s. Every pause follows from it.
    pub heartbeat: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:3456".into(),
            advertise: None,
            roles: vec![Role::Sealing],
            state_dir: None,
            max_concurrent: 4,
            read_timeout: Duration::from_secs(120),
            heartbeat: Duration::from_secs(10),
        }
    }
}

impl Config {
    /// The pause between two looks at the miner or the daemon, and between two tries of something cheap.
    pub(crate) fn short_pause(&self) -> Duration {
        self.heartbeat / 5
    }

    /// The pause before a sealing call is tried again on a daemon that failed it.
    pub(crate) fn long_pause(&self) -> Duration {
        self.heartbeat * 3
    }

    /// The miner gives up on a heartbeat after half a period, so a longer gap than this holds a failed one.
    pub(crate) fn longest_heartbeat_gap(&self) -> Duration {
        self.heartbeat * 3 / 2
    }
}

/// The miner files each worker under one of these, so a process registers once for each of its roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Role {
    /// C2 and the SnapDeals proof.
    Sealing,
    /// WindowPoSt.
    WindowPost,
    /// WinningPoSt.
    WinningPost,
}

impl Role {
    const ALL: [Self; 3] = [Self::Sealing, Self::WindowPost, Self::WinningPost];

    pub(crate) const fn kinds(self) -> &'static [Kind] {
        match self {
            Self::Sealing => &[Kind::PoRep, Kind::Snap],
            Self::WindowPost => &[Kind::WindowPost],
            Self::WinningPost => &[Kind::WinningPost],
        }
    }

    const fn name(self) -> &'static str {
        ["sealing", "window-post", "winning-post"][self as usize]
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Role {
    type Err = LotusError;

    fn from_str(text: &str) -> Result<Self, LotusError> {
        let name = text.trim().to_ascii_lowercase().replace('_', "-");
        Self::ALL.into_iter().find(|role| role.name() == name).ok_or_else(|| {
            LotusError::Setting(format!("{text:?} is not a role: sealing, window-post or winning-post"))
        })
    }
}
