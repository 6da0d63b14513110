//! The `[tls]` table: the listener's certificate, and the private authorities that outgoing calls trust.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use outbound::client::tls::{PrivateRoots, provider, read_certificates, unreadable};
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{Error, ServerConfig};

/// Each setting names a PEM file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TlsConfig {
    /// The server's certificate, then those of its issuers.
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    ca_bundle: Option<PathBuf>,
}

impl TlsConfig {
    /// Makes relative paths start at `folder`.
    pub fn rebase(&mut self, folder: &Path) {
        for path in [&mut self.certificate, &mut self.key, &mut self.ca_bundle].into_iter().flatten() {
            *path = folder.join(&path);
        }
    }

    pub fn private_roots(&self) -> anyhow::Result<PrivateRoots> {
        Ok(self.ca_bundle.as_deref().map(PrivateRoots::read).transpose().context("tls.ca_bundle")?.unwrap_or_default())
    }

    /// `None` if the listener is to speak plain HTTP.
    pub fn acceptor(&self) -> anyhow::Result<Option<TlsAcceptor>> {
        let (certificate, key) = match (&self.certificate, &self.key) {
            (Some(certificate), Some(key)) => (certificate, key),
            (None, None) => return Ok(None),
            _ => bail!("tls.certificate and tls.key must be set together"),
        };
        let chain = read_certificates(certificate).context("tls.certificate")?;
        let secret = PrivateKeyDer::from_pem_file(key);
        let secret = secret.map_err(|error| unreadable(key, "unencrypted private key", error)).context("tls.key")?;
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let (certificate, key) = (certificate.display(), key.display());
        let mut config =
            builder.with_no_client_auth().with_single_cert(chain, secret).map_err(|error| match error {
                Error::InconsistentKeys(_) => {
                    anyhow!("tls.key: {key} is not the key of the first certificate in {certificate}")
                }
                Error::InvalidCertificate(why) => {
                    anyhow!("tls.certificate: {certificate} does not start with an X.509 version 3 certificate: {why}")
                }
                _ => anyhow!("tls.key: {key} must be RSA of 2048 to 4096 bits, ECDSA P-256 or P-384, or Ed25519"),
            })?;
        config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        Ok(Some(Arc::new(config).into()))
    }
}
