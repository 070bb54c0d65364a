//! C2 and the SnapDeals proof: a call gets an id at once, and its answer goes to the miner later.

use std::sync::Arc;

use precast_filecoin::{CircuitId, Kind, Request};
use serde::Serialize;
use serde_json::{Value, json};

use crate::LotusError;
use crate::miner::MinerError;
use crate::store::{Entry, Store};
use crate::waiting::{Verdict, Wanted, prove, retry};
use crate::wire::{self, Call, CallError, CallId, Link, SectorId, SectorRef};
use crate::worker::Shared;

/// How the miner refuses an answer that it already has.
const REPEATED_ANSWER: [&str; 2] = ["already reported", "already has a response"];

/// Saves a call, starts to prove it, and returns its id. `body` is the text of `call`.
pub(crate) fn accept(
    shared: &Arc<Shared>,
    kind: Kind,
    call: Call,
    body: &[u8],
    wanted: Wanted<'_>,
) -> Result<Value, String> {
    let store = shared.store.clone().ok_or("this worker does not have the sealing role")?;
    let request = to_request(kind, call)?;
    let id = CallId::new(SectorId { miner: request.miner_id, number: request.sector_number });
    let entry = Entry { id, kind };
    // An error would count against the sector, so a full disk makes the miner wait.
    let goal = format!("write {:?}", store.path_of(entry));
    retry(&goal, shared.config.short_pause(), wanted, || store.save(entry, body))
        .ok_or("the call was given up before it could be saved")?;
    tracing::info!(call = %id, %kind, "accepted");
    let shared = shared.clone();
    tokio::task::spawn_blocking(move || finish(&shared, &store, entry, Ok(request)));
    Ok(json!(id))
}

/// Starts to prove the calls that an earlier process accepted. Call it inside the runtime.
pub(crate) fn resume(shared: &Arc<Shared>) -> Result<(), LotusError> {
    let Some(store) = &shared.store else { return Ok(()) };
    for entry in store.recover()? {
        tracing::info!(call = %entry.id, kind = %entry.kind, "resumed");
        let (shared, store) = (shared.clone(), store.clone());
        tokio::task::spawn_blocking(move || {
            let body = store.load(entry).map_err(|error| error.to_string());
            let request = body.and_then(|body| to_request(entry.kind, Call::parse(&body)?));
            let damaged = |why| CallError::lost_in_restart(format!("the saved call is damaged: {why}"));
            finish(&shared, &store, entry, request.map_err(damaged));
        });
    }
    Ok(())
}

/// Proves a saved call, gives the miner the answer, and only then forgets the call.
fn finish(shared: &Shared, store: &Store, entry: Entry, request: Result<Request, CallError>) {
    let running = || shared.is_running();
    let answer = match request {
        Err(error) => Err(error),
        Ok(request) => match prove(&shared.daemon, &request, shared.config.long_pause(), &running) {
            Some(Verdict::Proof(proof)) => Ok(wire::encode(&proof)),
            Some(Verdict::BadInput { message, .. }) => Err(CallError::bad_input(message)),
            None => return,
        },
    };
    let method = if entry.kind == Kind::PoRep { "ReturnSealCommit2" } else { "ReturnProveReplicaUpdate2" };
    let params = json!([entry.id, answer.as_ref().ok(), answer.as_ref().err()]);
    let deliver = || match shared.miner.call(method, params.clone()) {
        Err(MinerError::Refused(why)) if REPEATED_ANSWER.iter().any(|text| why.contains(text)) => Ok(()),
        result => result,
    };
    if retry(&format!("return {}", entry.id), shared.config.short_pause(), &running, deliver).is_none() {
        return;
    }
    match answer {
        Ok(_) => tracing::info!(call = %entry.id, "returned a proof"),
        Err(error) => tracing::warn!(call = %entry.id, reason = ?error.message, "returned an error"),
    }
    if let Err(error) = store.remove(entry) {
        tracing::warn!(path = ?store.path_of(entry), %error, "cannot remove an answered call");
    }
}

fn to_request(kind: Kind, call: Call) -> Result<Request, String> {
    if kind == Kind::PoRep { commit2(call) } else { replica_update(call) }
}

/// The fields that both kinds of request take from the sector.
fn request_for(kind: Kind, sector: &SectorRef) -> Result<Request, String> {
    let seal =
        CircuitId::from_registered(Kind::PoRep, sector.proof_type).map_err(|error| error.to_string())?;
    let SectorId { miner, number } = sector.id;
    Ok(Request {
        request_id: format!("{kind}-{miner}-{number}"),
        proof_kind: Some(kind),
        sector_size: seal.size().bytes(),
        registered_proof: match kind {
            Kind::PoRep => sector.proof_type,
            _ => CircuitId::new(kind, seal.size()).registered_proof(),
        },
        sector_number: number,
        miner_id: miner,
        ..Request::default()
    })
}

fn commit2(call: Call) -> Result<Request, String> {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct C1File {
        sector_num: u64,
        /// It stays in base64, which is what the daemon takes.
        phase1_out: String,
        sector_size: u64,
    }
    let (sector, phase1_out): (SectorRef, String) = call.params()?;
    let request = request_for(Kind::PoRep, &sector)?;
    let file = C1File { sector_num: request.sector_number, phase1_out, sector_size: request.sector_size };
    Ok(Request { vanilla_proof: serde_json::to_vec(&file).map_err(|error| error.to_string())?, ..request })
}

fn replica_update(call: Call) -> Result<Request, String> {
    let (sector, key, sealed, unsealed, proofs): (SectorRef, Link, Link, Link, Vec<String>) =
        call.params()?;
    let proofs = proofs.iter().map(|proof| wire::decode("a vanilla proof", proof));
    Ok(Request {
        vanilla_proofs: proofs.collect::<Result<_, _>>()?,
        comm_r_old: key.comm_r()?.into(),
        comm_r_new: sealed.comm_r()?.into(),
        comm_d_new: unsealed.comm_d()?.into(),
        ..request_for(Kind::Snap, &sector)?
    })
}
