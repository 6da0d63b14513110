//! Calls a function, starting what serves it on first use.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use bytes::Bytes;
use outbound::failure::{ErrorCode, Failure};
use outbound::function::{
    self, Concurrency, Context, CredentialSource, Credentials, Folder, NotReached, ProcessSettings, Program, Response,
};
use tokio::sync::OnceCell;

use super::Function;
use crate::access::FunctionRole;
use crate::engine::Engine;
use crate::metrics::Stat;

pub const UPLOADS_ARE_OFF: &str = "Uploaded code would run as the server's own user, so it is switched off. Set \
    allow_function_uploads = true in the server's config file, or define the function there.";

/// What serves a function, shared by its revisions. Its processes and unpacked code go with the last of them.
#[derive(Clone, Default)]
pub struct Warm {
    server: Arc<OnceCell<function::Function>>,
    /// Outlives a change of code, so that old and new processes together keep to the limit.
    concurrency: Arc<OnceLock<Concurrency>>,
}

impl Warm {
    pub(super) fn served_by(server: function::Function) -> Self {
        Self { server: Arc::new(server.into()), ..Self::default() }
    }
}

enum NotStarted {
    Replaced,
    Failed(String),
}

impl Function {
    /// Calls the function once. Retries, and the caller's permission, are the caller's concern.
    pub async fn invoke(&self, engine: &Arc<Engine>, event: Bytes, context: Context) -> Result<Response, NotReached> {
        if let Some(simulation) = &engine.machine.simulation {
            return self.counted(engine, simulation.invoke(self.function_name(), event)).await;
        }
        let reason = match self.warm.server.get_or_try_init(|| Box::pin(self.start(engine))).await {
            Ok(server) => return self.counted(engine, server.invoke(event, context)).await,
            Err(NotStarted::Failed(reason)) => reason,
            Err(NotStarted::Replaced) => match engine.function(&self.arn) {
                Some(newer) if newer.launch.zip != self.launch.zip => {
                    return Box::pin(newer.invoke(engine, event, context)).await;
                }
                _ => "Its code is no longer in the store.".into(),
            },
        };
        let message = format!("Cannot run function {}: {reason}", self.function_name());
        Err(NotReached::Unavailable(Failure::transient(ErrorCode::InternalError, message)))
    }

    async fn counted(
        &self,
        engine: &Engine,
        call: impl Future<Output = Result<Response, NotReached>>,
    ) -> Result<Response, NotReached> {
        let (meter, started) = (engine.metrics.meter(&self.arn), Instant::now());
        let _running = meter.start_running();
        let result = call.await;
        if matches!(result, Err(NotReached::Throttled(_))) {
            meter.count(Stat::CallsThrottled);
        } else {
            meter.time(Stat::Calls, started.elapsed());
            meter.add(Stat::CallErrors, !result.as_ref().is_ok_and(|response| !response.failed));
        }
        result
    }

    async fn start(&self, engine: &Arc<Engine>) -> Result<function::Function, NotStarted> {
        if !engine.settings.allow_function_uploads {
            return Err(NotStarted::Failed(UPLOADS_ARE_OFF.into()));
        }
        let program = self.launch.runtime.as_deref().and_then(Program::for_runtime);
        let (zip, program) = self.launch.zip.as_ref().zip(program).expect("an upload has a zip and a known runtime");
        let folder = zip.unpack(engine).await.map_err(NotStarted::Failed)?.ok_or(NotStarted::Replaced)?;
        let concurrency = self.warm.concurrency.get_or_init(|| self.concurrency()).clone();
        Ok(self.processes(engine, program, Arc::new(folder), concurrency))
    }

    pub(super) fn concurrency(&self) -> Concurrency {
        self.reserved_concurrency.map(Concurrency::new).unwrap_or_default()
    }

    pub(super) fn processes(
        &self,
        engine: &Engine,
        program: Program,
        folder: Folder,
        concurrency: Concurrency,
    ) -> function::Function {
        let handler = self.launch.handler.clone().unwrap_or_default();
        function::Function::processes(ProcessSettings {
            region: self.region().into(),
            memory_mb: self.launch.memory_mb,
            endpoint_url: Some(engine.settings.callback_url.clone()),
            credentials: Some(self.credentials(engine)),
            environment: self.launch.environment.clone(),
            timeout: self.timeout(),
            concurrency,
            ..ProcessSettings::new(self.function_name(), program, folder, handler)
        })
    }

    fn credentials(&self, engine: &Engine) -> CredentialSource {
        let (access, role, account) = (engine.access.clone(), FunctionRole::of(self), self.account().to_owned());
        let has_policy = self.rights.is_some();
        Arc::new(move || {
            if !access.has_keys() && !has_policy {
                // A key id that is an account's number selects that account.
                let (access_key_id, secret_access_key) = (account.clone(), "queuebridge".into());
                return Credentials { access_key_id, secret_access_key, session_token: None, lifetime: None };
            }
            let (session, lifetime) = access.function_session(&role);
            Credentials {
                access_key_id: session.access_key_id,
                secret_access_key: session.secret_access_key,
                session_token: Some(session.token),
                lifetime: Some(lifetime),
            }
        })
    }

    /// What of this revision can serve the next.
    pub(super) fn warm_for(&self, next: &Self) -> Warm {
        let starts_alike = (&self.launch, &self.role, &self.grant) == (&next.launch, &next.role, &next.grant);
        match (self.reserved_concurrency == next.reserved_concurrency, starts_alike) {
            (true, true) => self.warm.clone(),
            (true, false) => Warm { server: Arc::default(), concurrency: self.warm.concurrency.clone() },
            (false, _) => Warm::default(),
        }
    }
}
