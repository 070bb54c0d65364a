//! Certificates, for both ends of a connection.

use std::path::{Path, PathBuf};

use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

use crate::ServerError;
use crate::error::root_cause;

/// The PEM files of one end of a connection. With none, the connection is plain.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tls {
    /// This end's certificate chain.
    pub cert: Option<PathBuf>,
    /// Its private key.
    pub key: Option<PathBuf>,
    /// The authority that must have signed the other end's certificate. A daemon without one lets any
    /// client in.
    pub ca: Option<PathBuf>,
}

impl Tls {
    pub(crate) fn is_off(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn check_server(&self) -> Result<(), &'static str> {
        let complete = self.is_off() || (self.cert.is_some() && self.key.is_some());
        if complete { Ok(()) } else { Err("TLS needs both tls.cert and tls.key") }
    }

    pub(crate) fn server(&self) -> Result<Option<ServerTlsConfig>, ServerError> {
        self.check_server().map_err(|reason| ServerError::Tls(reason.into()))?;
        let Some(identity) = self.identity()? else { return Ok(None) };
        let config = ServerTlsConfig::new().identity(identity);
        Ok(Some(match self.authority()? {
            Some(authority) => config.client_ca_root(authority),
            None => config,
        }))
    }

    pub(crate) fn client(&self) -> Result<Option<ClientTlsConfig>, ServerError> {
        if self.is_off() {
            return Ok(None);
        }
        let missing =
            || ServerError::Tls("TLS needs the authority that signed the daemon's certificate".into());
        let config = ClientTlsConfig::new().ca_certificate(self.authority()?.ok_or_else(missing)?);
        Ok(Some(match self.identity()? {
            Some(identity) => config.identity(identity),
            None => config,
        }))
    }

    /// The TLS library refused these files.
    pub(crate) fn unusable(&self, error: &tonic::transport::Error) -> ServerError {
        let files = [&self.cert, &self.key, &self.ca].into_iter().flatten();
        let names: Vec<String> = files.map(|path| path.display().to_string()).collect();
        ServerError::Tls(format!("cannot use {} for TLS: {}", names.join(", "), root_cause(error)))
    }

    fn identity(&self) -> Result<Option<Identity>, ServerError> {
        match (&self.cert, &self.key) {
            (Some(cert), Some(key)) => {
                Ok(Some(Identity::from_pem(pem(cert, "CERTIFICATE")?, pem(key, "PRIVATE KEY")?)))
            }
            (None, None) => Ok(None),
            _ => Err(ServerError::Tls("a certificate and its key go together".into())),
        }
    }

    fn authority(&self) -> Result<Option<Certificate>, ServerError> {
        self.ca.as_deref().map(|path| pem(path, "CERTIFICATE").map(Certificate::from_pem)).transpose()
    }
}

/// Reads a PEM file that holds a `label`. The TLS library's own errors name no file.
fn pem(path: &Path, label: &str) -> Result<String, ServerError> {
    let name = path.display();
    let bytes =
        std::fs::read(path).map_err(|error| ServerError::Tls(format!("cannot read {name}: {error}")))?;
    let text = String::from_utf8_lossy(&bytes);
    if text.contains(&format!("{label}-----")) {
        return Ok(text.trim_start_matches('\u{feff}').to_owned());
    }
    Err(ServerError::Tls(format!("{name} holds no {} in PEM form", label.to_lowercase())))
}
