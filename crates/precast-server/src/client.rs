//! Calls a daemon.

use std::error::Error;
use std::time::Duration;

use precast_filecoin::Request;
use tokio::runtime::Runtime;
use tonic::transport::{Channel, Endpoint};

use crate::error::root_cause;
use crate::protocol::pb;
use crate::protocol::pb::await_proof_response::Status as Outcome;
use crate::protocol::pb::proving_engine_client::ProvingEngineClient;
use crate::{Address, Report, ServerError, Tls};

/// How long a daemon may take to accept a connection, answer a ping or give its status.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(20);

/// A connection to a precast or cuzk daemon.
pub struct Client {
    stub: ProvingEngineClient<Channel>,
    address: Address,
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
        let stub = ProvingEngineClient::new(runtime.block_on(channel(address, tls))?);
        Ok(Self { stub, address: address.clone(), runtime })
    }

    /// Has `request` proved, however long that takes. If this process ends first, the job is cancelled.
    pub fn prove(&mut self, request: Request) -> Result<Proved, ServerError> {
        let reply = self.runtime.block_on(self.stub.prove(pb::ProveRequest { submit: Some(request.into()) }));
        let result = reply.map_err(|status| self.failure(&status))?.into_inner().result.unwrap_or_default();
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
        let mut call = tonic::Request::new(pb::GetStatusRequest {});
        call.set_timeout(RESPONSE_TIMEOUT);
        let reply = self.runtime.block_on(self.stub.get_status(call));
        Ok(Report(reply.map_err(|status| self.failure(&status))?.into_inner()))
    }

    /// A status that has a source was made here, from a broken connection.
    fn failure(&self, status: &tonic::Status) -> ServerError {
        match status.source() {
            Some(cause) => unreachable(&self.address, cause),
            None => ServerError::Rejected(status.message().to_owned()),
        }
    }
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
