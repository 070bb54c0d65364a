//! One request to an IPFS gateway, and what its answer is worth.

use std::fmt;
use std::io::{Cursor, Read};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use precast_io::Size;
use ureq::http::Uri;
use ureq::tls::TlsConfig;
use ureq::{Agent, Proxy};

/// How long to bear with a gateway.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    /// The longest silence.
    pub(super) stall: Duration,
    /// The wait before a retry. It doubles with each attempt that gains nothing.
    pub(super) pause: Duration,
}

impl Patience {
    pub(super) const DEFAULT: Self = Self { stall: Duration::from_secs(60), pause: Duration::from_secs(1) };
}

/// Why an attempt ended without the file.
#[derive(Debug)]
pub(super) enum Failure {
    /// Another attempt may do better.
    Passing(anyhow::Error),
    Final(anyhow::Error),
}

impl Failure {
    pub(super) fn too_long(limit: u64) -> Self {
        Self::Final(anyhow!("its answer is over {}, and the file is not; check IPFS_GATEWAY", Size(limit)))
    }
}

/// The end of a file.
pub(super) struct Answer {
    /// Where in the file the body starts: at or before the offset that was asked for.
    pub(super) start: u64,
    /// The whole file's size, if the gateway says.
    pub(super) total: Option<u64>,
    pub(super) body: Box<dyn Read>,
}

pub(super) struct Gateway {
    agent: Agent,
    url: String,
    /// For messages, which must not show a password in the URL.
    host: String,
    pub(super) patience: Patience,
}

impl Gateway {
    /// The gateway that serves a file at `url`, a slash and its CID.
    pub(super) fn new(url: &str, proxy: Option<Proxy>, patience: Patience) -> Result<Self> {
        let url = url.trim().trim_end_matches('/').to_owned();
        let uri = url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let host = uri.as_ref().and_then(|uri| uri.authority()?.as_str().rsplit('@').next());
        let host = host.context("IPFS_GATEWAY is not an http or https URL, such as https://HOST/ipfs/")?;
        #[allow(
            deprecated,
            reason = "it lacks post-quantum secrecy, and these files are public and digested"
        )]
        let ring = Arc::new(rustls::crypto::ring::default_provider());
        let stall = Some(patience.stall);
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(ring).build())
            .proxy(proxy)
            .user_agent(concat!("precast/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_idle_connections(0)
            .timeout_resolve(stall)
            .timeout_connect(stall)
            .timeout_send_request(stall)
            .timeout_recv_response(stall)
            .timeout_per_read(stall);
        Ok(Self { agent: config.build().new_agent(), url, host: host.to_owned(), patience })
    }

    /// Asks for a file of less than `limit` bytes, from `offset` on.
    pub(super) fn get(&self, cid: &str, offset: u64, limit: u64) -> Result<Answer, Failure> {
        let mut request = self.agent.get(format!("{}/{cid}", self.url));
        if offset > 0 {
            request = request.header("Range", format!("bytes={offset}-"));
        }
        let response = request.call().map_err(|error| Failure::Passing(error.into()))?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or("");
        let status = response.status();
        let (start, total) = match status.as_u16() {
            200 => (0, response.body().content_length()),
            206 => {
                content_range(header("content-range")).filter(|range| range.0 <= offset).ok_or_else(|| {
                    Failure::Passing(anyhow!("it sent another part of the file than the one asked for"))
                })?
            }
            // Nothing lies beyond `offset`.
            416 if offset > 0 => {
                return Ok(Answer { start: offset, total: Some(offset), body: Box::new(std::io::empty()) });
            }
            408 | 429 | 500.. => return Err(Failure::Passing(anyhow!("it answered {status}"))),
            _ => return Err(Failure::Final(anyhow!("it answered {status} for {cid}; check IPFS_GATEWAY"))),
        };
        if total.is_some_and(|total| total >= limit) {
            return Err(Failure::too_long(limit));
        }
        let labelled = header("content-type").starts_with("text/html");
        let (mut body, mut head) = (response.into_body().into_reader(), Vec::new());
        (&mut body).take(64).read_to_end(&mut head).map_err(|error| Failure::Passing(error.into()))?;
        let text = head.trim_ascii_start().to_ascii_lowercase();
        if labelled || text.starts_with(b"<!doctype") || text.starts_with(b"<html") {
            return Err(Failure::Final(anyhow!("it answered with an HTML page; check IPFS_GATEWAY")));
        }
        Ok(Answer { start, total, body: Box::new(Cursor::new(head).chain(body)) })
    }
}

/// The start and the total in `bytes START-END/TOTAL`, where the total may be `*`.
fn content_range(header: &str) -> Option<(u64, Option<u64>)> {
    let (range, total) = header.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.parse().ok()?, total.parse().ok()))
}

impl fmt::Display for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.host)
    }
}
