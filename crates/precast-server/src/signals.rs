//! What a daemon does on a signal.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

use crate::tls::Certificates;
use crate::{Stopper, Tls, log};

/// SIGTERM or SIGINT begins the drain, and a second one ends the process. Call it inside the runtime.
pub(crate) fn stop_on_signals(stopper: Stopper) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("finishing the queued jobs; a second signal exits at once");
        stopper.stop();
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::warn!("exiting without finishing");
        log::finish();
        std::process::exit(1);
    });
    Ok(())
}

/// SIGHUP calls `reread`, and loads the certificates that it names. Call it inside the runtime.
pub(crate) fn reload_on_hangup(
    certificates: Certificates,
    mut reread: impl FnMut() -> Tls + Send + 'static,
) -> io::Result<()> {
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        while hangup.recv().await.is_some() {
            match tokio::task::block_in_place(|| certificates.reload(&reread())) {
                Ok(false) => {}
                Ok(true) => tracing::info!("reloaded the TLS certificates"),
                Err(error) => tracing::error!("the TLS certificates stay as they were: {error}"),
            }
        }
    });
    Ok(())
}
