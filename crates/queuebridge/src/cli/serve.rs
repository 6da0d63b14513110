//! `queuebridge serve`: from flags to a running server.

use std::fmt;
use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use engine::functions::FunctionConfig;
use engine::{Engine, Policies, Settings};
use store::Location;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing::field::Field;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::prelude::*;

use super::json_log::JsonLines;
use super::stacks::AtStart;
use crate::auth::HostPattern;
use crate::config::Config;
use crate::server::{self, MetricsToken, Options, Server};

#[derive(clap::Args)]
pub struct Serve {
    /// One address for every API
    #[arg(long, env = "QUEUEBRIDGE_LISTEN", default_value = "127.0.0.1:4566", value_name = "ADDR", value_parser = address)]
    listen: SocketAddr,
    /// A folder, `memory`, or a postgres:// URL
    #[arg(
        long,
        env = "QUEUEBRIDGE_STORE",
        hide_env_values = true,
        default_value = "./queuebridge-data",
        value_name = "WHERE"
    )]
    store: Location,
    /// Where other nodes reach this one, if not at the --listen address
    #[arg(long, env = "QUEUEBRIDGE_ADVERTISE", value_name = "HOST:PORT", value_parser = host_and_port)]
    advertise: Option<String>,
    /// In a cluster, own no shard: answer clients, and forward their work to the other nodes
    #[arg(long, env = "QUEUEBRIDGE_NO_SHARDS", value_parser = clap::builder::FalseyValueParser::new())]
    no_shards: bool,
    /// Serve the Lambda function NAME by POSTing its events to URL (repeatable)
    #[arg(long = "function", env = "QUEUEBRIDGE_FUNCTION", value_name = "NAME=URL", value_parser = function, value_delimiter = ' ')]
    functions: Vec<(String, String)>,
    /// A TOML file of keys, functions, remotes, limits and TLS
    #[arg(long, env = "QUEUEBRIDGE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    templates: AtStart,
    /// Without keys, also answer to this host name, or to all under *.NAME (repeatable)
    #[arg(long = "allow-host", env = "QUEUEBRIDGE_ALLOW_HOST", value_name = "NAME", value_delimiter = ',')]
    allowed_hosts: Vec<HostPattern>,
    /// What to do when a policy does not admit a rule
    #[arg(long, env = "QUEUEBRIDGE_POLICIES", default_value = "enforce")]
    policies: PolicyMode,
    /// Allow `queuebridge clock advance`
    #[arg(long, env = "QUEUEBRIDGE_TEST_CLOCK", value_parser = clap::builder::FalseyValueParser::new())]
    test_clock: bool,
    /// error, warn, info or debug
    #[arg(long, env = "QUEUEBRIDGE_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: Level,
    /// How the log is written
    #[arg(long, env = "QUEUEBRIDGE_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// The bearer token that opens /metrics
    #[arg(long, env = "QUEUEBRIDGE_METRICS_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    metrics_token: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LogFormat {
    /// Lines for people
    Text,
    /// One JSON object a line
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum PolicyMode {
    /// Refuse, as AWS does
    Enforce,
    /// Log what AWS would have denied, and deliver
    Warn,
}

fn address(text: &str) -> anyhow::Result<SocketAddr> {
    let mut addresses = std::net::ToSocketAddrs::to_socket_addrs(text).context("expected HOST:PORT")?;
    addresses.next().context("the host has no address")
}

/// The name is resolved by whoever connects.
fn host_and_port(text: &str) -> anyhow::Result<String> {
    let authority = text.parse::<http::uri::Authority>().ok().filter(|it| it.port().is_some() && !text.contains('@'));
    let is_unspecified = text.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_unspecified());
    ensure!(authority.is_some() && !is_unspecified, "expected the HOST:PORT of this one machine");
    Ok(text.into())
}

