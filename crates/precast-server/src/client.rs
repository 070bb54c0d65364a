//! Calls a daemon.

use std::error::Error;
use std::time::Duration;

use precast_filecoin::{CircuitId, Request};
use tokio::runtime::Runtime;
use tonic::Code;
use tonic::transport::{Channel, Endpoint};

use crate::error::root_cause;
use crate::protocol::pb;
use crate::protocol::pb::await_proof_response::Status as Outcome;
use crate::protocol::pb::proving_engine_client::ProvingEngineClient;
use crate::{Address, JobList, Report, ServerError, Tls, hints};

/// How long a daemon may take to accept a connection, answer a ping or give its status.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: usize = 256 << 20;

/// A connection to a precast or cuzk daemon.
pub struct Client {
    stub: ProvingEngineClient<Channel>,
    address: Address,
    tls: Tls,
    runtime: Runtime,
}

/// A proof that a daemon made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proved {
    /// The daemon's id for the job.
    pub job_id: String,
    /// The proof as Filecoin's nodes expect it.
    pub proof: Vec<u8>,
    /// The time on devices.
    pub device: Duration,
    /// The time from the request's arrival to the answer.
    pub total: Duration,
}

impl Client {
    /// Connects, through TLS if `tls` names any file.
    pub fn connect(address: &Address, tls: &Tls) -> Result<Self, ServerError> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(ServerError::Runtime)?;
        let connected = runtime.block_on(channel(address, tls));
        let channel = connected.map_err(|error| runtime.block_on(with_hint(error, tls)))?;
        // A long history is over the default limit on an answer.
        let stub = ProvingEngineClient::new(channel).max_decoding_message_size(MAX_ANSWER_BYTES);
        Ok(Self { stub, address: address.clone(), tls: tls.clone(), runtime })
    }

    /// Has `request` proved, however long that takes. If this process ends first, the job is cancelled.
    pub fn prove(&mut self, request: Request) -> Result<Proved, ServerError> {
        let reply = self.runtime.block_on(self.stub.prove(pb::ProveRequest { submit: Some(request.into()) }));
        let result = self.answer(reply)?.result.unwrap_or_default();
        match result.status() {
            Outcome::Completed => Ok(Proved {
                job_id: result.job_id,
                proof: result.proof,
                device: Duration::from_millis(result.gpu_compute_ms),
                total: Duration::from_millis(result.total_ms),
            }),
            outcome if result.error_message.is_empty() => {
                Err(ServerError::Rejected(format!("the job ended as {}", outcome.as_str_name())))
            }
            _ => Err(ServerError::Rejected(result.error_message)),
        }
    }

    /// The daemon's devices, queue and memory.
    pub fn status(&mut self) -> Result<Report, ServerError> {
        let reply = self.runtime.block_on(self.stub.get_status(with_timeout(pb::GetStatusRequest {})));
        self.answer(reply).map(Report)
    }

    /// The daemon's queue, and its `last` failures and other results.
    pub fn jobs(&mut self, last: u32) -> Result<JobList, ServerError> {
        match self.runtime.block_on(self.stub.list_jobs(with_timeout(pb::ListJobsRequest { last }))) {
            Err(status) if status.code() == Code::Unimplemented => Err(ServerError::Rejected(
                "the daemon cannot list its jobs: it is cuzk, or an older precast".into(),
            )),
            reply => self.answer(reply).map(JobList::new),
        }
    }

    /// Cancels a job for all its callers, and returns whether work on it had begun. A job that has been proved or
    /// has failed is an error.
    pub fn cancel(&mut self, job_id: &str) -> Result<bool, ServerError> {
        let call = with_timeout(pb::CancelProofRequest { job_id: job_id.into() });
        let reply = self.runtime.block_on(self.stub.cancel_proof(call));
        let was_running = self.answer(reply)?.was_running;

        // That answer is the same for a job that was waiting and for one that had ended.
        let call = with_timeout(pb::AwaitProofRequest { job_id: job_id.into(), timeout_ms: 1 });
        let reply = self.runtime.block_on(self.stub.await_proof(call));
        match reply.map(|reply| reply.into_inner().status()) {
            Ok(Outcome::Completed) => Err(ServerError::Rejected("it has already been proved".into())),
            Ok(Outcome::Failed) => Err(ServerError::Rejected("it has already failed".into())),
            _ => Ok(was_running),
        }
    }

    /// Has the daemon bring a circuit onto its devices, however long that takes. Returns whether it was loaded
    /// beforehand.
    pub fn preload(&mut self, circuit: CircuitId) -> Result<bool, ServerError> {
        let call = pb::PreloadSrsRequest { circuit_id: circuit.to_string() };
        let reply = self.runtime.block_on(self.stub.preload_srs(call));
        Ok(self.answer(reply)?.already_loaded)
    }

    /// Has the daemon drop a circuit that no job uses. Returns the bytes that this freed, or `None` if it was
    /// not loaded.
    pub fn evict(&mut self, circuit: CircuitId) -> Result<Option<u64>, ServerError> {
        let call = pb::EvictSrsRequest { circuit_id: circuit.to_string() };
        let reply = self.runtime.block_on(self.stub.evict_srs(call));
        self.answer(reply).map(|evicted| evicted.was_loaded.then_some(evicted.freed_bytes))
    }

    fn answer<T>(&self, reply: Result<tonic::Response<T>, tonic::Status>) -> Result<T, ServerError> {
        reply.map(tonic::Response::into_inner).map_err(|status| match status.source() {
            // A status that has a source was made here, from a broken connection.
            Some(cause) => self.runtime.block_on(with_hint(unreachable(&self.address, cause), &self.tls)),
            None => ServerError::Rejected(status.message().to_owned()),
        })
    }
}

