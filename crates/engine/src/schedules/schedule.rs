//! A schedule as the catalog defines it. All are in memory, so each is kept small.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use shard::Timestamp;
use wire::scheduler::Target;
use wire::scheduler::error::RESOURCE_NOT_FOUND;

use super::Rearming;
use super::timer::{Timer, Timing};
use crate::access::Grant;
use crate::catalog::{Definition, Edit};

/// What a create or an update says.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScheduleSettings {
    pub timing: Timing,
    pub is_enabled: bool,
    pub delete_after_completion: bool,
    pub description: Option<Box<str>>,
    /// A [`Target`], whose JSON takes a fraction of the memory.
    pub target: Box<RawValue>,
    pub grant: Grant,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Schedule {
    /// `arn:PARTITION:scheduler:REGION:ACCOUNT:schedule/GROUP/NAME`
    pub arn: Box<str>,
    pub settings: ScheduleSettings,
    pub created_at: Timestamp,
    pub modified_at: Timestamp,
    /// Fingerprints of the requests that created it and last updated it, by which their retries are known.
    pub(super) created_by: Option<u64>,
    pub(super) updated_by: Option<u64>,
    /// `None` if it is disabled, or has no occurrence at all.
    pub(super) timer: Option<Timer>,
}

impl Definition for Schedule {
    const KIND: &'static str = "schedule";

    fn name(&self) -> &str {
        &self.arn
    }
}

/// The group's name and the schedule's.
pub(super) fn names(arn: &str) -> (&str, &str) {
    arn.rsplit_once('/').and_then(|(rest, name)| Some((rest.rsplit_once('/')?.1, name))).unwrap_or_default()
}

impl Schedule {
    /// The group's name and its own.
    pub fn names(&self) -> (&str, &str) {
        names(&self.arn)
    }

    pub fn missing(arn: &str) -> wire::Error {
        RESOURCE_NOT_FOUND.with(format!("Schedule {} does not exist.", names(arn).1))
    }

    pub fn target(&self) -> Target {
        serde_json::from_str(self.settings.target.get()).expect("it was written from a target")
    }

    pub(super) fn remove(&self, edit: &mut Edit, rearming: &mut Rearming) {
        edit.remove::<Self>(&self.arn);
        if let Some(timer) = self.timer {
            rearming.stop(timer, &self.settings.timing);
        }
    }
}
