//! Archives keep a bus's events in the order of their times, and replays put them on the bus again.

mod log;
pub(crate) mod playback;
pub mod replays;
mod retention;

use serde::{Deserialize, Serialize};
use shard::{Lane, LaneSize, Timestamp};

pub(crate) use self::log::Log;
pub(crate) use self::retention::{Discarded, run as run_retention};
use crate::buses::{EventPattern, Rule, fan_out};
use crate::catalog::{Definition, Edit};
use crate::driver::Unavailable;
use crate::engine::Engine;
use crate::keyring::{KeyError, Protection};
use crate::transit;

/// Keeps replayed events from being archived again.
const NOT_REPLAYED: &str = r#""replay-name":[{"exists":false}]"#;

/// What archives share while the server runs.
#[derive(Default)]
pub(crate) struct Archives {
    last_event_count: parking_lot::Mutex<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Archive {
    pub arn: String,
    /// Names its stored events, and is never used again.
    pub serial: u64,
    pub bus_arn: String,
    pub description: Option<String>,
    pub pattern: Option<EventPattern>,
    /// Counted from an event's arrival. Zero is for ever.
    pub retention_days: u32,
    pub created_at: Timestamp,
    /// Its own key, or else its bus's.
    pub protection: Protection,
    pub has_own_key: bool,
}

impl Definition for Archive {
    const KIND: &'static str = "archive";

    fn name(&self) -> &str {
        &self.arn
    }

    fn sealing(&self) -> Option<(&Protection, Self)> {
        self.protection.key.as_ref().map(|_| (&self.protection, Self { pattern: None, ..self.clone() }))
    }

    fn locked(self, error: KeyError) -> Self {
        Self { protection: self.protection.lock(error), ..self }
    }
}

impl Archive {
    pub fn short_name(&self) -> &str {
        self.arn.rsplit('/').next().unwrap_or_default()
    }

    /// The name of the managed rule that feeds it.
    fn rule_name(&self) -> String {
        format!("Events-Archive-{}", self.short_name())
    }

    /// The managed rule that feeds it. Fails if the pattern has no room for one more field.
    pub fn rule(&self) -> Result<Rule, pattern::PatternError> {
        let own = self.pattern.as_ref().and_then(|pattern| pattern.text().trim_end().strip_suffix('}'));
        let pattern = own.map_or(format!("{{{NOT_REPLAYED}}}"), |fields| format!("{fields},{NOT_REPLAYED}}}"));
        let rule = Rule::new(&self.bus_arn, &self.rule_name(), self.serial, self.created_at);
        Ok(Rule {
            pattern: Some(pattern.try_into()?),
            archive: Some(self.serial),
            protection: self.protection.clone(),
            ..rule
        })
    }

    /// How many events it holds, and their bytes.
    pub async fn size(&self, engine: &Engine) -> Result<LaneSize, Unavailable> {
        engine.home_shard().measure_lane(Log(self.serial).events()).await
    }

    /// Counts every event that was acknowledged before the call. To its sender, a later one is the same as one that
    /// came after the deletion, so an archive need not close as a queue does.
    pub async fn is_empty(&self, engine: &Engine) -> Result<bool, Unavailable> {
        transit::in_time(async {
            let fan_out_shard = engine.shard(engine.shard_for(&self.bus_arn));
            engine.await_finished(Lane::Outbox(fan_out_shard.id())).await?;
            fan_out_shard.await_finished_with_successors(fan_out::lane(&self.bus_arn)).await?;
            engine.await_finished(Lane::Outbox(engine.home_shard().id())).await?;
            Ok(self.size(engine).await?.tasks == 0)
        })
        .await
    }

    /// Removes it with its rule and its events. Its replays fail.
    pub async fn delete(&self, engine: &Engine, mut edit: Edit) -> Result<(), Unavailable> {
        let rule_key = Rule::key(&self.bus_arn, &self.rule_name());
        if engine.catalog.get::<Rule>(&rule_key).is_some_and(|rule| rule.archive.is_some()) {
            edit.remove::<Rule>(&rule_key);
        }
        edit.remove::<Self>(&self.arn);
        edit.put(Discarded::new(self.serial, engine.clock.now()));
        edit.commit().await?;
        Log(self.serial).discard(engine).await
    }
}
