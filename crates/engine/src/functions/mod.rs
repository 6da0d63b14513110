//! The functions that rules, schedules, pipes and mappings can call.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use outbound::client::Client;
use outbound::function::{Function, URL_TIMEOUT_DEFAULT};
use serde::Deserialize;

use crate::engine::{Engine, StartError};
use crate::settings::Settings;

/// A `[functions.NAME]` table, or a `--function` flag.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FunctionConfig {
    pub url: String,
    pub timeout_seconds: Option<u32>,
}

pub struct Functions {
    /// The operator's functions exist in every account and region.
    configured: BTreeMap<String, Arc<Function>>,
}

impl Functions {
    pub(crate) fn new(settings: &Settings, client: &Client) -> Result<Self, StartError> {
        let build = |(name, config): (&String, &FunctionConfig)| {
            let timeout =
                config.timeout_seconds.map_or(URL_TIMEOUT_DEFAULT, |seconds| Duration::from_secs(seconds.into()));
            let function = Function::url(client.clone(), &config.url, timeout);
            let function = function.map_err(|error| StartError::Settings(format!("function {name}: {error}")))?;
            Ok((name.clone(), Arc::new(function)))
        };
        Ok(Self { configured: settings.functions.iter().map(build).collect::<Result<_, StartError>>()? })
    }
}

impl Engine {
    /// The local function that an ARN names, whatever its qualifier.
    pub fn function(&self, arn: &str) -> Option<Arc<Function>> {
        self.functions.configured.get(arn.split(':').nth(6)?).cloned()
    }
}
