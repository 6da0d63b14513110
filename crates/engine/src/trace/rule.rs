//! Why a rule did or did not match a recent event. The rule is judged as it is now.

use pattern::{Document, Mismatch};
use serde::{Deserialize, Serialize};

use super::Viewer;
use super::steps::{Put, named};
use crate::access::Resource;
use crate::buses::Rule;
use crate::clock::time_text;
use crate::engine::Engine;
use crate::keyring::KeyError;

/// Rules of the same name on other buses that an answer lists (ours).
const NAMESAKES_MAX: usize = 10;

#[derive(Debug, thiserror::Error)]
pub enum RuleError {
    #[error(
        "No recent event has this id, so no rule can be checked against it. Use `queuebridge explain` on a copy of it."
    )]
    NoEvent,
    #[error("There is no rule {0}.")]
    NoRule(String),
    #[error("{0}")]
    Denied(String),
    #[error(transparent)]
    Key(#[from] KeyError),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Matched,
    OtherBus,
    CreatedLater,
    Disabled,
    /// It has only a schedule.
    NoPattern,
    Pattern,
    /// It would match now.
    ChangedSince,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RuleCheck {
    pub rule: String,
    pub reason: Reason,
    pub summary: String,
    /// The fields that keep its pattern from matching, whatever the reason.
    pub mismatches: Vec<FieldMismatch>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FieldMismatch {
    pub field: String,
    pub expected: String,
    pub found: Option<String>,
    pub summary: String,
}

impl From<Mismatch> for FieldMismatch {
    fn from(mismatch: Mismatch) -> Self {
        Self {
            summary: mismatch.to_string(),
            field: mismatch.field,
            expected: mismatch.expected,
            found: mismatch.found,
        }
    }
}

/// A name means the rules of that name on the event's buses, or if there is none, on any other.
pub(super) fn check(engine: &Engine, viewer: Viewer, puts: &[Put], name: &str) -> Result<Vec<RuleCheck>, RuleError> {
    let first = puts.first().ok_or(RuleError::NoEvent)?;
    let put_for = |rule: &Rule| puts.iter().find(|put| put.bus_arn == rule.bus_arn());
    let mut rules = engine.catalog.list::<Rule>("");
    rules.retain(|rule| (rule.arn == name || rule.short_name() == name) && viewer.sees(&rule.arn));
    if rules.iter().any(|rule| put_for(rule).is_some()) {
        rules.retain(|rule| put_for(rule).is_some());
    }
    if rules.is_empty() {
        return Err(RuleError::NoRule(name.into()));
    }
    rules.iter().take(NAMESAKES_MAX).map(|rule| judge(viewer, rule, put_for(rule).unwrap_or(first))).collect()
}

fn judge(viewer: Viewer, rule: &Rule, put: &Put) -> Result<RuleCheck, RuleError> {
    // An explanation quotes both the pattern and the event.
    let may_describe = viewer.may("events:DescribeRule", Resource::new(&rule.arn));
    may_describe.and(viewer.may_read(&put.bus_arn)).map_err(RuleError::Denied)?;
    rule.protection.check()?;
    let text = put.event.as_ref().map_err(KeyError::clone)?;
    let event = Document::parse(text).map_err(|_| KeyError::Damaged)?;
    let is_matched = put.rules.contains(&rule.arn);
    let pattern = rule.pattern.as_ref().filter(|_| !is_matched);
    let mismatches = pattern.map(|pattern| pattern.compiled().explain(event.root())).unwrap_or_default();
    let (reason, why) = if is_matched && rule.targets.is_empty() {
        (Reason::Matched, "matched, and has no targets".into())
    } else if is_matched {
        (Reason::Matched, "matched".into())
    } else if rule.bus_arn() != put.bus_arn {
        (Reason::OtherBus, format!("is on {}, and the event was put on {}", rule.bus_arn(), put.bus_arn))
    } else if rule.created_at > put.at {
        (Reason::CreatedLater, format!("was created after the event, at {}", time_text(rule.created_at)))
    } else if !rule.is_enabled() {
        (Reason::Disabled, "is disabled".into())
    } else if pattern.is_none() {
        (Reason::NoPattern, "has a schedule and no event pattern".into())
    } else if mismatches.is_empty() {
        (Reason::ChangedSince, "matches now: it was changed or enabled since, or a replay left it out".into())
    } else {
        (Reason::Pattern, "has a pattern that does not match".into())
    };
    let (summary, mismatches) = (format!("The {} {why}", named(&rule.arn)), mismatches.into_iter().map(Into::into));
    Ok(RuleCheck { rule: rule.arn.clone(), reason, summary, mismatches: mismatches.collect() })
}
