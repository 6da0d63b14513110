//! How commands reach a running server.

use std::env;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use outbound::client::tls::PrivateRoots;
use outbound::client::{AddressPolicy, Client, SendError, parse_url};
use outbound::remote::StandardSigner;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use wire::error::common::MISSING_AUTHENTICATION_TOKEN;

use super::terminal::inert_lines;
use crate::control;
use crate::control::operator::DEFAULT_REGION;

/// A command may wait for a day of retries to be played through.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3600);
const ANSWER_BYTES_MAX: usize = 256 << 20;

#[derive(clap::Args)]
pub struct Connection {
    /// The server's URL
    #[arg(long, env = "AWS_ENDPOINT_URL", default_value = "http://127.0.0.1:4566", value_name = "URL")]
    endpoint: String,
    /// The region of queues, pipes and rules [default: AWS_DEFAULT_REGION, or us-east-1]
    #[arg(long, env = "AWS_REGION")]
    region: Option<String>,
    /// A PEM file of private certificate authorities to trust
    #[arg(long, env = "AWS_CA_BUNDLE", value_name = "FILE")]
    ca_bundle: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[arg(skip)]
    signer: OnceLock<StandardSigner>,
    #[arg(skip)]
    client: OnceLock<Client>,
}

/// A server without keys takes an access key id of 12 digits as the account.
fn names_an_account() -> bool {
    let is_account = |id: String| id.len() == 12 && id.bytes().all(|byte| byte.is_ascii_digit());
    env::var("AWS_ACCESS_KEY_ID").is_ok_and(is_account) && env::var_os("AWS_SECRET_ACCESS_KEY").is_some()
}

impl Connection {
    pub fn region(&self) -> String {
        let mut given = self.region.clone().into_iter().chain(env::var("AWS_DEFAULT_REGION"));
        given.find(|region| !region.is_empty()).unwrap_or_else(|| DEFAULT_REGION.into())
    }

    pub async fn call<T: DeserializeOwned>(&self, path: &str, request: &impl Serialize) -> anyhow::Result<T> {
        let answer = read(self.open(path, request).await?.into_body()).await?;
        serde_json::from_slice(&answer).with_context(|| format!("{} is not a queuebridge server", self.endpoint))
    }

    /// A successful answer of one of the server's own routes, with its body unread.
    pub async fn open(&self, path: &str, request: &impl Serialize) -> anyhow::Result<Response<Incoming>> {
        let endpoint = self.endpoint();
        let url = parse_url(&format!("{endpoint}{}/{path}", control::PREFIX)).context("--endpoint")?;
        let request = Request::post(url)
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(serde_json::to_vec(request)?.into())?;
        let response = self.send(request, control::SIGNING_NAME).await?;
        if !response.status().is_success() {
            bail!("{}", String::from_utf8_lossy(&read(response.into_body()).await?));
        }
        Ok(response)
    }

    pub fn endpoint(&self) -> &str {
        self.endpoint.trim_end_matches('/')
    }

    fn client(&self) -> anyhow::Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let roots = self.ca_bundle.as_deref().map(PrivateRoots::read).transpose().context("the CA bundle")?;
        Ok(self.client.get_or_init(|| Client::trusting(AddressPolicy::default(), roots.unwrap_or_default())))
    }

    /// Signs once the server has asked for it. Looking for credentials that a server without keys does not need could
    /// take seconds.
    pub async fn send(&self, request: Request<Bytes>, service: &str) -> anyhow::Result<Response<Incoming>> {
        let client = self.client()?;
        let send = async |request| {
            let response = timeout(ANSWER_TIMEOUT, client.exchange(request)).await;
            response.unwrap_or(Err(SendError::TimedOut(ANSWER_TIMEOUT))).with_context(|| {
                format!("no answer from {}; is the server running there? See --endpoint", self.endpoint)
            })
        };
        if self.signer.get().is_none() && !names_an_account() {
            let response = send(request.clone()).await?;
            if response.headers().get(control::ERROR_TYPE).is_none_or(|it| it != MISSING_AUTHENTICATION_TOKEN.shape) {
                return Ok(response);
            }
        }
        let signed = self.signer.get_or_init(StandardSigner::default).sign(request, service, &self.region()).await;
        send(signed.map_err(|error| {
            anyhow!("the server needs a key, such as AWS_ACCESS_KEY_ID with AWS_SECRET_ACCESS_KEY: {error}")
        })?)
        .await
    }

    pub fn print(&self, answer: &impl Serialize, for_people: impl FnOnce() -> String) -> anyhow::Result<()> {
        print(self.json, answer, for_people)
    }
}

pub async fn read(body: Incoming) -> anyhow::Result<Bytes> {
    let body = timeout(ANSWER_TIMEOUT, Limited::new(body, ANSWER_BYTES_MAX).collect()).await?;
    Ok(body.map_err(|error| anyhow!("the server's answer broke off: {error}"))?.to_bytes())
}

/// Prints an answer as JSON if that was asked for, and otherwise for people.
pub fn print(as_json: bool, answer: &impl Serialize, for_people: impl FnOnce() -> String) -> anyhow::Result<()> {
    use std::io::Write;
    let text = if as_json { serde_json::to_string_pretty(answer)? } else { for_people() };
    Ok(writeln!(std::io::stdout(), "{}", inert_lines(&text))?)
}
