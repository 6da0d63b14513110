//! An event bus as the catalog defines it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shard::Timestamp;
use wire::events::LogConfig;

use super::Rule;
use crate::archives::Archive;
use crate::catalog::{Definition, Edit};
use crate::engine::Engine;
use crate::keyring::{KeyError, Protection};
use crate::policy::PolicyDocument;

pub const DEFAULT_BUS: &str = "default";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bus {
    pub arn: String,
    pub description: Option<String>,
    pub policy: Option<PolicyDocument>,
    /// The id, ARN or alias of the key that seals its events and rules.
    pub key: Option<String>,
    /// Takes only events that a customer managed key fails on.
    pub dead_letter_arn: Option<String>,
    /// Its level is `OFF`.
    pub log_config: Option<LogConfig>,
    /// `None` for a default bus that was never changed.
    pub created_at: Option<Timestamp>,
    pub modified_at: Option<Timestamp>,
    pub tags: BTreeMap<String, String>,
}

impl Definition for Bus {
    const KIND: &'static str = "bus";

    fn name(&self) -> &str {
        &self.arn
    }
}

impl Bus {
    pub fn short_name(&self) -> &str {
        BusArn::parse(&self.arn).map_or("", |bus| bus.name)
    }

    /// Seals its rules anew under its key, with the archives that have none of their own. Fails if one is locked.
    pub fn rekey(&self, engine: &Engine, edit: &mut Edit) -> Result<(), KeyError> {
        let (protection, mut apart) = (Protection::by(self.key.clone()), Vec::new());
        for archive in engine.catalog.list::<Archive>("").iter().filter(|archive| archive.bus_arn == self.arn) {
            if archive.has_own_key {
                apart.push(Some(archive.serial));
                continue;
            }
            archive.protection.check()?;
            edit.put(Archive { protection: protection.clone(), ..Archive::clone(archive) });
        }
        for rule in
            engine.catalog.list::<Rule>(&Rule::key(&self.arn, "")).iter().filter(|rule| !apart.contains(&rule.archive))
        {
            rule.protection.check()?;
            edit.put(Rule { protection: protection.clone(), ..Rule::clone(rule) });
        }
        Ok(())
    }

    /// Each account has a default bus in each region, which is stored only once it has been changed.
    pub fn find(engine: &Engine, arn: &str) -> Option<Arc<Self>> {
        engine.catalog.get(arn).or_else(|| {
            let is_default = BusArn::parse(arn)?.name == DEFAULT_BUS;
            is_default.then(|| Arc::new(Self { arn: arn.to_owned(), ..Self::default() }))
        })
    }
}

/// The parts of `arn:PARTITION:events:REGION:ACCOUNT:event-bus/NAME`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BusArn<'a> {
    pub region: &'a str,
    pub account: &'a str,
    pub name: &'a str,
}

impl<'a> BusArn<'a> {
    pub fn parse(arn: &'a str) -> Option<Self> {
        let (_partition, rest) = arn.strip_prefix("arn:")?.split_once(':')?;
        let (region, rest) = rest.strip_prefix("events:")?.split_once(':')?;
        let (account, resource) = rest.split_once(':')?;
        Some(Self { region, account, name: resource.strip_prefix("event-bus/")? })
    }
}
