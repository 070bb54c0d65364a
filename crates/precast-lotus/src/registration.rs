//! Keeps each role registered with the miner for as long as the daemon has its parameters.
//!
//! A registration has a session id of its own, which is also part of the URL that the miner dials. The miner
//! drops a worker whose `Session` answers with another id. So a registration ends by being forgotten here, and
//! its successor can be in place before that.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Instant;

use precast_filecoin::{CircuitId, Kind};
use precast_server::Report;
use serde_json::json;
use uuid::Uuid;

use crate::miner::MinerError;
use crate::waiting::{Trouble, sleep};
use crate::worker::{Shared, lock};
use crate::{LotusError, Role};

/// The registrations that are in force or being made, by their session ids.
#[derive(Default)]
pub(crate) struct Registrations(Mutex<BTreeMap<Uuid, Registration>>);

struct Registration {
    role: Role,
    last_heartbeat: Instant,
    /// Whether a heartbeat has come after a gap that must have held a failed one.
    was_disabled: bool,
}

impl Shared {
    /// Answers the miner's `Session`. The nil id is Lotus's sign of a worker that has closed.
    pub(crate) fn heartbeat(&self, session: Uuid) -> Uuid {
        let mut registrations = lock(&self.registrations.0);
        let Some(registration) = registrations.get_mut(&session) else { return Uuid::nil() };
        registration.was_disabled |=
            registration.last_heartbeat.elapsed() > self.config.longest_heartbeat_gap();
        registration.last_heartbeat = Instant::now();
        session
    }

    /// The role's kinds of proof that the daemon had parameters for when it last answered.
    pub(crate) fn offered(&self, role: Role) -> Vec<Kind> {
        let circuits = lock(&self.daemon_status).as_ref().map(Report::circuits).unwrap_or_default();
        let kinds = role.kinds().iter().copied();
        kinds.filter(|&kind| circuits.contains(&CircuitId::new(kind, self.actor.sector_size))).collect()
    }

    /// Keeps `daemon_status` fresh. An absent daemon leaves the last one standing, and calls wait for it.
    pub(crate) fn watch_daemon(&self) {
        let mut trouble = Trouble::default();
        loop {
            match self.daemon.status() {
                Ok(report) => {
                    *lock(&self.daemon_status) = Some(report);
                    match self.missing_circuits() {
                        missing if missing.is_empty() => trouble.clear(),
                        missing => trouble.report(
                            "not offering every task",
                            format_args!("the daemon has no parameters for {missing:?}"),
                        ),
                    }
                }
                Err(error) => trouble.report("waiting for the daemon", error),
            }
            if !sleep(self.config.short_pause(), &|| self.is_running()) {
                return;
            }
        }
    }

    fn missing_circuits(&self) -> Vec<CircuitId> {
        let mut missing = Vec::new();
        for &role in &self.config.roles {
            let offered = self.offered(role);
            let kinds = role.kinds().iter().filter(|kind| !offered.contains(kind));
            missing.extend(kinds.map(|&kind| CircuitId::new(kind, self.actor.sector_size)));
        }
        missing
    }

    /// Returns when the worker stops, or when the miner is no longer one that it can serve.
    pub(crate) fn stay_registered(&self) -> Result<(), LotusError> {
        let mut miner_session = None;
        let mut trouble = Trouble::default();
        loop {
            match self.notice_restart(&mut miner_session).and_then(|()| self.update_registrations()) {
                Ok(()) => trouble.clear(),
                Err(MinerError::Unsuitable(reason)) => return Err(LotusError::Miner(reason)),
                Err(error) => trouble.report("waiting for the miner", error),
            }
            if !sleep(self.config.short_pause(), &|| self.is_running()) {
                return Ok(());
            }
        }
    }

    /// A miner that has restarted knows none of its workers.
    fn notice_restart(&self, known_session: &mut Option<Uuid>) -> Result<(), MinerError> {
        let session: Uuid = self.miner.call("Session", json!([]))?;
        if known_session.is_some_and(|known| known != session) {
            let actor = self.miner.greet()?;
            if actor != self.actor {
                let (now, before) = (actor.address, &self.actor.address);
                return Err(MinerError::Unsuitable(format!(
                    "the miner is now {now}, and no longer {before}"
                )));
            }
            tracing::info!("the miner has restarted");
            self.tokens.forget();
            lock(&self.registrations.0).clear();
        }
        *known_session = Some(session);
        Ok(())
    }

    fn update_registrations(&self) -> Result<(), MinerError> {
        let mut result = Ok(());
        for &role in &self.config.roles {
            // Sealing withdraws a task through `TaskTypes`, which the miner reads only once for a PoSt role.
            if self.offered(role).is_empty() {
                lock(&self.registrations.0).retain(|_, other| other.role != role || role == Role::Sealing);
            } else if !self.is_registered(role) {
                result = result.and(self.register(role));
            }
        }
        result
    }

    /// A WindowPoSt that found its worker disabled goes on waiting when the heartbeats return, until a worker
    /// registers. So a gap in the heartbeats ends that role's registration.
    fn is_registered(&self, role: Role) -> bool {
        let has_lapsed = |registration: &Registration| {
            let is_silent = registration.last_heartbeat.elapsed() > self.config.longest_heartbeat_gap();
            role == Role::WindowPost && (registration.was_disabled || is_silent)
        };
        let registrations = lock(&self.registrations.0);
        registrations.values().any(|registration| registration.role == role && !has_lapsed(registration))
    }

    fn register(&self, role: Role) -> Result<(), MinerError> {
        let session = Uuid::new_v4();
        let registration = Registration { role, last_heartbeat: Instant::now(), was_disabled: false };
        lock(&self.registrations.0).insert(session, registration);
        // The miner calls this URL before it answers.
        let url = format!("http://{}/{role}/{session}/rpc/v0", self.advertised);
        let result = self.miner.call("WorkerConnect", json!([url]));
        let mut registrations = lock(&self.registrations.0);
        if result.is_ok() {
            registrations.retain(|&id, other| id == session || other.role != role);
            tracing::info!(%role, %session, miner = %self.actor.address, "registered");
        } else {
            registrations.remove(&session);
        }
        result
    }
}
