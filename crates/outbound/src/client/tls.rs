//! Whom outgoing calls trust: the system's authorities, and any private ones. Verification cannot be turned off.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::{self, PemObject};
use rustls::{ClientConfig, RootCertStore};

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with no CMake or OpenSSL")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Says why a PEM file did not yield what was `wanted`. It quotes nothing from the file, which may hold a key.
pub fn unreadable(path: &Path, wanted: &str, error: pem::Error) -> io::Error {
    let path = path.display();
    io::Error::other(match error {
        pem::Error::Io(error) => format!("cannot read {path}: {error}"),
        pem::Error::NoItemsFound => format!("{path} holds no {wanted} in PEM form"),
        _ => format!("{path} is not a valid PEM file"),
    })
}

/// The certificates of a PEM file: at least one.
pub fn read_certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    all.and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(|error| unreadable(path, "certificate", error))
}

/// Authorities that are trusted beside the system's.
#[derive(Clone, Debug)]
pub struct PrivateRoots(Arc<RootCertStore>);

impl Default for PrivateRoots {
    fn default() -> Self {
        Self(Arc::new(RootCertStore::empty()))
    }
}

impl PrivateRoots {
    pub fn read(path: &Path) -> io::Result<Self> {
        let mut roots = RootCertStore::empty();
        for certificate in read_certificates(path)? {
            let invalid = |_| io::Error::other(format!("{} holds a certificate that is not valid", path.display()));
            roots.add(certificate).map_err(invalid)?;
        }
        Ok(Self(Arc::new(roots)))
    }

    pub(super) async fn client_config(&self) -> io::Result<Arc<ClientConfig>> {
        let mut roots = RootCertStore::clone(&self.0);
        roots.add_parsable_certificates(
            tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await?.certs,
        );
        if roots.is_empty() {
            return Err(io::Error::other("the system has no root certificates, and no CA bundle is set"));
        }
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        Ok(Arc::new(builder.map_err(io::Error::other)?.with_root_certificates(roots).with_no_client_auth()))
    }
}
