//! The eight calls of `cuzk.v1.ProvingEngine`.

use std::sync::Arc;
use std::time::Duration;

use precast_engine::Job;
use precast_filecoin::CircuitId;
use tokio::sync::oneshot;
use tonic::{Request, Response, Status};

use crate::daemon::Daemon;
use crate::protocol::pb::await_proof_response::Status as Outcome;
use crate::protocol::pb::proving_engine_server::ProvingEngine;
use crate::protocol::{pb, refusal};
use crate::status;

type Reply<T> = Result<Response<T>, Status>;

pub(crate) struct Service(pub(crate) Arc<Daemon>);

impl Service {
    async fn submit(&self, call: Request<pb::SubmitProofRequest>) -> Result<Job, Status> {
        let (_, extensions, message) = call.into_parts();
        let request = message.try_into()?;
        self.0
            .blocking(move |daemon| {
                // The extensions hold the upload's place until the engine's budget has taken it over.
                let _place = extensions;
                daemon.engine.submit(request).map_err(refusal)
            })
            .await
    }
}

/// Waits for a job's end. Dropping the future drops the handle, which withdraws a submitter.
async fn answer(job: Job) -> Result<pb::AwaitProofResponse, Status> {
    let (sender, receiver) = oneshot::channel();
    job.on_answer(move |answer| drop(sender.send(answer)));
    let answer = receiver.await.map_err(|_| Status::internal("the engine dropped the job"))?;
    Ok(answer.as_ref().into())
}

fn unknown_job() -> Status {
    Status::not_found("no job has this id; a finished one is kept for a limited time")
}

fn circuit(id: &str) -> Result<CircuitId, Status> {
    id.parse().map_err(|error| Status::invalid_argument(format!("circuit_id: {error}")))
}

#[tonic::async_trait]
impl ProvingEngine for Service {
    async fn submit_proof(&self, call: Request<pb::SubmitProofRequest>) -> Reply<pb::SubmitProofResponse> {
        let job = self.submit(call).await?;
        let (job_id, queue_position) = (job.id().to_owned(), job.queue_position() as u32);
        job.detach();
        // A job has no device of its own: its partitions go to whichever is free.
        Ok(Response::new(pb::SubmitProofResponse { job_id, queue_position, assigned_gpu: String::new() }))
    }

    async fn await_proof(&self, call: Request<pb::AwaitProofRequest>) -> Reply<pb::AwaitProofResponse> {
        let pb::AwaitProofRequest { job_id, timeout_ms } = call.into_inner();
        let job = self.0.engine.job(&job_id).ok_or_else(unknown_job)?;
        let patience = if timeout_ms == 0 { Duration::MAX } else { Duration::from_millis(timeout_ms) };
        let unfinished = |_| {
            let error_message = format!("the job has not ended after {timeout_ms} ms; it goes on");
            Ok(pb::AwaitProofResponse {
                job_id,
                status: Outcome::Timeout.into(),
                error_message,
                ..Default::default()
            })
        };
        tokio::time::timeout(patience, answer(job)).await.unwrap_or_else(unfinished).map(Response::new)
    }

    async fn prove(&self, call: Request<pb::ProveRequest>) -> Reply<pb::ProveResponse> {
        let (metadata, extensions, message) = call.into_parts();
        let submit = message.submit.ok_or_else(|| Status::invalid_argument("submit is missing"))?;
        let job = self.submit(Request::from_parts(metadata, extensions, submit)).await?;
        Ok(Response::new(pb::ProveResponse { result: Some(answer(job).await?) }))
    }

    async fn cancel_proof(&self, call: Request<pb::CancelProofRequest>) -> Reply<pb::CancelProofResponse> {
        let was_running = self.0.engine.cancel(&call.get_ref().job_id).ok_or_else(unknown_job)?;
        Ok(Response::new(pb::CancelProofResponse { was_running }))
    }

    async fn get_status(&self, _: Request<pb::GetStatusRequest>) -> Reply<pb::GetStatusResponse> {
        Ok(Response::new(self.0.blocking(status::message).await))
    }

    async fn get_metrics(&self, _: Request<pb::GetMetricsRequest>) -> Reply<pb::GetMetricsResponse> {
        Ok(Response::new(pb::GetMetricsResponse { prometheus_text: self.0.metrics_text() }))
    }

    async fn preload_srs(&self, call: Request<pb::PreloadSrsRequest>) -> Reply<pb::PreloadSrsResponse> {
        let circuit = circuit(&call.get_ref().circuit_id)?;
        let loaded = self.0.blocking(move |daemon| daemon.engine.preload(circuit)).await.map_err(refusal)?;
        let load_time_ms = loaded.elapsed.as_millis() as u64;
        Ok(Response::new(pb::PreloadSrsResponse { already_loaded: loaded.already_loaded, load_time_ms }))
    }

    async fn evict_srs(&self, call: Request<pb::EvictSrsRequest>) -> Reply<pb::EvictSrsResponse> {
        let circuit = circuit(&call.get_ref().circuit_id)?;
        let freed = self.0.blocking(move |daemon| daemon.engine.evict(circuit)).await.map_err(refusal)?;
        Ok(Response::new(pb::EvictSrsResponse {
            was_loaded: freed.is_some(),
            freed_bytes: freed.unwrap_or(0),
        }))
    }
}
