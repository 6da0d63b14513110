//! From options to open ports and a running engine. It leaves the process's signals, log and limits to its caller.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, ensure};
use engine::{Engine, NodeSettings, Policies, Settings};
use outbound::client::AddressPolicy;
use store::Location;
use tokio::sync::Semaphore;

use super::{Listener, MetricsToken, Server};
use crate::auth::keys::{self, ID_VARIABLE, SECRET_VARIABLE};
use crate::auth::{Gate, HostPattern};
use crate::config::Config;
use crate::control::backup::BACKUPS_MAX;

pub struct Options {
    pub listen: SocketAddr,
    pub store: Location,
    pub config: Config,
    pub advertise: Option<String>,
    pub takes_shards: bool,
    pub policies: Policies,
    pub test_clock: bool,
    pub metrics_token: Option<MetricsToken>,
    /// Otherwise the caller sets [`Server::is_ready`] later.
    pub is_ready: bool,
}

impl Server {
    /// Clients can connect from here on, and are answered once the listeners are given to [`run`](Self::run).
    pub async fn launch(options: Options) -> anyhow::Result<(Arc<Self>, Vec<Listener>)> {
        let Options { listen, store, mut config, advertise, takes_shards, .. } = options;
        let keys = keys::table(&mut config)?;
        let is_loopback = listen.ip().is_loopback();
        ensure!(
            is_loopback || !keys.is_empty(),
            "without keys anyone who reaches {listen} could read every message: set {ID_VARIABLE} and \
             {SECRET_VARIABLE}, or listen on a loopback address"
        );
        let (listener, callback) = bind(listen, &config)?;
        if !is_loopback && !listener.url.starts_with("https:") {
            tracing::warn!("TLS is off: others on the network can read requests, and repeat them for 15 minutes");
        }
        let mut allowed_hosts = config.allowed_hosts;
        allowed_hosts.extend(config.queue_url_domain.iter().flat_map(|domain| HostPattern::domain(domain)));
        let settings = Settings {
            keys,
            encryption: config.encryption,
            store,
            shards: config.shards,
            node: NodeSettings { address: advertise.or(listener.own_address()), takes_shards },
            endpoint_url: listener.url.clone(),
            callback_url: callback.as_ref().unwrap_or(&listener).url.clone(),
            queue_url_domain: config.queue_url_domain,
            policies: options.policies,
            addresses: if config.allow_link_local { AddressPolicy::AllowLinkLocal } else { AddressPolicy::Guarded },
            private_roots: config.tls.private_roots()?,
            limits: config.limits,
            functions: config.functions,
            allow_function_uploads: config.allow_function_uploads,
            remotes: config.remotes,
        };
        let server = Self {
            answers: super::Answers::new(settings.limits.answer_memory_bytes.get()),
            engine: Engine::start(settings).await?,
            gate: Gate { allowed_hosts },
            test_clock: options.test_clock,
            metrics_token: options.metrics_token,
            is_ready: options.is_ready.into(),
            backups: Semaphore::new(BACKUPS_MAX).into(),
        };
        Ok((Arc::new(server), std::iter::once(listener).chain(callback).collect()))
    }
}

/// With TLS, the processes of functions get a plain port on loopback: the certificate may not name this machine, and
/// each language has its own way to trust one.
fn bind(address: SocketAddr, config: &Config) -> anyhow::Result<(Listener, Option<Listener>)> {
    let bind = |address, tls| Listener::bind(address, tls).with_context(|| format!("cannot listen on {address}"));
    let tls = config.tls.acceptor()?;
    let runs_code = config.allow_function_uploads || config.functions.values().any(|function| function.url.is_none());
    let needs_callback = tls.is_some() && runs_code;
    Ok((bind(address, tls)?, needs_callback.then(|| bind((Ipv4Addr::LOCALHOST, 0).into(), None)).transpose()?))
}
