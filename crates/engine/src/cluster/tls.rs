//! Mutual TLS between nodes. Each makes a key when it starts, and is known by the public half in the roster, so
//! whoever may write to the database may join, and nothing needs to be set up or kept secret.

use std::io;
use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use outbound::client::tls::provider;
use ring::signature::Ed25519KeyPair;
use rustls::client::AlwaysResolvesClientRawPublicKeys;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::ring::sign::any_eddsa_type;
use rustls::crypto::verify_tls13_signature_with_raw_key;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{ClientConfig, DigitallySignedStruct, Error, PeerIncompatible, ServerConfig, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

pub(super) type Stream = TlsStream<TcpStream>;

pub(super) struct Tls {
    pub public_key: String,
    connector: TlsConnector,
    acceptor: TlsAcceptor,
}

impl Tls {
    pub fn generate() -> Self {
        Self::try_generate().expect("ring has Ed25519 and TLS 1.3, and the system has random numbers")
    }

    fn try_generate() -> Option<Self> {
        let private = Ed25519KeyPair::generate_pkcs8(&ring::rand::SystemRandom::new()).ok()?;
        let key = any_eddsa_type(&private.as_ref().into()).ok()?;
        let public = key.public_key()?.to_vec();
        let public_key = BASE64_STANDARD.encode(&public);
        let (key, provider) = (Arc::new(CertifiedKey::new(vec![public.into()], key)), provider());
        let client = ClientConfig::builder_with_provider(provider.clone()).with_protocol_versions(&[&TLS13]).ok()?;
        let client = client.dangerous().with_custom_certificate_verifier(Arc::new(Possession));
        let client = client.with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(key.clone())));
        let server = ServerConfig::builder_with_provider(provider).with_protocol_versions(&[&TLS13]).ok()?;
        let server = server.with_client_cert_verifier(Arc::new(Possession));
        let mut server = server.with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(key)));
        // Every connection proves its key anew.
        server.send_tls13_tickets = 0;
        Some(Self { public_key, connector: Arc::new(client).into(), acceptor: Arc::new(server).into() })
    }

    /// Fails unless the other end has the private half of `public_key`.
    pub async fn connect(&self, socket: TcpStream, public_key: &str) -> io::Result<Stream> {
        let name = ServerName::from(socket.peer_addr()?.ip());
        let stream = Stream::from(self.connector.connect(name, socket).await?);
        if key_of(&stream) != public_key {
            return Err(io::Error::other("another server answers at its address"));
        }
        Ok(stream)
    }

    /// Also returns the public key that the other end has proved, which the caller must know before it reads on.
    pub async fn accept(&self, socket: TcpStream) -> io::Result<(String, Stream)> {
        let stream = Stream::from(self.acceptor.accept(socket).await?);
        Ok((key_of(&stream), stream))
    }
}

fn key_of(stream: &Stream) -> String {
    let key = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    BASE64_STANDARD.encode(key.expect("both ends must show a key"))
}

/// Checks that the other end has the key that it shows. Whose key that is, is checked after the handshake.
#[derive(Debug)]
struct Possession;

/// The part that rustls's two traits have in common.
macro_rules! check_possession {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = provider().signature_verification_algorithms;
            verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, &algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Possession {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    check_possession!();
}

impl ClientCertVerifier for Possession {
    fn root_hint_subjects(&self) -> &[rustls::DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    check_possession!();
}

#[tokio::test]
async fn each_end_learns_the_key_of_the_other() {
    let (server, client, stranger) = (Tls::generate(), Tls::generate(), Tls::generate());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    for (expected, is_right) in [(&server.public_key, true), (&stranger.public_key, false)] {
        let socket = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let accepted = listener.accept().await.unwrap().0;
        let (connected, accepted) = tokio::join!(client.connect(socket, expected), server.accept(accepted));
        assert_eq!(connected.is_ok(), is_right);
        assert_eq!(accepted.unwrap().0, client.public_key);
    }
}
