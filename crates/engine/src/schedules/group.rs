//! Schedule groups. Deleting one marks it, removes its schedules a batch at a time, and goes on after a restart.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shard::Timestamp;
use wire::scheduler::error::{CONFLICT, RESOURCE_NOT_FOUND};

use super::{Rearming, Schedule};
use crate::catalog::Definition;
use crate::driver::{RECONNECT_PAUSE, Unavailable};
use crate::engine::Engine;

/// Every account has it in every region. Schedules may use it before it is stored.
pub const DEFAULT_GROUP: &str = "default";
/// Schedules that one commit removes (ours).
const REMOVAL_BATCH: usize = 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    /// `arn:PARTITION:scheduler:REGION:ACCOUNT:schedule-group/NAME`
    pub arn: String,
    pub created_at: Timestamp,
    pub modified_at: Timestamp,
    pub tags: BTreeMap<String, String>,
    /// The `ClientToken` of the request that created it.
    pub client_token: Option<String>,
    pub is_deleting: bool,
}

impl Definition for Group {
    const KIND: &'static str = "schedule-group";

    fn name(&self) -> &str {
        &self.arn
    }

    fn changed(engine: &Arc<Engine>, old: Option<&Arc<Self>>, new: Option<&Arc<Self>>) {
        if let Some(group) = new.filter(|new| new.is_deleting && !old.is_some_and(|old| old.is_deleting)) {
            engine.spawn_duty(group.clone().dismantle(engine.clone()));
        }
    }
}

impl Group {
    pub fn new(arn: String, now: Timestamp) -> Self {
        Self { arn, created_at: now, modified_at: now, tags: BTreeMap::new(), client_token: None, is_deleting: false }
    }

    pub fn short_name(&self) -> &str {
        short_name(&self.arn)
    }

    pub fn find(engine: &Engine, arn: &str) -> Result<Arc<Self>, wire::Error> {
        let missing = || RESOURCE_NOT_FOUND.with(format!("Schedule group {} does not exist.", short_name(arn)));
        engine.catalog.get(arn).ok_or_else(missing)
    }

    pub fn check_active(&self) -> Result<(), wire::Error> {
        if self.is_deleting {
            return Err(CONFLICT.with(format!("Schedule group {} is being deleted.", self.short_name())));
        }
        Ok(())
    }

    pub fn check_empty(&self, engine: &Engine) -> Result<(), wire::Error> {
        let refusal = |first: &Arc<Schedule>| CONFLICT.with(format!("It holds the schedule {}.", first.names().1));
        self.schedules(engine, 1).first().map(refusal).map_or(Ok(()), Err)
    }

    fn schedules(&self, engine: &Engine, max: usize) -> Vec<Arc<Schedule>> {
        let prefix = self.arn.replacen(":schedule-group/", ":schedule/", 1) + "/";
        engine.catalog.scan(&prefix, None, |all| all.take(max).cloned().collect())
    }

    /// The group of the schedule `arn`, which need not exist. `None` is the default group.
    pub fn of_schedule(engine: &Engine, arn: &str) -> Result<Option<Arc<Self>>, wire::Error> {
        let (scope, name) = (arn.split_once('/').unwrap_or_default().0, super::schedule::names(arn).0);
        (name != DEFAULT_GROUP).then(|| Self::find(engine, &format!("{scope}-group/{name}"))).transpose()
    }

    /// Waits until this group, which is marked as deleting, has gone.
    pub async fn deleted(&self, engine: &Engine) -> Result<(), Unavailable> {
        let is_gone = || !self.is_still_deleting(engine);
        engine.stopping().run_until_cancelled(engine.catalog.wait_until(&self.arn, is_gone)).await;
        is_gone().then_some(()).ok_or(Unavailable)
    }

    fn is_still_deleting(&self, engine: &Engine) -> bool {
        engine.catalog.get::<Self>(&self.arn).is_some_and(|group| group.is_deleting)
    }

    async fn dismantle(self: Arc<Self>, engine: Arc<Engine>) {
        loop {
            match self.remove_batch(&engine).await {
                Ok(true) => return,
                Ok(false) => {}
                Err(Unavailable) => tokio::time::sleep(RECONNECT_PAUSE).await,
            }
        }
    }

    /// Returns whether the group has gone.
    async fn remove_batch(&self, engine: &Arc<Engine>) -> Result<bool, Unavailable> {
        let (mut edit, mut rearming) = (engine.edit().await?, Rearming::default());
        // A commit that seemed to fail may have removed it, and the name may be in use again.
        if !self.is_still_deleting(engine) {
            return Ok(true);
        }
        let batch = self.schedules(engine, REMOVAL_BATCH);
        batch.iter().for_each(|schedule| schedule.remove(&mut edit, &mut rearming));
        rearming.record(&mut edit);
        let is_last = batch.len() < REMOVAL_BATCH;
        if is_last {
            edit.remove::<Self>(&self.arn);
        }
        edit.commit().await.map(|()| is_last)
    }
}

fn short_name(arn: &str) -> &str {
    arn.rsplit_once('/').unwrap_or_default().1
}
