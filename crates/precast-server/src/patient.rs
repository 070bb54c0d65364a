//! A client for programs that must not fail because the daemon is busy, draining or absent.

use std::error::Error;
use std::time::Duration;

use precast_filecoin::Request;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tonic::{Code, Status};

use crate::client::{channel, endpoint};
use crate::error::root_cause;
use crate::protocol::pb::await_proof_response::Status as Outcome;
use crate::protocol::pb::proving_engine_client::ProvingEngineClient;
use crate::protocol::{CAUSE_KEY, is_post, pb};
use crate::{Address, Client, Report, ServerError, Tls, bad_sectors, hints};

/// The pause after the first try. It doubles up to the longest for the request's kind.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// A WinningPoSt has seconds to spare, and each try of a sealing request uploads tens of megabytes.
const LONGEST_POST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_SEALING_PAUSE: Duration = Duration::from_secs(5);
/// How often a caller is asked whether it still wants its proof.
const WANTED_INTERVAL: Duration = Duration::from_millis(100);

/// Calls a daemon, and waits for as long as it is busy, draining or absent.
///
/// Any number of threads may share one. Each try has a connection of its own, so a PoSt never waits behind a
/// large upload.
#[derive(Clone, Debug)]
pub struct PatientClient {
    address: Address,
    tls: Tls,
}

/// Why a [`PatientClient`] has no proof.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProveError {
    /// The request is malformed, or what it claims is false. No daemon can prove it.
    #[error("{message}")]
    BadInput {
        /// The daemon's reason.
        message: String,
        /// Every bad sector of a PoSt, in ascending order. Empty if the request as a whole is at fault.
        bad_sectors: Vec<u64>,
    },
    /// The request is over the daemon's limit on a message, or too large for its memory to read.
    #[error("{0}")]
    TooLarge(String),
    /// The daemon could not prove it, for a reason of its own such as its parameters or a device.
    #[error("{0}")]
    Failed(String),
    /// The caller no longer wanted the proof.
    #[error("the proof is no longer wanted")]
    Abandoned,
}

/// How one try ended without a proof.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Setback {
    /// It will pass by itself.
    Passing(String),
    /// No daemon answered. That passes too, unless the address or TLS is set wrongly.
    Unreachable(String),
    Lasting(ProveError),
}

impl PatientClient {
    /// Checks the files that `tls` names. It does not connect, so the daemon need not run yet.
    pub fn new(address: &Address, tls: &Tls) -> Result<Self, ServerError> {
        endpoint(address, tls)?;
        Ok(Self { address: address.clone(), tls: tls.clone() })
    }

    /// Asks once for the daemon's status. [`Report::circuits`] says what it has parameters for.
    pub fn status(&self) -> Result<Report, ServerError> {
        Client::connect(&self.address, &self.tls)?.status()
    }

    /// Has `request` proved, however long that takes.
    pub fn prove(&self, request: &Request) -> Result<Vec<u8>, ProveError> {
        self.prove_while(request, &|| true)
    }

    /// The same, but cancels the job as soon as `wanted` returns false.
    pub fn prove_while(&self, request: &Request, wanted: &dyn Fn() -> bool) -> Result<Vec<u8>, ProveError> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| ProveError::Failed(ServerError::Runtime(error).to_string()))?;
        let unwanted = async {
            while wanted() {
                sleep(WANTED_INTERVAL).await;
            }
        };
        runtime.block_on(async {
            tokio::select! {
                result = self.keep_trying(request) => result,
                () = unwanted => Err(ProveError::Abandoned),
            }
        })
    }

    async fn keep_trying(&self, request: &Request) -> Result<Vec<u8>, ProveError> {
        let has_deadline = request.proof_kind.is_some_and(is_post);
        let longest_pause = if has_deadline { LONGEST_POST_PAUSE } else { LONGEST_SEALING_PAUSE };
        let mut pause = FIRST_PAUSE;
        let mut logged = String::new();
        loop {
            let (reason, has_answered) = match self.try_once(request).await {
                Ok(proof) => return Ok(proof),
                Err(Setback::Lasting(error)) => return Err(error),
                Err(Setback::Passing(reason)) => (reason, true),
                Err(Setback::Unreachable(reason)) => (reason, false),
            };
            let next_try = Instant::now() + pause;
            if reason != logged {
                // The search for a hint fits in the pause, so it never delays a proof.
                let search = || timeout_at(next_try, hints::for_client(&self.address, &self.tls, &reason));
                let hint = if has_answered { None } else { search().await.ok().flatten() };
                tracing::warn!(request = ?request.request_id, ?reason, hint, "waiting for the daemon");
                logged = reason;
            }
            sleep_until(next_try).await;
            pause = longest_pause.min(2 * pause);
        }
    }

    async fn try_once(&self, request: &Request) -> Result<Vec<u8>, Setback> {
        let channel = channel(&self.address, &self.tls).await;
        let mut stub =
            ProvingEngineClient::new(channel.map_err(|error| Setback::Unreachable(error.to_string()))?);
        let reply = stub.prove(pb::ProveRequest { submit: Some(request.clone().into()) }).await;
        let answer = reply.map_err(|status| Setback::of_status(&status))?.into_inner().result;
        match answer.unwrap_or_default() {
            answer if answer.status() == Outcome::Completed => Ok(answer.proof),
            answer => Err(Setback::of_answer(answer)),
        }
    }
}

impl Setback {
    /// A call that was refused, or whose connection broke.
    fn of_status(status: &Status) -> Self {
        // A status that has a source was made here, from a broken connection.
        if let Some(cause) = status.source() {
            return Self::Unreachable(format!("the connection broke: {}", root_cause(cause)));
        }
        let message = status.message().to_owned();
        if status.metadata().get(CAUSE_KEY).is_some_and(|cause| cause == "too_large") {
            return Self::Lasting(ProveError::TooLarge(message));
        }
        match status.code() {
            Code::InvalidArgument => {
                Self::Lasting(ProveError::BadInput { message, bad_sectors: bad_sectors::from_status(status) })
            }
            Code::ResourceExhausted | Code::Unavailable | Code::Cancelled | Code::DeadlineExceeded => {
                Self::Passing(message)
            }
            _ => Self::Lasting(ProveError::Failed(message)),
        }
    }

    /// A job that was accepted, and gave no proof.
    pub(crate) fn of_answer(answer: pb::AwaitProofResponse) -> Self {
        let message = match &*answer.error_message {
            "" => format!("the job ended as {}", answer.status().as_str_name()),
            message => message.to_owned(),
        };
        match &*answer.cause {
            "bad_input" => Self::Lasting(ProveError::BadInput { message, bad_sectors: answer.bad_sectors }),
            "busy" | "unavailable" => Self::Passing(message),
            _ => Self::Lasting(ProveError::Failed(message)),
        }
    }
}
