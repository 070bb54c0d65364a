//! Accepts connections, and keeps those that say nothing from using up the process's descriptors.

use std::io;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tonic::transport::server::Connected;

use crate::hints;
use crate::listener::{Listener, Socket};
use crate::tls::Certificates;

/// How long a new connection may take over TLS and its first bytes.
pub(crate) const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a new connection is left alone, even by a listener that is full or is closing. A client that
/// connects in order to call has sent its call by then.
const FIRST_CALL_GRACE: Duration = Duration::from_secs(1);
/// The pause after a failed `accept`, which would fail again at once while descriptors are short.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
/// The least time between two warnings about connections.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
/// The length of the preface with which every HTTP/2 client begins.
const HTTP2_PREFACE: usize = 24;

/// The rules for the connections of one listener.
pub(crate) struct Acceptor {
    max_connections: usize,
    /// The bytes that a client must send before it is served.
    greeting: usize,
    certificates: Certificates,
}

impl Acceptor {
    /// gRPC gets half of the descriptors. The engine needs some of the others to open parameters.
    pub(crate) fn for_grpc(certificates: Certificates) -> Self {
        Self { max_connections: descriptor_limit() / 2, greeting: HTTP2_PREFACE, certificates }
    }

    pub(crate) fn for_pages() -> Self {
        Self { max_connections: descriptor_limit() / 8, greeting: 1, certificates: Certificates::default() }
    }

    /// Sends each connection to `greeted` once its client has spoken. After `closed` it accepts no more, and
    /// returns when the last one has had time for its first call.
    pub(crate) async fn run(
        self,
        listener: Listener,
        greeted: mpsc::UnboundedSender<io::Result<Connection>>,
        closed: impl Future<Output = ()>,
    ) {
        let slots = Arc::new(Semaphore::new(self.max_connections));
        let is_full = watch::Sender::new(false);
        let mut greetings = JoinSet::new();
        let mut closed = pin!(closed);
        let mut first_call_due = Instant::now();
        loop {
            let (socket, slot) = tokio::select! {
                biased;
                () = &mut closed => break,
                accepted = self.accept(&listener, &slots, &is_full) => accepted,
            };
            first_call_due = Instant::now() + FIRST_CALL_GRACE;
            let greeting = greet(socket, slot, self.greeting, self.certificates.clone());
            greetings.spawn(hand_over(greeting, greeted.clone(), is_full.subscribe()));
            while greetings.try_join_next().is_some() {}
        }
        drop(listener);
        sleep_until(first_call_due).await;
    }

    async fn accept(
        &self,
        listener: &Listener,
        slots: &Arc<Semaphore>,
        is_full: &watch::Sender<bool>,
    ) -> (Box<dyn Socket>, OwnedSemaphorePermit) {
        if slots.available_permits() == 0 {
            is_full.send_replace(true);
            SHORTAGES.warn(format_args!(
                "{} connections are open, the most that the descriptor limit allows; silent ones are closed, \
                 and new ones wait. Raise the limit, which is LimitNOFILE under systemd",
                self.max_connections
            ));
        }
        let slot = slots.clone().acquire_owned().await.expect("the semaphore is never closed");
        is_full.send_if_modified(std::mem::take);
        loop {
            match listener.accept().await {
                Ok(socket) => return (socket, slot),
                Err(error) => back_off(&error).await,
            }
        }
    }
}

fn descriptor_limit() -> usize {
    let soft_limit = rlimit::Resource::NOFILE.get_soft().ok().and_then(|limit| limit.try_into().ok());
    soft_limit.unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS)
}

/// Logs a failed `accept`, and waits before the next.
pub(crate) async fn back_off(error: &io::Error) {
    SHORTAGES.warn(format_args!("cannot accept a connection: {error}"));
    sleep(ACCEPT_RETRY_DELAY).await;
}

/// Warnings about one matter, of which at most one is logged in each [`WARNING_INTERVAL`].
struct Warnings {
    last: Mutex<Option<Instant>>,
}

static SHORTAGES: Warnings = Warnings { last: Mutex::new(None) };
static WRONG_CLIENTS: Warnings = Warnings { last: Mutex::new(None) };

impl Warnings {
    fn warn(&self, message: std::fmt::Arguments<'_>) {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if last.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
            *last = Some(Instant::now());
            tracing::warn!("{message}");
        }
    }
}

/// Goes through TLS, if there is any, and reads the client's first `length` bytes.
async fn greet(
    socket: Box<dyn Socket>,
    slot: OwnedSemaphorePermit,
    length: usize,
    certificates: Certificates,
) -> io::Result<Connection> {
    let mut socket = match certificates.acceptor() {
        Some(tls) => Box::new(tls.accept(socket).await.map_err(hints::explain_handshake)?),
        None => socket,
    };
    let mut unread = vec![0; length];
    socket.read_exact(&mut unread).await?;
    if length == HTTP2_PREFACE {
        hints::check_grpc_greeting(&unread, &mut socket).await?;
    }
    Ok(Connection { unread, socket, _slot: slot })
}

/// Passes a connection on, unless its greeting fails or takes too long.
async fn hand_over(
    greeting: impl Future<Output = io::Result<Connection>>,
    greeted: mpsc::UnboundedSender<io::Result<Connection>>,
    mut is_full: watch::Receiver<bool>,
) {
    let slot_is_wanted = async {
        sleep(FIRST_CALL_GRACE).await;
        let _ = is_full.wait_for(|&is_full| is_full).await;
    };
    let connection = tokio::select! {
        biased;
        connection = greeting => connection,
        () = sleep(GREETING_TIMEOUT) => Err(io::ErrorKind::TimedOut.into()),
        () = slot_is_wanted => Err(io::ErrorKind::TimedOut.into()),
    };
    match connection {
        Ok(connection) => drop(greeted.send(Ok(connection))),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            WRONG_CLIENTS.warn(format_args!("turned a client away from the gRPC port: {error}"));
        }
        Err(error) => tracing::debug!("closed a connection before its first request: {error}"),
    }
}

/// A connection whose client has spoken. It reads from the first byte.
pub(crate) struct Connection {
    unread: Vec<u8>,
    socket: Box<dyn Socket>,
    _slot: OwnedSemaphorePermit,
}

impl Connected for Connection {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        to: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.socket).poll_read(cx, to);
        }
        let length = self.unread.len().min(to.remaining());
        to.put_slice(self.unread.drain(..length).as_slice());
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
