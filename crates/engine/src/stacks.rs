//! The records of stacks, and the lease that lets one apply at a time change each. What an entry says is the applier's
//! business.
//!
//! A record decides what its next applier deletes. So it passes from one keeper to another only on request.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use shard::Timestamp;
use uuid::Uuid;

use crate::catalog::Definition;
use crate::driver::Unavailable;
use crate::engine::Engine;
use crate::keyring::{KeyError, Protection};

/// How long an applier that has fallen silent keeps others out (ours).
pub const LEASE: Duration = Duration::from_secs(10);
/// In one account and region (AWS's default).
const STACKS_MAX: usize = 2000;
/// Of one stack (ours): twenty for each resource that a template may have.
const ENTRIES_MAX: usize = 10_000;
/// An entry, and a stack's exports and imports, as JSON (ours).
const ENTRY_BYTES_MAX: usize = 16 << 10;
const LINKS_BYTES_MAX: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum StackError {
    #[error("another apply has taken over the stack")]
    Superseded,
    #[error(
        "the stack is kept by {}, whose record of it would decide what is deleted with your rights. \
         See the plan with --dry-run --take-over, then give --take-over",
        .0.as_deref().unwrap_or("the keys that have no policy")
    )]
    Kept(Keeper),
    #[error("past the limit of {0} {1}")]
    Limit(usize, &'static str),
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

/// The ARN of a principal. `None` is all those that no policy limits, which gain nothing by one another.
pub type Keeper = Option<String>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Stack {
    /// `ACCOUNT/REGION/NAME`.
    pub key: String,
    /// `None` until an apply has gone through.
    pub links: Option<Value>,
    keeper: Keeper,
    lease: Option<(Uuid, Timestamp)>,
}

impl Definition for Stack {
    const KIND: &'static str = "stack";

    fn name(&self) -> &str {
        &self.key
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StackEntry {
    /// The stack's key, a slash and its own.
    pub key: String,
    pub summary: Value,
    /// It is missing while the key that sealed it is away, which only makes the next apply set the part again.
    pub digest: Option<String>,
    pub protection: Option<Protection>,
}

impl Definition for StackEntry {
    const KIND: &'static str = "stack-entry";

    fn name(&self) -> &str {
        &self.key
    }

    fn sealing(&self) -> Option<(&Protection, Self)> {
        self.protection.as_ref().map(|protection| (protection, Self { digest: None, ..self.clone() }))
    }
}

fn within(amount: usize, limit: usize, what: &'static str) -> Result<(), StackError> {
    if amount <= limit { Ok(()) } else { Err(StackError::Limit(limit, what)) }
}

/// How the keys of all stacks in the same account and region start.
fn siblings(key: &str) -> &str {
    &key[..key.rfind('/').map_or(0, |slash| slash + 1)]
}

impl Stack {
    pub fn check_keeper(engine: &Engine, key: &str, keeper: &Keeper) -> Result<(), StackError> {
        let kept = engine.catalog.get::<Self>(key).filter(|stack| stack.keeper != *keeper);
        kept.map_or(Ok(()), |stack| Err(StackError::Kept(stack.keeper.clone())))
    }

    /// Takes the lease, unless another holds it.
    pub async fn acquire(
        engine: &Arc<Engine>,
        key: &str,
        holder: Uuid,
        keeper: Keeper,
        takes_over: bool,
    ) -> Result<bool, StackError> {
        let (mut edit, now) = (engine.edit().await?, engine.clock.now());
        if !takes_over {
            Self::check_keeper(engine, key, &keeper)?;
        }
        let links = match engine.catalog.get::<Self>(key) {
            Some(stack) if stack.lease.is_some_and(|(other, until)| other != holder && until > now) => {
                return Ok(false);
            }
            Some(stack) => stack.links.clone(),
            None => {
                let count = engine.catalog.scan::<Self, _>(siblings(key), None, |all| all.count());
                within(count + 1, STACKS_MAX, "stacks")?;
                None
            }
        };
        edit.put(Self { key: key.into(), links, keeper, lease: Some((holder, now + LEASE)) });
        Ok(edit.commit().await.map(|()| true)?)
    }

    /// Changes the record and renews the lease. `entries` are by their full keys, and `None` removes one.
    pub async fn save(
        engine: &Arc<Engine>,
        key: &str,
        holder: Uuid,
        entries: BTreeMap<String, Option<StackEntry>>,
        links: Option<Value>,
    ) -> Result<(), StackError> {
        within(links.as_ref().map_or(0, |links| links.to_string().len()), LINKS_BYTES_MAX, "bytes of exports")?;
        let mut edit = engine.edit().await?;
        let stack = Self::held(engine, key, holder)?;
        let added =
            entries.iter().filter(|(key, new)| new.is_some() && engine.catalog.get::<StackEntry>(key).is_none());
        within(stack.entry_count(engine) + added.count(), ENTRIES_MAX, "parts in a stack")?;
        for (key, entry) in entries {
            let Some(entry) = entry else {
                edit.remove::<StackEntry>(&key);
                continue;
            };
            within(serde_json::json!(entry).to_string().len(), ENTRY_BYTES_MAX, "bytes in a stack's entry")?;
            entry.protection.as_ref().map(|protection| engine.key_for(protection)).transpose()?;
            if entry.digest.is_some() {
                stack.rival_entries(engine, &key).for_each(|rival| edit.remove::<StackEntry>(&rival));
            }
            edit.put(entry);
        }
        edit.put(Self { links: links.or(stack.links), lease: Some((holder, engine.clock.now() + LEASE)), ..stack });
        Ok(edit.commit().await?)
    }

    /// Gives the lease back. A stack without entries goes too, if it is destroyed or was never applied.
    pub async fn release(engine: &Arc<Engine>, key: &str, holder: Uuid, is_destroyed: bool) -> Result<(), StackError> {
        let mut edit = engine.edit().await?;
        let stack = Self::held(engine, key, holder)?;
        if (is_destroyed || stack.links.is_none()) && stack.entry_count(engine) == 0 {
            edit.remove::<Self>(key);
        } else {
            edit.put(Self { lease: None, ..stack });
        }
        Ok(edit.commit().await?)
    }

    /// A lease that has run out still holds until another takes it.
    fn held(engine: &Engine, key: &str, holder: Uuid) -> Result<Self, StackError> {
        let stack = engine.catalog.get::<Self>(key).filter(|stack| stack.lease.is_some_and(|(one, _)| one == holder));
        stack.map(Arc::unwrap_or_clone).ok_or(StackError::Superseded)
    }

    /// The entries that other stacks have for the same part. They go once this stack has set it, or destroying one of
    /// those would delete what this one uses. A limited keeper changes no other keeper's record.
    fn rival_entries(&self, engine: &Engine, entry_key: &str) -> impl Iterator<Item = String> {
        let (part, others) = (&entry_key[self.key.len()..], engine.catalog.list::<Self>(siblings(&self.key)));
        let is_rival =
            |other: &Arc<Self>| other.key != self.key && (self.keeper.is_none() || self.keeper == other.keeper);
        let keys = others.into_iter().filter(is_rival).map(move |other| format!("{}{part}", other.key));
        keys.filter(|key| engine.catalog.get::<StackEntry>(key).is_some())
    }

    fn entry_count(&self, engine: &Engine) -> usize {
        engine.catalog.scan::<StackEntry, _>(&format!("{}/", self.key), None, |all| all.count())
    }
}