fn with_timeout<T>(message: T) -> tonic::Request<T> {
    let mut call = tonic::Request::new(message);
    call.set_timeout(RESPONSE_TIMEOUT);
    call
}

/// Adds what to do to the error of a daemon that cannot be reached.
async fn with_hint(mut error: ServerError, tls: &Tls) -> ServerError {
    if let ServerError::Unreachable { address, reason } = &mut error
        && let Some(hint) = hints::for_client(address, tls, reason).await
    {
        *reason = format!("{reason}; {hint}");
    }
    error
}

pub(crate) async fn channel(address: &Address, tls: &Tls) -> Result<Channel, ServerError> {
    endpoint(address, tls)?.connect().await.map_err(|error| unreachable(address, &error))
}

fn unreachable(address: &Address, error: &(dyn Error + 'static)) -> ServerError {
    ServerError::Unreachable { address: address.clone(), reason: root_cause(error) }
}

/// How to connect. It reads the files that `tls` names.
pub(crate) fn endpoint(address: &Address, tls: &Tls) -> Result<Endpoint, ServerError> {
    let uri = match (address, tls.is_off()) {
        (Address::Tcp(host_and_port), true) => format!("http://{host_and_port}"),
        (Address::Tcp(host_and_port), false) => format!("https://{host_and_port}"),
        (Address::Unix(_), true) => address.to_string(),
        (Address::Unix(_), false) => return Err(ServerError::Tls("TLS needs a host:port address".into())),
    };
    let mut endpoint = Endpoint::from_shared(uri)
        .map_err(|error| unreachable(address, &error))?
        .connect_timeout(RESPONSE_TIMEOUT)
        .http2_keep_alive_interval(3 * RESPONSE_TIMEOUT)
        .keep_alive_timeout(RESPONSE_TIMEOUT);
    if let Some(config) = tls.client()? {
        endpoint =
            endpoint.tls_config(config.timeout(RESPONSE_TIMEOUT)).map_err(|error| tls.unusable(&error))?;
    }
    Ok(endpoint)
}
