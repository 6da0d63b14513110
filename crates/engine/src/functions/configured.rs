//! The operator's functions. Each exists in every account and region, under one limit on calls at once.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use outbound::client::Client;
use outbound::function::{self, Concurrency, Folder, Program, URL_TIMEOUT_DEFAULT};
use parking_lot::RwLock;
use serde::Deserialize;
use uuid::Uuid;
use wire::Arn;

use super::{
    EVENT_AGE_SECONDS_MAX, EventInvokeConfig, Function, Launch, MEMORY_MB_DEFAULT, RETRY_ATTEMPTS_MAX,
    TIMEOUT_SECONDS_DEFAULT, Warm, is_function_name,
};
use crate::clock::Clock;
use crate::engine::{Engine, StartError};
use crate::policy::IdentityPolicy;
use crate::settings::Settings;

/// With this many pairs of function and account or region in use, those with no call under way are let go (ours).
const INSTANCES_MAX: usize = 4096;
/// The role that they act as in each account, so that their dead letters need no queue policy there. No role of
/// this name can be created.
pub const OPERATOR_ROLE_NAME: &str = "queuebridge-functions";
/// A day (ours).
const TIMEOUT_SECONDS: RangeInclusive<u32> = 1..=24 * 3600;
/// AWS's ranges.
const MEMORY_MB: RangeInclusive<u32> = 128..=32_768;
const EVENT_AGE_SECONDS: RangeInclusive<u32> = 60..=EVENT_AGE_SECONDS_MAX;

/// A `[functions.NAME]` table, or a `--function` flag. It has one of `url`, `runtime` and `command`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FunctionConfig {
    pub url: Option<String>,
    pub runtime: Option<String>,
    /// A client of the Runtime API, and its arguments.
    pub command: Option<Vec<String>>,
    pub handler: Option<String>,
    pub folder: Option<PathBuf>,
    pub environment: BTreeMap<String, String>,
    /// What its processes may do at this server.
    #[serde(deserialize_with = "IdentityPolicy::from_setting")]
    pub policy: Option<IdentityPolicy>,
    pub concurrency: Option<u16>,
    pub memory_mb: Option<u32>,
    pub timeout_seconds: Option<u32>,
    pub dead_letter_arn: Option<String>,
    pub maximum_retry_attempts: Option<u32>,
    pub maximum_event_age_seconds: Option<u32>,
}

pub struct Functions {
    by_name: HashMap<String, Configured>,
    /// By ARN, because a process is started for one account and region.
    instances: RwLock<HashMap<Arc<str>, Arc<Function>>>,
}

struct Configured {
    /// All but the ARN and the role.
    template: Function,
    /// Absent for a URL, whose template is ready to be called.
    processes: Option<(Program, Folder, Concurrency)>,
}

impl Functions {
    pub(crate) fn new(settings: &Settings, client: &Client) -> Result<Self, StartError> {
        let build = |(name, config): (&String, &FunctionConfig)| {
            let refuse = |reason| StartError::Settings(format!("function {name}: {reason}"));
            if !is_function_name(name) {
                return Err(refuse("a name is 1 to 64 letters, digits, hyphens and underscores".into()));
            }
            Ok((name.clone(), config.build(client).map_err(refuse)?))
        };
        let by_name = settings.functions.iter().map(build).collect::<Result<_, _>>()?;
        Ok(Self { by_name, instances: RwLock::default() })
    }

    pub(super) fn get(&self, arn: &str, engine: &Engine) -> Option<Arc<Function>> {
        if let Some(function) = self.instances.read().get(arn) {
            return Some(function.clone());
        }
        let parsed = arn.parse::<Arn>().ok().filter(|arn| arn.service == "lambda")?;
        let Configured { template, processes } = self.by_name.get(parsed.resource.strip_prefix("function:")?)?;
        let resource = format!("role/{OPERATOR_ROLE_NAME}");
        let role = Arn { service: "iam".into(), region: String::new(), resource, ..parsed };
        let mut function = Function { arn: arn.into(), role: Some(role.to_string()), ..template.clone() };
        if let Some((program, folder, concurrency)) = processes.clone() {
            function.warm = Warm::served_by(function.processes(engine, program, folder, concurrency));
        }
        let mut instances = self.instances.write();
        if instances.len() >= INSTANCES_MAX {
            instances.retain(|_, function| Arc::strong_count(function) > 1);
        }
        Some(instances.entry(function.arn.clone()).or_insert_with(|| function.into()).clone())
    }
}

impl FunctionConfig {
    /// Makes the code's folder relative to `base`, which is also its default.
    pub fn rebase(&mut self, base: &Path) {
        if self.url.is_none() {
            self.folder = Some(self.folder.as_ref().map_or_else(|| base.into(), |folder| base.join(folder)));
        }
    }

