//! The JSON-RPC methods that the miner calls.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router, middleware};
use jsonrpc_lite::{ErrorCode, JsonRpc};
use precast_filecoin::Kind;
use precast_server::Report;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::waiting::Wanted;
use crate::wire::{Call, task_type};
use crate::worker::{Shared, lock};
use crate::{Role, auth, post, resources, sealing};

/// Version 1.7 of the worker's API.
const API_VERSION: u32 = 0x01_07_00;
/// The stock worker's limit. A call for a 32 GiB C2 has about 51 MB.
const MAX_BODY_BYTES: usize = 100 << 20;

pub(crate) fn router(shared: Arc<Shared>) -> Router {
    Router::new()
        .route("/{role}/{session}/rpc/v0", post(serve))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(shared.clone(), auth::require_admin))
        .with_state(shared)
}

async fn serve(
    State(shared): State<Arc<Shared>>,
    Path((role, session)): Path<(String, Uuid)>,
    body: Bytes,
) -> Result<Json<JsonRpc>, StatusCode> {
    let role = role.parse().map_err(|_| StatusCode::NOT_FOUND)?;
    // This future is dropped when the caller hangs up, and the `Arc` with it.
    let caller = Arc::new(());
    let connected = Arc::downgrade(&caller);
    let answer = tokio::task::spawn_blocking(move || {
        let wanted = || shared.is_running() && connected.strong_count() > 0;
        answer(&shared, role, session, &body, &wanted)
    });
    answer.await.map(Json).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

fn answer(shared: &Arc<Shared>, role: Role, session: Uuid, body: &[u8], wanted: Wanted<'_>) -> JsonRpc {
    let call = match Call::parse(body) {
        Ok(call) => call,
        Err(message) => return refusal((), ErrorCode::ParseError, message),
    };
    let id = call.id.clone();
    let result = match &*call.method {
        "Version" => Ok(json!(API_VERSION)),
        "Session" => Ok(json!(shared.heartbeat(session))),
        "Paths" => Ok(json!([])),
        "TaskTypes" => Ok(task_types(shared, role)),
        "Info" => {
            let gpus = lock(&shared.daemon_status).as_ref().map(Report::gpu_names).unwrap_or_default();
            let info = resources::info(role, shared.config.max_concurrent, &gpus);
            info.map_err(|error| format!("cannot describe this host: {error}"))
        }
        "SealCommit2" => sealing::accept(shared, Kind::PoRep, call, body, wanted),
        "ProveReplicaUpdate2" => sealing::accept(shared, Kind::Snap, call, body, wanted),
        "GenerateWindowPoSt" => post::window(shared, call, wanted),
        "GenerateWinningPoSt" => post::winning(shared, call, wanted),
        other => {
            let message = format!("precast's worker only proves, and has no method `{other:.60}`");
            return refusal(id, ErrorCode::MethodNotFound, message);
        }
    };
    match result {
        Ok(result) => JsonRpc::success(id, &result),
        Err(message) => refusal(id, ErrorCode::InvalidParams, message),
    }
}

/// The miner takes a worker that lists no PoSt for a sealing worker, so a PoSt role always lists its task.
fn task_types(shared: &Shared, role: Role) -> Value {
    let kinds = if role == Role::Sealing { shared.offered(role) } else { role.kinds().to_vec() };
    kinds.into_iter().map(|kind| (task_type(kind), json!({}))).collect()
}

fn refusal(id: impl Into<jsonrpc_lite::Id>, code: ErrorCode, message: String) -> JsonRpc {
    tracing::warn!(reason = ?message, "answered a call with an error");
    JsonRpc::error(id, jsonrpc_lite::Error { code: code.code(), message, data: None })
}