fn function(text: &str) -> anyhow::Result<(String, String)> {
    let (name, url) = text.split_once('=').context("expected NAME=URL")?;
    Ok((name.into(), url.into()))
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<()> {
        self.run_with(greet).await
    }

    pub async fn run_with(self, on_start: impl FnOnce(&Engine)) -> anyhow::Result<()> {
        // First, because a start can take long, and a signal that nobody listens for ends the process.
        let hangups = self.config.is_some().then(|| signal(SignalKind::hangup()));
        let hangups = hangups.transpose().context("cannot listen for SIGHUP")?;
        let (config, rotation) = self.config.as_deref().map(Config::read).transpose()?.unzip();
        let mut config = config.unwrap_or_default().with_environment()?;
        config.allowed_hosts.extend(self.allowed_hosts);
        for (name, url) in self.functions {
            config.functions.insert(name, FunctionConfig { url: Some(url), ..FunctionConfig::default() });
        }
        ensure!(
            matches!(self.store, Location::Postgres(_)) || (self.advertise.is_none() && !self.no_shards),
            "--advertise and --no-shards are for a cluster, which needs --store postgres://..."
        );
        // Parsed here, because clap would quote a bad value.
        let metrics_token =
            self.metrics_token.as_deref().map(str::parse::<MetricsToken>).transpose().map_err(anyhow::Error::msg)?;
        let templates = self.templates.read()?;
        start_logging(self.log_level, self.log_format);
        server::raise_open_file_limit();
        let interrupted = server::interruption()?;
        let options = Options {
            listen: self.listen,
            store: self.store,
            config,
            advertise: self.advertise,
            takes_shards: !self.no_shards,
            policies: match self.policies {
                PolicyMode::Enforce => Policies::Enforce,
                PolicyMode::Warn => Policies::Warn,
            },
            test_clock: self.test_clock,
            metrics_token,
            is_ready: templates.is_empty(),
        };
        let (server, listeners) = Server::launch(options).await?;
        if let Some((rotation, hangups)) = rotation.zip(hangups) {
            rotation.start(server.engine.clone(), hangups);
        }
        let announce = |engine: &Engine| match self.log_format {
            LogFormat::Text => on_start(engine),
            LogFormat::Json => tracing::info!(url = %engine.settings.endpoint_url, "listening"),
        };
        let start = self.templates.apply(&server, templates, announce);
        let (applied, served) = tokio::join!(start, server.clone().run(listeners, interrupted));
        served.and(applied)
    }
}

fn start_logging(level: Level, format: LogFormat) {
    // Libraries speak only when something is wrong.
    let targets = Targets::new()
        .with_target("queuebridge", level)
        .with_target("function", level)
        .with_default(level.min(Level::WARN));
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_ansi(std::io::stderr().is_terminal());
    let lines = lines.fmt_fields(debug_fn(write_field).delimited(" ")).with_writer(std::io::stderr);
    let objects = tracing_subscriber::fmt::layer().event_format(JsonLines).with_writer(std::io::stderr);
    let lines = if format == LogFormat::Json { objects.boxed() } else { lines.boxed() };
    tracing_subscriber::registry().with(lines).with(targets).init();
}

/// No caller's text can start a line or drive a terminal. The escapes are JSON's, since some entries are JSON.
fn write_field(writer: &mut Writer, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    if field.name() != "message" {
        write!(writer, "{field}=")?;
    }
    format!("{value:?}").chars().try_for_each(|character| {
        if character.is_control() && character != '\t' {
            write!(writer, "\\u{:04x}", u32::from(character))
        } else {
            writer.write_char(character)
        }
    })
}

fn greet(engine: &Engine) {
    use std::io::Write;
    let Settings { store, endpoint_url, .. } = &engine.settings;
    let (id, secret) = if engine.access.has_keys() { ("YOUR_KEY_ID", "YOUR_SECRET") } else { ("test", "test") };
    let kept = match store {
        Location::Memory => "Nothing is kept when it stops".into(),
        durable => format!("Data is kept in {durable}"),
    };
    // Nobody may be reading.
    _ = writeln!(
        std::io::stdout(),
        "queuebridge {} is listening on {endpoint_url}. {kept}.\n\
         Connect any AWS SDK or the AWS CLI:\n\n  \
         export AWS_ENDPOINT_URL={endpoint_url} AWS_REGION=us-east-1 AWS_DEFAULT_REGION=us-east-1\n  \
         export AWS_ACCESS_KEY_ID={id} AWS_SECRET_ACCESS_KEY={secret}\n  \
         aws --endpoint-url {endpoint_url} sqs create-queue --queue-name orders\n",
        env!("CARGO_PKG_VERSION"),
    );
}
