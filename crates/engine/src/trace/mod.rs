//! Where an event or a message went.
//!
//! Shards mark what happens in queues, and the engine adds a remark to the effects of each step that it decides. Both
//! count only once their commit has landed. Failures are stored by that commit. All else goes to a ring in the memory
//! of the node that made it, one append a commit, and is searched only when someone asks.

mod follow;
mod recent;
pub(crate) mod remarks;
mod rule;
mod steps;
mod tail;
mod whereabouts;

use serde::{Deserialize, Serialize};
use shard::TraceId;

pub(crate) use self::recent::{Recent, Sought};
pub use self::remarks::Lineage;
pub use self::rule::{FieldMismatch, Reason, RuleCheck, RuleError};
pub use self::steps::{Step, StepKind};
pub use self::tail::{Cursor, Tail, TailEvent, TailQuestion, tail};
pub use self::whereabouts::{State, Whereabouts};
use crate::access::{Context, Identity, Resource, account_of};
use crate::buses::{BusArn, Rule};
use crate::clock::time_text;
use crate::driver::Unavailable;
use crate::engine::Engine;
use crate::functions::split_qualifier;
use crate::metrics::{Kind, Subject};
use crate::pipes::{Mapping, Pipe};
use crate::queues::Queue;

/// What lets a caller have a bus's events sent to a queue of its own, and so read them.
const READING_ACTIONS: [&str; 2] = ["events:PutRule", "events:PutTargets"];

#[derive(Debug, Serialize, Deserialize)]
pub struct Trace {
    pub id: String,
    /// Oldest first: those of the id, of what it came from, and of all that became of either. Empty if none is known.
    pub steps: Vec<Step>,
    /// Where each copy is now.
    pub now: Vec<Whereabouts>,
    /// The event, while it is recent, for a caller who may read its bus.
    pub event: Option<String>,
    /// Failures are always there. Successes from before this time have been dropped.
    pub successes_since: String,
    /// Whether its path began before that, or is not known to have begun at all.
    pub may_lack_successes: bool,
    /// Whether it has more steps than one answer holds.
    pub is_cut_short: bool,
    /// Given if a rule was asked about: one for each rule of that name.
    pub rule_checks: Vec<RuleCheck>,
}

/// Who asks. The administrator sees every account, and others their own.
#[derive(Clone, Copy)]
pub struct Viewer<'a> {
    pub identity: &'a Identity,
    pub context: Context<'a>,
}

impl Viewer<'_> {
    fn sees(&self, arn: &str) -> bool {
        self.identity.is_administrator() || account_of(arn) == self.identity.account()
    }

    /// The reason if it may not.
    fn may(&self, action: &str, resource: Resource) -> Result<(), String> {
        if self.identity.is_administrator() {
            return Ok(());
        }
        self.identity.check(action, resource, &self.context).map_err(|denied| denied.to_string())
    }

    /// Gives the reason if it may not read the events of this bus.
    pub fn may_read(&self, bus_arn: &str) -> Result<(), String> {
        BusArn::parse(bus_arn).ok_or_else(|| format!("{bus_arn} is not the ARN of an event bus."))?;
        READING_ACTIONS.iter().try_for_each(|action| self.may(action, Resource::new(&Rule::arn(bus_arn, "*"))))
    }

    /// Gives the reason if it could not get at the payloads that `source` delivers, which an error may quote.
    fn may_read_payloads_of(&self, engine: &Engine, source: &str) -> Result<(), String> {
        let may_receive = |arn: Option<String>| {
            // Of a deleted pipe or mapping, it is not known which queue it read.
            let arn = arn.unwrap_or_else(|| "*".into());
            let queue = engine.catalog.get::<Queue>(&arn);
            let policy = queue.as_ref().and_then(|queue| queue.attributes.policy.as_ref());
            self.may("sqs:ReceiveMessage", Resource::with_policy(&arn, policy))
        };
        match Subject::parse(source).map(|subject| subject.kind) {
            Some(Kind::Bus) => self.may_read(source),
            Some(Kind::Rule) => self.may_read(&Rule::locate(source).map(|(bus_arn, _)| bus_arn).unwrap_or_default()),
            Some(Kind::Pipe) => may_receive(engine.catalog.get::<Pipe>(source).map(|pipe| pipe.source.clone())),
            Some(Kind::Mapping) => may_receive(engine.catalog.get::<Mapping>(source).map(|it| it.source_arn.clone())),
            // That would let it give the function a dead-letter queue of its own.
            Some(Kind::Function) => {
                self.may("lambda:UpdateFunctionConfiguration", Resource::new(split_qualifier(source).0))
            }
            _ => self.may("scheduler:GetSchedule", Resource::new(source)),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error(transparent)]
    Rule(#[from] RuleError),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

/// With `rule`, a name or an ARN, also says why that rule did or did not match.
pub async fn trace(engine: &Engine, viewer: Viewer<'_>, id: &str, rule: Option<&str>) -> Result<Trace, TraceError> {
    let found = follow::follow(engine, TraceId::of(id)).await?;
    let story = steps::Story::tell(engine, viewer, &found.sightings);
    let rule_checks = rule.map(|rule| rule::check(engine, viewer, &story.puts, rule)).transpose()?;
    let readable = story.puts.iter().filter(|put| viewer.may_read(&put.bus_arn).is_ok());
    Ok(Trace {
        id: id.into(),
        now: whereabouts::find(engine, &story.steps).await?,
        event: readable.filter_map(|put| put.event.clone().ok()).next(),
        successes_since: time_text(found.since),
        may_lack_successes: story.began.is_none_or(|began| began < found.since),
        is_cut_short: found.is_cut_short || story.is_cut_short,
        rule_checks: rule_checks.unwrap_or_default(),
        steps: story.steps,
    })
}
