//! How pipes and mappings are doing, which only the node that runs each one knows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::catalog::Definition;
use crate::cluster::Question;
use crate::engine::Engine;

/// How far the last change has got.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Progress {
    /// Batches from before the change are still running.
    Pending,
    #[default]
    Done,
    /// The stored settings cannot run on this server, for example because a remote has left the config file.
    Failed,
    /// The role could not read the source when the driver started, and has not been admitted since.
    Denied,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub progress: Progress,
    /// What is wrong at the moment.
    pub problem: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Trouble {
    pub(super) status: Status,
    /// The definition in JSON, if it has been deleted and its last batches are still running.
    pub(super) leaving: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Troubles {
    prefix: String,
}

impl Question for Troubles {
    const NAME: &'static str = "troubles";
    type Answer = Vec<(String, Trouble)>;

    async fn answer(&self, engine: &Engine) -> Self::Answer {
        let (pipes, mappings) = (&engine.drivers.pipes, &engine.drivers.mappings);
        pipes.troubles(engine, &self.prefix).into_iter().chain(mappings.troubles(engine, &self.prefix)).collect()
    }
}

/// Those of a set of pipes and mappings, at one moment.
pub struct Statuses(BTreeMap<String, Trouble>);

impl Engine {
    /// For the pipes and mappings whose ARN starts with `prefix`.
    pub async fn statuses(&self, prefix: &str) -> Statuses {
        Statuses(self.ask_all(&Troubles { prefix: prefix.into() }).await.given.into_iter().flatten().collect())
    }
}

impl Statuses {
    pub fn of(&self, arn: &str) -> Status {
        self.0.get(arn).map(|trouble| trouble.status.clone()).unwrap_or_default()
    }

    /// A deleted definition whose last batches are still running.
    pub fn leaving<T: Definition>(&self, arn: &str) -> Option<T> {
        serde_json::from_str(self.0.get(arn)?.leaving.as_deref()?).ok()
    }
}