    fn build(&self, client: &Client) -> Result<Configured, String> {
        self.check_settings()?;
        let mut template = self.template();
        let program = match (&self.url, &self.runtime, &self.command) {
            (Some(url), None, None) => {
                self.refuse_process_settings()?;
                let server = function::Function::url(client.clone(), url, template.timeout());
                template.warm = Warm::served_by(server.map_err(|error| error.to_string())?);
                return Ok(Configured { template, processes: None });
            }
            (None, Some(runtime), None) => Program::for_runtime(runtime).ok_or_else(|| {
                format!("the runtime {runtime} is not python3.*, nodejs* or provided*; use a command")
            })?,
            (None, None, Some(command)) => {
                let (program, arguments) = command.split_first().ok_or("the command is empty")?;
                Program::Command { program: program.clone(), arguments: arguments.into() }
            }
            _ => return Err("give exactly one of url, runtime and command".into()),
        };
        let folder = self.folder.clone().unwrap_or_else(|| ".".into());
        self.check_program(&program, &folder)?;
        let concurrency = template.concurrency();
        Ok(Configured { template, processes: Some((program, Arc::new(folder), concurrency)) })
    }

    fn check_settings(&self) -> Result<(), String> {
        for (name, value, range) in [
            ("timeout_seconds", self.timeout_seconds, TIMEOUT_SECONDS),
            ("memory_mb", self.memory_mb, MEMORY_MB),
            ("maximum_retry_attempts", self.maximum_retry_attempts, 0..=RETRY_ATTEMPTS_MAX),
            ("maximum_event_age_seconds", self.maximum_event_age_seconds, EVENT_AGE_SECONDS),
        ] {
            if value.is_some_and(|value| !range.contains(&value)) {
                return Err(format!("{name} must be from {} to {}", range.start(), range.end()));
            }
        }
        let takes_dead_letters = |arn: &str| arn.parse::<Arn>().is_ok_and(|arn| matches!(&*arn.service, "sqs" | "sns"));
        if !self.dead_letter_arn.as_deref().is_none_or(takes_dead_letters) {
            return Err("dead_letter_arn must be the ARN of a queue or a topic".into());
        }
        let is_unusable =
            |name: &str| name.is_empty() || name.contains(['=', '\0']) || name == "AWS_LAMBDA_RUNTIME_API";
        match self.environment.iter().find(|(name, value)| is_unusable(name) || value.contains('\0')) {
            Some((name, _)) => Err(format!("the environment variable {name:?} cannot be set like this")),
            None => Ok(()),
        }
    }

    fn refuse_process_settings(&self) -> Result<(), String> {
        let given = [
            ("handler", self.handler.is_some()),
            ("folder", self.folder.is_some()),
            ("environment", !self.environment.is_empty()),
            ("policy", self.policy.is_some()),
            ("concurrency", self.concurrency.is_some()),
            ("memory_mb", self.memory_mb.is_some()),
        ];
        let misplaced = given.into_iter().find(|&(_, is_given)| is_given);
        misplaced.map_or(Ok(()), |(name, _)| Err(format!("{name} is for a runtime or a command, not for a url")))
    }

    fn check_program(&self, program: &Program, folder: &Path) -> Result<(), String> {
        if !folder.is_dir() {
            return Err(format!("{} is not a folder", folder.display()));
        }
        let is_interpreted = matches!(program, Program::Python { .. } | Program::Node { .. });
        if is_interpreted && !self.handler.as_ref().is_some_and(|handler| handler.contains('.')) {
            return Err(
                "give a handler such as \"app.handler\": a file without its ending, and a function in it".into()
            );
        }
        program.locate(folder, self.environment.get("PATH").map(String::as_str))
    }

    fn template(&self) -> Function {
        let now = Clock::wall();
        let timeout = if self.url.is_some() { URL_TIMEOUT_DEFAULT.as_secs() as u32 } else { TIMEOUT_SECONDS_DEFAULT };
        let Self { maximum_retry_attempts, maximum_event_age_seconds, .. } = *self;
        let limits =
            EventInvokeConfig { maximum_retry_attempts, maximum_event_age_seconds, modified_at: now, ..<_>::default() };
        Function {
            launch: Launch {
                zip: None,
                runtime: self.runtime.clone(),
                handler: self.handler.clone(),
                timeout_seconds: self.timeout_seconds.unwrap_or(timeout),
                memory_mb: self.memory_mb.unwrap_or(MEMORY_MB_DEFAULT),
                environment: self.environment.clone(),
            },
            rights: self.policy.clone().map(Arc::new),
            reserved_concurrency: self.concurrency,
            dead_letter_arn: self.dead_letter_arn.clone(),
            event_invoke_config: maximum_retry_attempts.or(maximum_event_age_seconds).map(|_| limits),
            description: "Defined in the server's settings".into(),
            revision_id: Uuid::new_v4(),
            modified_at: now,
            ..Function::default()
        }
    }
}
