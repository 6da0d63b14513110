//! TLS to PostgreSQL, as libpq's `sslmode` and `sslrootcert` ask for it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

/// Where libpq looks for authorities when the URL names none, under the home folder.
const DEFAULT_ROOTS: &str = ".postgresql/root.crt";
/// The value of `sslrootcert` that means the system's authorities.
const SYSTEM_ROOTS: &str = "system";

/// The options of a URL that tokio-postgres does not know, or knows only in part.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct TlsOptions {
    mode: Option<String>,
    roots: Option<String>,
}

impl TlsOptions {
    /// Also returns the URL without them.
    pub fn take_from(url: &str) -> (String, Self) {
        let mut options = Self::default();
        // As tokio-postgres reads it, all before the first `@` is the user and the password.
        let host = url.find('@').unwrap_or(0);
        let Some(query) = url[host..].find('?').map(|mark| host + mark + 1) else { return (url.into(), options) };
        let mut others = Vec::new();
        for pair in url[query..].split('&') {
            let decode = |value| Some(percent_decode_str(value).decode_utf8_lossy().into());
            match pair.split_once('=') {
                Some(("sslmode", value)) => options.mode = decode(value),
                Some(("sslrootcert", value)) => options.roots = decode(value),
                _ => others.push(pair),
            }
        }
        (format!("{}{}", &url[..query], others.join("&")), options)
    }

    /// Whether to ask for TLS, and what then checks the server.
    pub fn resolve(&self) -> Result<(SslMode, MakeRustlsConnect), String> {
        let is_system = self.roots.as_deref() == Some(SYSTEM_ROOTS);
        let mode = self.mode.as_deref().unwrap_or(if is_system { "verify-full" } else { "prefer" });
        let (asks, roots) = match mode {
            "verify-full" if is_system => (SslMode::Require, Some(system_roots())),
            // Anyone can get a certificate from a public authority, so only the name proves anything.
            _ if is_system => return Err("sslrootcert=system needs sslmode=verify-full".into()),
            "disable" => (SslMode::Disable, None),
            "prefer" => (SslMode::Prefer, self.read_roots()?),
            "require" => (SslMode::Require, self.read_roots()?),
            "verify-ca" | "verify-full" => {
                let missing =
                    || format!("sslmode={mode} needs sslrootcert=FILE, sslrootcert=system or ~/{DEFAULT_ROOTS}");
                (SslMode::Require, Some(self.read_roots()?.ok_or_else(missing)?))
            }
            _ => return Err("sslmode must be disable, prefer, require, verify-ca or verify-full".into()),
        };
        Ok((asks, connector(roots, mode == "verify-full").map_err(|error| error.to_string())?))
    }

    fn read_roots(&self) -> Result<Option<RootCertStore>, String> {
        let default = || std::env::home_dir().map(|home| home.join(DEFAULT_ROOTS)).filter(|path| path.exists());
        let path = self.roots.as_ref().map(PathBuf::from).or_else(default);
        let read = |path: PathBuf| file_roots(&path).map_err(|why| format!("sslrootcert {}: {why}", path.display()));
        path.map(read).transpose()
    }
}

fn file_roots(path: &Path) -> Result<RootCertStore, Box<dyn std::error::Error>> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(path)? {
        roots.add(certificate.map_err(|_| "it is not a valid PEM file")?)?;
    }
    if roots.is_empty() { Err("it holds no certificate in PEM form".into()) } else { Ok(roots) }
}

fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with no CMake or OpenSSL")]
fn connector(roots: Option<RootCertStore>, checks_name: bool) -> Result<MakeRustlsConnect, Error> {
    let provider = rustls::crypto::ring::default_provider();
    let verifier = Verifier { roots, checks_name, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(Arc::new(provider)).with_safe_default_protocol_versions()?;
    let mut config = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
    // `sslnegotiation=direct` is refused without it.
    config.alpn_protocols = vec![b"postgresql".into()];
    Ok(MakeRustlsConnect::new(config))
}

/// rustls's own checks, of which the weaker modes leave some out.
#[derive(Debug)]
struct Verifier {
    /// Without any, the connection is encrypted but the server may be anyone.
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let certificate = ParsedCertificate::try_from(certificate)?;
        if let Some(roots) = &self.roots {
            verify_server_cert_signed_by_trust_anchor(&certificate, roots, issuers, now, self.algorithms.all)?;
        }
        if self.checks_name {
            verify_server_name(&certificate, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_query_holds_options() {
        let (rest, options) =
            TlsOptions::take_from("postgres://u:p?sslmode=disable@db/q?sslrootcert=%2Fa%20b&port=1&sslmode=verify-ca");
        assert_eq!(rest, "postgres://u:p?sslmode=disable@db/q?port=1");
        assert_eq!(options, TlsOptions { mode: Some("verify-ca".into()), roots: Some("/a b".into()) });
    }
}
