//! Calls to the miner, and to its storage.

use std::sync::Arc;
use std::time::Duration;

use jsonrpc_lite::JsonRpc;
use precast_filecoin::SectorSize;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::StatusCode;
use ureq::tls::TlsConfig;

use crate::ApiInfo;
use crate::wire::{SectorChallenge, SectorId};

/// Version 1.5 of the miner's API. The lowest byte is the patch level, which does not matter.
const API_VERSION: u32 = 0x01_05_00;
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// A host that is switched off must not hold each of its sectors for the whole time that a read may take.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The largest answer is the vanilla proof of a WinningPoSt, which has under 200 KiB.
const MAX_ANSWER_BYTES: u64 = 4 << 20;
/// Lotus's bit masks for a replica with its cache, before and after SnapDeals.
const SEALED_FILES: u32 = 6;
const UPDATED_FILES: u32 = 24;

#[derive(Debug, thiserror::Error)]
pub(crate) enum MinerError {
    /// No answer came, or none that is JSON-RPC.
    #[error("{0}")]
    Unreachable(String),
    /// The method answered with an error.
    #[error("{0}")]
    Refused(String),
    /// Only another token, or another miner, can help.
    #[error("{0}")]
    Unsuitable(String),
}

/// Whom the worker proves for.
#[derive(Clone, PartialEq)]
pub(crate) struct Actor {
    /// Such as `f01000`.
    pub(crate) address: String,
    pub(crate) sector_size: SectorSize,
}

pub(crate) struct Miner {
    api: ApiInfo,
    agent: Agent,
}

impl Miner {
    pub(crate) fn new(api: ApiInfo) -> Self {
        // At the trace level ureq logs the bytes that it sends, and the token with them.
        log::set_max_level(log::max_level().min(log::LevelFilter::Debug));
        #[allow(deprecated, reason = "it lacks post-quantum secrecy, but is what the daemon's own TLS uses")]
        let ring = Arc::new(rustls::crypto::ring::default_provider());
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(ring).build())
            // The token goes only to the hosts that the operator and the miner name.
            .proxy(None)
            .max_redirects(0)
            // A connection that the other end has closed meanwhile would make a good sector look unreadable.
            .max_idle_connections(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .http_status_as_error(false);
        Self { api, agent: config.build().into() }
    }

    pub(crate) fn call<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<T, MinerError> {
        let endpoint = self.api.endpoint();
        let unreachable =
            |reason: String| MinerError::Unreachable(format!("{method} at {endpoint}: {reason}"));
        let request = json!(JsonRpc::request_with_params(1, &format!("Filecoin.{method}"), params));
        let (status, body) = self.post(endpoint, &request, CALL_TIMEOUT).map_err(unreachable)?;
        if status == StatusCode::UNAUTHORIZED {
            return Err(unsuitable_token(format!("the miner at {endpoint} refuses the token")));
        }
        // Some releases of Lotus leave out a result that is null, and others send one beside an error.
        #[derive(Deserialize)]
        struct Answer {
            #[serde(rename = "jsonrpc")]
            _version: String,
            #[serde(default)]
            result: Value,
            error: Option<jsonrpc_lite::Error>,
        }
        let answer: Answer = serde_json::from_slice(&body)
            .map_err(|_| unreachable(format!("the answer has status {status}, and is not JSON-RPC")))?;
        if let Some(error) = answer.error {
            return Err(MinerError::Refused(format!("{method}: {:.400}", error.message)));
        }
        serde_json::from_value(answer.result).map_err(|error| unreachable(error.to_string()))
    }

    /// Whether the miner grants `token` the admin permission.
    pub(crate) fn is_admin(&self, token: &str) -> Result<bool, MinerError> {
        match self.call::<Option<Vec<String>>>("AuthVerify", json!([token])) {
            Ok(permissions) => Ok(permissions.unwrap_or_default().iter().any(|name| name == "admin")),
            Err(MinerError::Refused(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Checks that this is a miner which the worker can serve with its token.
    pub(crate) fn greet(&self) -> Result<Actor, MinerError> {
        #[derive(Deserialize)]
        struct Version {
            #[serde(rename = "APIVersion")]
            api: u32,
        }
        let endpoint = self.api.endpoint();
        let Version { api } = self.call("Version", json!([]))?;
        if api >> 8 != API_VERSION >> 8 {
            let [_, major, minor, _] = api.to_be_bytes();
            return Err(MinerError::Unsuitable(format!(
                "{endpoint} has version {major}.{minor} of the API, where lotus-miner has 1.5"
            )));
        }
        if !self.is_admin(self.api.token())? {
            return Err(unsuitable_token("the token lacks the admin permission".into()));
        }
        let address: String = self.call("ActorAddress", json!([])).map_err(|error| match error {
            // The chain's node has an API of the same version.
            MinerError::Refused(why) => {
                MinerError::Unsuitable(format!("{endpoint} is not a lotus-miner: {why}"))
            }
            other => other,
        })?;
        let bytes: u64 = self.call("ActorSectorSize", json!([address]))?;
        // The address names a folder.
        let is_plain = !address.is_empty() && address.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let sector_size = SectorSize::from_bytes(bytes).filter(|_| is_plain).ok_or_else(|| {
            MinerError::Unsuitable(format!(
                "cannot prove for miner {address:?} with sectors of {bytes} bytes"
            ))
        })?;
        Ok(Actor { address, sector_size })
    }

    /// The base URLs of the storage that holds a sector's replica and cache.
    pub(crate) fn find_sector(&self, sector: SectorId, updated: bool) -> Result<Vec<String>, MinerError> {
        #[derive(Deserialize)]
        struct Storage {
            #[serde(rename = "BaseURLs")]
            urls: Option<Vec<String>>,
        }
        let files = if updated { UPDATED_FILES } else { SEALED_FILES };
        let found: Option<Vec<Storage>> = self.call("StorageFindSector", json!([sector, files, 0, false]))?;
        Ok(found.into_iter().flatten().filter_map(|storage| storage.urls).flatten().collect())
    }

    /// Has the storage at `base_url` answer one sector's challenges.
    pub(crate) fn vanilla_proof(
        &self,
        base_url: &str,
        miner: u64,
        proof_type: u64,
        sector: &SectorChallenge,
        timeout: Duration,
    ) -> Result<Vec<u8>, String> {
        let url = format!("{}/vanilla/single", base_url.trim_end_matches('/'));
        match self.post(&url, &json!({"Miner": miner, "Sector": sector, "ProofType": proof_type}), timeout)? {
            (StatusCode::OK, proof) => Ok(proof),
            (status, body) => Err(format!("status {status}: {:.200}", String::from_utf8_lossy(&body).trim())),
        }
    }

    fn post(&self, url: &str, body: &Value, timeout: Duration) -> Result<(StatusCode, Vec<u8>), String> {
        let request = self.agent.post(url).config().timeout_global(Some(timeout)).build();
        let request = request.header("Authorization", format!("Bearer {}", self.api.token()));
        let sent = request.content_type("application/json").send(body.to_string());
        let mut response = sent.map_err(|error| error.to_string())?;
        let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec();
        Ok((response.status(), body.map_err(|error| error.to_string())?))
    }
}

fn unsuitable_token(fault: String) -> MinerError {
    MinerError::Unsuitable(format!(
        "{fault}; set MINER_API_INFO to what `lotus-miner auth api-info --perm admin` prints"
    ))
}
