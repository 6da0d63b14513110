//! Metrics, recorded once and read three ways.
//!
//! Code that does something counts it on the [`Meter`] of the resource, which it holds already. From there,
//! - [`recent`] gives each resource's present rates and failures;
//! - [`scrape`] gives what this node has counted since it started, for Prometheus;
//! - [`history`] gives stored minutes, summed over all nodes, which [`published`] maps to CloudWatch's names.
//!
//! Work is counted when it is decided, so work whose commit fails and is done again counts twice.

pub mod history;
pub mod math;
mod meter;
mod minutes;
mod periods;
pub mod published;
mod recent;
pub mod scrape;
mod stat;
mod subject;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

pub use self::meter::{LazyMeter, Meter, Running};
use self::minutes::Ledger;
pub use self::minutes::Minute;
pub(crate) use self::minutes::{close_minute, save_last, start};
pub use self::periods::Periods;
pub(crate) use self::recent::RecentOf;
pub use self::recent::{Activity, Failures, Recent, Traffic, recent};
pub use self::stat::{Row, Stat, Tally};
pub use self::subject::{Kind, Subject, account_arn};

/// What one node has counted.
#[derive(Default)]
pub struct Metrics {
    /// By ARN. A resource that was never used has none.
    meters: RwLock<HashMap<Arc<str>, Meter>>,
    ledger: Mutex<Ledger>,
    /// Those of the listings that were broken off in this minute.
    directories: Mutex<BTreeMap<(history::Series, Minute), Arc<published::Directory>>>,
    /// Held while a minute is being closed.
    closing: tokio::sync::Mutex<()>,
}

impl Metrics {
    /// Keep it, to count without a look-up. For an ARN that names no [`Subject`], it counts nothing.
    pub fn meter(&self, arn: &str) -> Meter {
        if let Some(meter) = self.meters.read().get(arn) {
            return meter.clone();
        }
        let Some(subject) = Subject::parse(arn) else { return Meter::default() };
        self.meters.write().entry(arn.into()).or_insert_with(|| Meter::new(subject)).clone()
    }

    fn all(&self) -> Vec<(Arc<str>, Meter)> {
        self.meters.read().iter().map(|(arn, meter)| (arn.clone(), meter.clone())).collect()
    }
}
