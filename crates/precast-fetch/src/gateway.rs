//! One request to an IPFS gateway, and what its answer is worth.

use std::fmt;
use std::io::{Cursor, Read};
use std::sync::Arc;
use std::time::Duration;

use ureq::http::Uri;
use ureq::tls::TlsConfig;
use ureq::{Agent, Proxy};

use crate::network::Network;
use crate::{FetchError, GatewayError};

#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    /// The longest silence.
    pub(crate) stall: Duration,
    /// The wait before a retry. It doubles with each attempt that gains nothing.
    pub(crate) retry_delay: Duration,
}

impl Timeouts {
    pub(crate) const DEFAULT: Self =
        Self { stall: Duration::from_secs(60), retry_delay: Duration::from_secs(1) };
}

/// The end of a file.
pub(crate) struct Response {
    /// Where in the file the body starts: at or before the offset that was asked for.
    pub(crate) start: u64,
    /// The whole file's size, if the gateway says.
    pub(crate) total: Option<u64>,
    pub(crate) body: Box<dyn Read>,
}

/// An IPFS gateway. It displays as its host and port.
pub(crate) struct Gateway {
    agent: Agent,
    url: String,
    /// For messages, which must not show a password in the URL.
    host: String,
    pub(crate) timeouts: Timeouts,
}

impl Gateway {
    /// The gateway that serves a file at `url`, a slash and its CID.
    pub(crate) fn new(url: &str, network: &Network, timeouts: Timeouts) -> Result<Self, FetchError> {
        let url = url.trim().trim_end_matches('/').to_owned();
        let uri: Uri = url.parse().map_err(|_| FetchError::BadUrl)?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(FetchError::BadUrl);
        };
        let host = authority.as_str().rsplit('@').next().unwrap_or_default();
        #[allow(
            deprecated,
            reason = "it lacks post-quantum secrecy, and these files are public and digested"
        )]
        let ring = Arc::new(rustls::crypto::ring::default_provider());
        let tls =
            TlsConfig::builder().unversioned_rustls_crypto_provider(ring).root_certs(network.root_certs());
        let stall = Some(timeouts.stall);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(network.proxy(scheme)?)
            .user_agent(concat!("precast/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_idle_connections(0)
            .timeout_resolve(stall)
            .timeout_connect(stall)
            .timeout_send_request(stall)
            .timeout_recv_response(stall)
            .timeout_per_read(stall);
        Ok(Self { agent: config.build().new_agent(), url, host: host.to_owned(), timeouts })
    }

    /// Asks for a file of less than `limit` bytes, from `offset` on.
    pub(crate) fn get(&self, cid: &str, offset: u64, limit: u64) -> Result<Response, GatewayError> {
        let mut request = self.agent.get(format!("{}/{cid}", self.url));
        if offset > 0 {
            request = request.header("Range", format!("bytes={offset}-"));
        }
        let response = request.call().map_err(|error| self.unreached(error))?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or("");
        let status = response.status();
        let (start, total) = match status.as_u16() {
            200 => (0, response.body().content_length()),
            206 => content_range(header("content-range"))
                .filter(|range| range.0 <= offset)
                .ok_or(GatewayError::WrongRange)?,
            // Nothing lies beyond `offset`.
            416 if offset > 0 => {
                return Ok(Response { start: offset, total: Some(offset), body: Box::new(std::io::empty()) });
            }
            408 | 429 | 500.. => return Err(GatewayError::Unavailable(status.to_string())),
            _ => return Err(GatewayError::Refused { status: status.to_string(), cid: cid.to_owned() }),
        };
        if total.is_some_and(|total| total >= limit) {
            return Err(GatewayError::TooLong(limit));
        }
        let labelled = header("content-type").starts_with("text/html");
        let mut body = response.into_body().into_reader();
        let mut head = Vec::new();
        (&mut body)
            .take(64)
            .read_to_end(&mut head)
            .map_err(|error| GatewayError::Connection(error.into()))?;
        let text = head.trim_ascii_start().to_ascii_lowercase();
        if labelled || text.starts_with(b"<!doctype") || text.starts_with(b"<html") {
            return Err(GatewayError::WebPage);
        }
        Ok(Response { start, total, body: Box::new(Cursor::new(head).chain(body)) })
    }

    /// What it means that a request got no answer.
    fn unreached(&self, error: ureq::Error) -> GatewayError {
        let of_tls = match &error {
            ureq::Error::Io(error) => error.get_ref().and_then(|inner| inner.downcast_ref()),
            _ => None,
        };
        if let Some(rustls::Error::InvalidCertificate(reason)) = of_tls {
            return GatewayError::Untrusted(reason.to_string());
        }
        // Else a proxy that is down would pass for a gateway that is.
        let is_used = |proxy: &&Proxy| self.url.parse().is_ok_and(|uri| !proxy.is_no_proxy(&uri));
        GatewayError::Connection(match self.agent.config().proxy().filter(is_used) {
            Some(proxy) => format!("{error}, through the proxy {}:{}", proxy.host(), proxy.port()).into(),
            None => error.into(),
        })
    }
}

/// The start and the total in `bytes START-END/TOTAL`, where the total may be `*`.
fn content_range(header: &str) -> Option<(u64, Option<u64>)> {
    let (range, total) = header.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.parse().ok()?, total.parse().ok()))
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway").field("host", &self.host).finish_non_exhaustive()
    }
}

impl fmt::Display for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.host)
    }
}
