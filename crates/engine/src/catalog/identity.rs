//! What is chosen once for a store.

use serde::{Deserialize, Serialize};
use store::{CommitError, Location, Space, Store};

use super::stored::{self, SPACE};
use crate::cluster::Cluster;
use crate::driver::{RECONNECT_PAUSE, Unavailable};
use crate::engine::StartError;
use crate::settings::Settings;

const KEY: &[u8] = b"/identity";
/// One shard makes the most of group commit. PostgreSQL can run several commits side by side, on several nodes.
const POSTGRES_SHARDS: u8 = 4;
/// Tries, with a pause between them, while a node that started at the same moment has the catalog.
const TRIES_MAX: usize = 40;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub shards: u8,
    pub receipt_key: [u8; 16],
}

impl Identity {
    /// Reads it, after making it or adding the shards that the settings ask for. `view` is the catalog's space, which
    /// a node without a cluster owns. Blocks.
    pub(super) fn establish(
        store: &dyn Store,
        view: &dyn Space,
        cluster: Option<&Cluster>,
        settings: &Settings,
    ) -> Result<Self, StartError> {
        let Some(cluster) = cluster else { return Self::store_in(view, settings, || Ok(())) };
        for _ in 0..TRIES_MAX {
            if let Some(stored) = stored::get::<Self>(view, KEY)? {
                if stored.suffices(settings) {
                    return Ok(stored);
                }
                stored.check_growth(cluster)?;
            }
            match store.acquire(SPACE).map_err(StartError::from) {
                Ok(space) => {
                    let may_grow = || stored::get::<Self>(view, KEY)?.map_or(Ok(()), |it| it.check_growth(cluster));
                    let identity = Self::store_in(&*space, settings, may_grow);
                    cluster.roster.hand_over(SPACE, None)?;
                    return identity;
                }
                Err(error) if error.may_pass() => std::thread::sleep(RECONNECT_PAUSE),
                Err(error) => return Err(error),
            }
        }
        Err(Unavailable.into())
    }

    fn store_in(
        space: &dyn Space,
        settings: &Settings,
        may_grow: impl FnOnce() -> Result<(), StartError>,
    ) -> Result<Self, StartError> {
        let default = if matches!(settings.store, Location::Postgres(_)) { POSTGRES_SHARDS } else { 1 };
        let shards = settings.shards.map_or(default, u8::from);
        let identity = match stored::get::<Self>(space, KEY)? {
            Some(stored) if stored.suffices(settings) => return Ok(stored),
            Some(stored) => may_grow().map(|()| Self { shards, ..stored })?,
            None => Self { shards, receipt_key: uuid::Uuid::new_v4().into_bytes() },
        };
        match space.commit(vec![(KEY.to_vec(), Some(stored::encode(&identity)))]) {
            Ok(()) => Ok(identity),
            Err(CommitError::Unknown(error) | CommitError::Fatal(error)) => Err(error.into()),
            Err(CommitError::Fenced) => Err(Unavailable.into()),
        }
    }

    /// A store never goes back to fewer shards than it has had.
    fn suffices(&self, settings: &Settings) -> bool {
        settings.shards.is_none_or(|wanted| wanted.get() <= self.shards)
    }

    fn check_growth(&self, cluster: &Cluster) -> Result<(), StartError> {
        if cluster.roster.census()?.members.len() > 1 {
            return Err(StartError::Settings(format!(
                "the cluster runs {} shards. To add more, stop every node, and start one alone with the new number",
                self.shards
            )));
        }
        Ok(())
    }
}
