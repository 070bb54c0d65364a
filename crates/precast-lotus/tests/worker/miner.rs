//! A miner and its storage, which record what the worker tells them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use uuid::Uuid;

pub(crate) const ADMIN_TOKEN: &str = "admin.token";
pub(crate) const READ_TOKEN: &str = "read.token";

#[derive(Default)]
pub(crate) struct Miner {
    pub(crate) address: String,
    /// Such as `f01000`.
    pub(crate) actor: &'static str,
    pub(crate) session: Uuid,
    /// The URL of every registration, in order.
    pub(crate) workers: Vec<String>,
    /// The method and parameters of every answer that it took.
    pub(crate) answers: Vec<(String, Value)>,
    /// While this is set, every answer is refused with it.
    pub(crate) refusal: Option<&'static str>,
    pub(crate) refused_answers: usize,
    /// How many of the next searches for a sector get no answer.
    pub(crate) failing_searches: usize,
    /// By sector number.
    pub(crate) vanilla_proofs: BTreeMap<u64, Vec<u8>>,
}

type Shared = State<Arc<Mutex<Miner>>>;

fn permissions(token: &str) -> Option<Value> {
    match token {
        ADMIN_TOKEN => Some(json!(["read", "admin"])),
        READ_TOKEN => Some(json!(["read"])),
        _ => None,
    }
}

fn authorize(headers: &HeaderMap) -> Result<(), StatusCode> {
    let token = headers["authorization"].to_str().unwrap().strip_prefix("Bearer ").unwrap();
    permissions(token).map(drop).ok_or(StatusCode::UNAUTHORIZED)
}

async fn rpc(State(miner): Shared, headers: HeaderMap, call: Json<Value>) -> Result<Json<Value>, StatusCode> {
    authorize(&headers)?;
    let mut miner = miner.lock().unwrap();
    let params = &call["params"];
    let result = match call["method"].as_str().unwrap().strip_prefix("Filecoin.").unwrap() {
        "Version" => Ok(json!({"APIVersion": 66816})),
        "Session" => Ok(json!(miner.session)),
        "AuthVerify" => permissions(params[0].as_str().unwrap()).ok_or("JWT Verification failed"),
        "ActorAddress" => Ok(json!(miner.actor)),
        "ActorSectorSize" => Ok(json!(32u64 << 30)),
        "WorkerConnect" => {
            miner.workers.push(params[0].as_str().unwrap().into());
            Ok(Value::Null)
        }
        "StorageFindSector" if miner.failing_searches > 0 => {
            miner.failing_searches -= 1;
            return Err(StatusCode::BAD_GATEWAY);
        }
        // The first URL leads nowhere, so every read needs the second.
        "StorageFindSector" => Ok(
            json!([{"BaseURLs": (["gone", "remote"].map(|path| format!("http://{}/{path}", miner.address)))}]),
        ),
        method => match miner.refusal {
            Some(refusal) => {
                miner.refused_answers += 1;
                Err(refusal)
            }
            None => {
                miner.answers.push((method.into(), params.clone()));
                Ok(Value::Null)
            }
        },
    };
    Ok(Json(match result {
        Ok(result) => json!({"jsonrpc": "2.0", "id": call["id"], "result": result}),
        Err(message) => json!({"jsonrpc": "2.0", "id": call["id"], "error": {"code": 1, "message": message}}),
    }))
}

async fn vanilla(State(miner): Shared, headers: HeaderMap, body: Json<Value>) -> Result<Vec<u8>, StatusCode> {
    authorize(&headers)?;
    let sector = body["Sector"]["SectorNumber"].as_u64().unwrap();
    miner.lock().unwrap().vanilla_proofs.get(&sector).cloned().ok_or(StatusCode::INTERNAL_SERVER_ERROR)
}

pub(crate) async fn serve(miner: Arc<Mutex<Miner>>, listener: tokio::net::TcpListener) {
    let router = Router::new().route("/rpc/v0", post(rpc)).route("/remote/vanilla/single", post(vanilla));
    axum::serve(listener, router.with_state(miner)).await.unwrap();
}
