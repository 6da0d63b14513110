//! How commands reach a running server.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use outbound::client::tls::PrivateRoots;
use outbound::client::{AddressPolicy, Client, Limits, parse_url};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::control;

/// A command may wait for a day of retries to be played through.
const LIMITS: Limits = Limits { timeout: Duration::from_secs(3600), body_bytes_max: 256 << 20 };

#[derive(clap::Args)]
pub struct Connection {
    /// The server's URL
    #[arg(long, env = "AWS_ENDPOINT_URL", default_value = "http://127.0.0.1:4566", value_name = "URL")]
    endpoint: String,
    /// A PEM file of private certificate authorities to trust
    #[arg(long, env = "AWS_CA_BUNDLE", value_name = "FILE")]
    ca_bundle: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Connection {
    pub async fn call<T: DeserializeOwned>(&self, path: &str, request: &impl Serialize) -> anyhow::Result<T> {
        let endpoint = self.endpoint.trim_end_matches('/');
        let url = parse_url(&format!("{endpoint}{}/{path}", control::PREFIX)).context("--endpoint")?;
        let request = http::Request::post(url)
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(serde_json::to_vec(request)?.into())?;
        let roots = self.ca_bundle.as_deref().map(PrivateRoots::read).transpose().context("the CA bundle")?;
        let reply = Client::trusting(AddressPolicy::default(), roots.unwrap_or_default()).send(request, LIMITS).await;
        let reply = reply.with_context(|| format!("no answer from {endpoint}; is the server running there?"))?;
        if !reply.status.is_success() {
            bail!("{}", String::from_utf8_lossy(&reply.body));
        }
        serde_json::from_slice(&reply.body).with_context(|| format!("{endpoint} is not a queuebridge server"))
    }

    /// Prints an answer as JSON if that was asked for, and otherwise for people.
    pub fn print(&self, answer: &impl Serialize, for_people: impl FnOnce() -> String) -> anyhow::Result<()> {
        use std::io::Write;
        let text = if self.json { serde_json::to_string_pretty(answer)? } else { for_people() };
        Ok(writeln!(std::io::stdout(), "{text}")?)
    }
}
