//! The miner's address and token, as Lotus writes them in `MINER_API_INFO`.

use std::fmt;
use std::str::FromStr;

use multiaddr::{Multiaddr, Protocol};
use ureq::http::Uri;

use crate::LotusError;

/// `TOKEN:ADDRESS`, where the address is a multiaddr or a URL.
///
/// The token controls the whole miner, so neither `Debug` nor any error shows it.
#[derive(Clone)]
pub struct ApiInfo {
    token: String,
    endpoint: String,
}

impl ApiInfo {
    /// The URL of the miner's JSON-RPC service.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    pub(crate) fn token(&self) -> &str {
        &self.token
    }
}

impl fmt::Debug for ApiInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApiInfo").field("endpoint", &self.endpoint).finish_non_exhaustive()
    }
}

impl FromStr for ApiInfo {
    type Err = LotusError;

    fn from_str(text: &str) -> Result<Self, LotusError> {
        // Any part of a malformed value may be the token, so none is quoted.
        let error = |fault: &str| {
            LotusError::Setting(format!(
                "MINER_API_INFO {fault}; it must be like TOKEN:/ip4/10.0.0.1/tcp/2345/http, as \
                 `lotus-miner auth api-info --perm admin` prints it"
            ))
        };
        // That command prints the variable's name too.
        let text = text.trim().trim_start_matches("MINER_API_INFO=");
        let (token, address) = text.split_once(':').ok_or_else(|| error("lacks the token or the address"))?;
        if token.is_empty() || token.starts_with('/') || address.starts_with("//") {
            return Err(error("has no token"));
        }
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(error("has a token with a space or an odd character in it"));
        }
        let base = if address.starts_with('/') { from_multiaddr(address) } else { from_url(address) };
        let base = base.ok_or_else(|| error("has an address that is neither a TCP multiaddr nor a URL"))?;
        Ok(Self { token: token.into(), endpoint: format!("{base}/rpc/v0") })
    }
}

fn from_multiaddr(text: &str) -> Option<String> {
    let address: Multiaddr = text.parse().ok()?;
    let mut parts = address.iter();
    let host = match parts.next()? {
        Protocol::Ip4(ip) => ip.to_string(),
        Protocol::Ip6(ip) => format!("[{ip}]"),
        Protocol::Dns(name) | Protocol::Dns4(name) | Protocol::Dns6(name) => name.into_owned(),
        _ => return None,
    };
    let Protocol::Tcp(port) = parts.next()? else { return None };
    let is_secure = parts.any(|part| matches!(part, Protocol::Https | Protocol::Wss(_) | Protocol::Tls));
    from_url(&format!("{}://{host}:{port}", if is_secure { "https" } else { "http" }))
}

/// The miner serves plain HTTP wherever it serves WebSocket.
fn from_url(text: &str) -> Option<String> {
    let url: Uri = text.parse().ok()?;
    let scheme = match url.scheme_str()? {
        "http" | "ws" => "http",
        "https" | "wss" => "https",
        _ => return None,
    };
    let authority = url.authority().filter(|authority| !authority.as_str().contains('@'))?;
    let path = url.path().trim_end_matches('/').trim_end_matches("/rpc/v0");
    Some(format!("{scheme}://{authority}{path}"))
}
