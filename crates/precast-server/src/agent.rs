//! HAProxy's `agent-check`: one line for each connection, with the daemon's state and weight.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use precast_engine::{Readiness, Status};
use tokio::net::TcpListener;

use crate::daemon::{Daemon, state_name};

/// The rest after a failed `accept`, which would fail again at once while descriptors are short.
const REST: Duration = Duration::from_millis(100);

pub(crate) async fn serve(
    daemon: Arc<Daemon>,
    listener: TcpListener,
    closed: impl Future<Output = ()>,
) -> Result<(), String> {
    let answer = async {
        loop {
            match listener.accept().await.and_then(|(stream, _)| stream.into_std()) {
                // A new socket has room for a line. If its peer has gone, nobody misses the line.
                Ok(mut stream) => drop(stream.write_all(line(&daemon.status()).as_bytes())),
                Err(_) => tokio::time::sleep(REST).await,
            }
        }
    };
    tokio::select! { never = answer => never, () = closed => Ok(()) }
}

/// A failed daemon is not `down`: HAProxy would cut the calls that it is still answering.
fn line(status: &Status) -> String {
    let devices = status.devices.iter().filter(|device| device.out_of_service.is_none()).count();
    match &status.health.readiness {
        Readiness::Ready => format!("ready {}%\n", 100 * devices),
        other => format!("drain #{}\n", state_name(other)),
    }
}
