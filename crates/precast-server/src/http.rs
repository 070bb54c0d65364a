//! The read-only pages: the live page, status, metrics and the timeline.

use std::sync::Arc;

use axum::extract::{RawQuery, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use precast_engine::chrome_trace;

use crate::daemon::Daemon;
use crate::status;

const PAGE: &str = concat!(
    include_str!("page/page.html"),
    "<style>\n",
    include_str!("page/page.css"),
    "</style>\n<script>\n",
    include_str!("page/page.js"),
    "</script>\n",
);

/// The page loads nothing from elsewhere, and the browser refuses its script any conversion of text to markup.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; \
                      connect-src 'self'; require-trusted-types-for 'script'";

type Shared = State<Arc<Daemon>>;

pub(crate) fn router(daemon: Arc<Daemon>) -> Router {
    Router::new()
        .route("/", get(async || ([(header::CONTENT_SECURITY_POLICY, POLICY)], Html(PAGE))))
        .route("/status", get(status))
        .route("/metrics", get(metrics))
        .route("/timeline", get(timeline))
        .with_state(daemon)
}

/// Any origin may read it, as with cuzk.
async fn status(State(daemon): Shared) -> impl IntoResponse {
    ([(header::ACCESS_CONTROL_ALLOW_ORIGIN, "*")], Json(daemon.blocking(status::json).await))
}

async fn metrics(State(daemon): Shared) -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        daemon.metrics_text(),
    )
}

async fn timeline(State(daemon): Shared, RawQuery(query): RawQuery) -> Response {
    let seconds = query.map_or(Some(u64::MAX), |query| query.strip_prefix("last=")?.parse().ok());
    let Some(last) = seconds.map(std::time::Duration::from_secs) else {
        return (StatusCode::BAD_REQUEST, "the only option is last=SECONDS\n").into_response();
    };
    let trace = daemon.blocking(move |daemon| {
        let since = daemon.engine.status().uptime.saturating_sub(last);
        let mut spans = daemon.engine.timeline();
        spans.retain(|span| span.start + span.duration >= since);
        chrome_trace(&spans)
    });
    ([(header::CONTENT_TYPE, "application/json")], trace.await).into_response()
}
