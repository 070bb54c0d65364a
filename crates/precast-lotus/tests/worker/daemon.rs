//! A daemon that proves nothing, and answers as the test says.

use std::future::{Ready, ready};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::post;
use prost::Message;
use tonic::server::{Grpc, UnaryService};
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::{Code, Status};
use tonic_prost::ProstCodec;

pub(crate) const PROOF: [u8; 3] = [1, 2, 3];
pub(crate) const PROOF_BASE64: &str = "AQID";

#[derive(Default)]
pub(crate) struct Daemon {
    /// The circuits that it has parameters for.
    pub(crate) circuits: Vec<&'static str>,
    /// While this is set, every call is refused with it.
    pub(crate) refusal: Option<Code>,
    /// While this has any, every proof fails for them.
    pub(crate) bad_sectors: Vec<u64>,
    pub(crate) received: Vec<Submit>,
}

// The fields of the protocol that the tests need.

#[derive(Clone, Message)]
pub(crate) struct Submit {
    #[prost(int32, tag = "2")]
    pub(crate) proof_kind: i32,
    #[prost(uint64, tag = "4")]
    pub(crate) registered_proof: u64,
    #[prost(bytes, tag = "10")]
    pub(crate) vanilla_proof: Vec<u8>,
    #[prost(bytes, repeated, tag = "11")]
    pub(crate) vanilla_proofs: Vec<Vec<u8>>,
    #[prost(uint32, tag = "23")]
    pub(crate) partition_index: u32,
    #[prost(bytes, tag = "30")]
    pub(crate) comm_r_old: Vec<u8>,
}

#[derive(Message)]
struct ProveRequest {
    #[prost(message, required, tag = "1")]
    submit: Submit,
}

#[derive(Message)]
struct ProveResponse {
    #[prost(message, required, tag = "1")]
    result: Answer,
}

const COMPLETED: i32 = 1;
const FAILED: i32 = 2;

#[derive(Message)]
struct Answer {
    #[prost(int32, tag = "2")]
    status: i32,
    #[prost(bytes, tag = "3")]
    proof: Vec<u8>,
    #[prost(uint64, repeated, tag = "1000")]
    bad_sectors: Vec<u64>,
    #[prost(string, tag = "1001")]
    cause: String,
}

#[derive(Message)]
struct StatusResponse {
    #[prost(message, repeated, tag = "1002")]
    stored_srs: Vec<Circuit>,
}

#[derive(Message)]
struct Circuit {
    #[prost(string, tag = "1")]
    circuit_id: String,
}

impl Daemon {
    fn refuse(&self) -> Result<(), Status> {
        self.refusal.map_or(Ok(()), |code| Err(Status::new(code, "the daemon's reason")))
    }

    fn prove(&mut self, request: ProveRequest) -> Result<ProveResponse, Status> {
        self.received.push(request.submit);
        self.refuse()?;
        let result = match self.bad_sectors.clone() {
            none if none.is_empty() => Answer { status: COMPLETED, proof: PROOF.into(), ..Answer::default() },
            bad_sectors => Answer { status: FAILED, cause: "bad_input".into(), bad_sectors, proof: vec![] },
        };
        Ok(ProveResponse { result })
    }

    fn status(&mut self, (): ()) -> Result<StatusResponse, Status> {
        self.refuse()?;
        let circuits = self.circuits.iter().map(|&id| Circuit { circuit_id: id.into() });
        Ok(StatusResponse { stored_srs: circuits.collect() })
    }
}

struct Method<In, Out>(Arc<Mutex<Daemon>>, fn(&mut Daemon, In) -> Result<Out, Status>);

impl<In, Out> UnaryService<In> for Method<In, Out> {
    type Response = Out;
    type Future = Ready<Result<tonic::Response<Out>, Status>>;

    fn call(&mut self, request: tonic::Request<In>) -> Self::Future {
        ready(self.1(&mut self.0.lock().unwrap(), request.into_inner()).map(tonic::Response::new))
    }
}

async fn dispatch(State(daemon): State<Arc<Mutex<Daemon>>>, call: Request) -> Response {
    let response = if call.uri().path().ends_with("/Prove") {
        Grpc::new(ProstCodec::default()).unary(Method(daemon, Daemon::prove), call).await
    } else {
        Grpc::new(ProstCodec::default()).unary(Method(daemon, Daemon::status), call).await
    };
    response.map(axum::body::Body::new)
}

pub(crate) async fn serve(daemon: Arc<Mutex<Daemon>>, listener: tokio::net::TcpListener) {
    let router = Router::new().route("/cuzk.v1.ProvingEngine/{method}", post(dispatch)).with_state(daemon);
    let server = tonic::transport::Server::builder().add_routes(Routes::from(router));
    server.serve_with_incoming(TcpIncoming::from(listener)).await.unwrap();
}
