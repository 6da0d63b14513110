//! A remote's credentials: loaded at first use, by one caller at a time, and renewed well before they expire.

use std::time::{Duration, SystemTime};

use aws_config::Region;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::{self, ProvideCredentials};
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::error::display::DisplayErrorContext;
use bytes::Bytes;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::client::{AddressPolicy, Client, Limits};
use crate::failure::{ErrorCode, Failure};

/// Credentials are loaded again after this or half their remaining life (ours), so rotated files are noticed.
const KEEP_MAX: Duration = Duration::from_secs(5 * 60);
/// For one load (ours).
const LOAD_TIMEOUT: Duration = Duration::from_secs(30);
/// For one request to STS or a metadata service (ours). The provider may ask for less time.
const PROVIDER_LIMITS: Limits = Limits { timeout: Duration::from_secs(10), body_bytes_max: 1 << 20 };

#[derive(Debug)]
pub(super) enum Source {
    Keys(Credentials),
    /// That profile alone: the environment's keys do not override it, and nothing stands in for it.
    Profile(String),
    StandardChain,
}

#[derive(Debug)]
pub(super) struct CredentialCache {
    source: Source,
    last: Mutex<Option<Load>>,
}

#[derive(Debug)]
struct Load {
    outcome: Result<Credentials, Failure>,
    /// Whoever asks before this gets the same. So those who waited share even a failure, and do not each sit out a
    /// time-out in turn.
    stands_until: Instant,
}

impl CredentialCache {
    pub fn new(source: Source) -> Self {
        Self { source, last: Mutex::new(None) }
    }

    /// `region` chooses the STS endpoint if a role has to be assumed.
    pub async fn get(&self, region: &str) -> Result<Credentials, Failure> {
        let asked = Instant::now();
        let mut last = self.last.lock().await;
        if let Some(load) = last.as_ref().filter(|load| asked < load.stands_until) {
            return load.outcome.clone();
        }
        let outcome = self.load(region).await.or_else(|failure| {
            // Renewal starts early so that an outage of STS can be sat out.
            let earlier = last.as_ref().and_then(|load| load.outcome.clone().ok());
            earlier.filter(|earlier| life(earlier).is_some_and(|left| !left.is_zero())).ok_or(failure)
        });
        let keep = |credentials| life(credentials).map_or(KEEP_MAX, |left| left / 2).min(KEEP_MAX);
        let stands_until = Instant::now() + outcome.as_ref().map_or(Duration::ZERO, keep);
        *last = Some(Load { outcome: outcome.clone(), stands_until });
        outcome
    }

    async fn load(&self, region: &str) -> Result<Credentials, Failure> {
        // Boxed, or the providers' large futures would be part of every call's.
        let reason = match tokio::time::timeout(LOAD_TIMEOUT, Box::pin(self.source.load(region))).await {
            Ok(Ok(credentials)) => return Ok(credentials),
            Ok(Err(error)) => DisplayErrorContext(error).to_string(),
            Err(_) => format!("none within {LOAD_TIMEOUT:?}"),
        };
        // The operator can mend this without touching the event, so it is always worth a retry.
        Err(Failure::transient(ErrorCode::TransientAssumeRole, format!("found no AWS credentials: {reason}")))
    }
}

/// The time until they expire, if they do.
fn life(credentials: &Credentials) -> Option<Duration> {
    credentials.expiry().map(|expiry| expiry.duration_since(SystemTime::now()).unwrap_or_default())
}

impl Source {
    /// Builds a new provider each time, because a provider reads its files only once.
    async fn load(&self, region: &str) -> provider::Result {
        let region = Region::new(region.to_owned());
        match self {
            Self::Keys(credentials) => Ok(credentials.clone()),
            Self::Profile(name) => {
                let profile = ProfileFileCredentialsProvider::builder().profile_name(name);
                profile.configure(&provider_config(region)).build().provide_credentials().await
            }
            Self::StandardChain => {
                let chain = DefaultCredentialsChain::builder().region(region.clone());
                chain.configure(provider_config(region)).build().await.provide_credentials().await
            }
        }
    }
}

fn provider_config(region: Region) -> ProviderConfig {
    // Instance and container roles live at link-local addresses. Users cannot choose what this client calls.
    let client = Client::new(AddressPolicy::AllowLinkLocal);
    let http_client = http_client_fn(move |settings, _| {
        let asked = settings.connect_timeout().zip(settings.read_timeout()).map(|(connect, read)| connect + read);
        let limits = Limits { timeout: asked.unwrap_or(PROVIDER_LIMITS.timeout), ..PROVIDER_LIMITS };
        SharedHttpConnector::new(Connector { client: client.clone(), limits })
    });
    ProviderConfig::without_region().with_region(Some(region)).with_http_client(http_client)
}

/// Our HTTP client, as the credential providers expect one.
#[derive(Clone, Debug)]
struct Connector {
    client: Client,
    limits: Limits,
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let Self { client, limits } = self.clone();
        HttpConnectorFuture::new(async move {
            let request = request.try_into_http1x().map_err(|error| ConnectorError::user(error.into()))?;
            // No provider streams a request's body.
            let request = request.map(|body| Bytes::copy_from_slice(body.bytes().unwrap_or_default()));
            let reply = client.send(request, limits).await.map_err(|error| ConnectorError::io(error.into()))?;
            let mut response = HttpResponse::new(reply.status.into(), SdkBody::from(reply.body));
            *response.headers_mut() =
                reply.headers.try_into().map_err(|error| ConnectorError::other(Box::new(error), None))?;
            Ok(response)
        })
    }
}
